//! The subcommands other than `serve`, one to a module. Each returns the text to show the operator.
//!
//! They may use `serve` and every layer below it. Start with [`backup`].

pub mod backup;
pub mod check_config;
pub mod recover;
pub mod rotate_key;
