//! A failure is found soon, and its cause is kept.
