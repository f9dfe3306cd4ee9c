//! A revision knows how it ended.
