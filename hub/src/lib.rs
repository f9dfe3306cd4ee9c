//! The hub decides what runs where, and tells the agents.
//!
//! A module imports only from the rows below its own.
//!
//! | Layer | Holds |
//! |---|---|
//! | `serve`, `commands`, `simulation` | Wiring, and the commands that work on a store directly |
//! | `api`, `controllers` | HTTP requests, and background loops. Neither uses the other |
//! | `link` | Connections with agents and with other replicas |
//! | `state` | The stored state, the stores, and live status |
//! | `rules` | Pure functions on a draft of the state |
//! | `model` | Records, keys, settings and errors |
//!
//! To start, follow a deploy: `api/apps.rs` calls `rules/apps/mod.rs` inside `State::change`, and
//! `link/sync/mod.rs` then sends each agent what it lacks.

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
pub use commands::backup::{IfNotEmpty, backup, restore};
pub use commands::check_config::check_config;
pub use commands::recover::recover;
pub use commands::rotate_key::{Review, rotate_key};
pub use serve::serve;
pub use state::config::{Config, Setup};
