//! The agent's settings, and every subcommand but `run`.
//!
//! This layer may use every other but `run`. Start reading at [`config`], which turns flags, the
//! environment and the config file into a `Config`.

pub mod config;
mod diagnosis;
pub mod doctor;
pub mod membership;
pub mod operator;
pub mod setup;
