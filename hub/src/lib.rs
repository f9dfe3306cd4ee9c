//! The hub decides what runs where, and tells the agents.
//!
//! A request goes from [`api`] to one function in [`service`], which edits a draft of the desired
//! [`state`] and does no I/O. Once the draft is in the [`store`], each [`link`] pushes what its
//! agent lacks. What the agents report is kept in memory, in the [`fleet`].

mod api;
mod commands;
mod controllers;
mod link;
mod model;
mod rules;
mod serve;
#[cfg(feature = "simulation")]
pub mod simulation;
mod state;

pub use api::openapi;
pub use commands::backup::{IfInUse, backup, restore};
pub use commands::check_config::check_config;
pub use commands::recover::recover;
pub use commands::rotate_key::{Review, rotate_key};
pub use serve::serve;
pub use state::config::{Config, Setup};
