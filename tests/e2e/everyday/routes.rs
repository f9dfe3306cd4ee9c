//! A route moves only to what is ready for it.
