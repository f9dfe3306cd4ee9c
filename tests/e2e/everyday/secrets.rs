//! A new value of a secret rolls out like any other change.
