//! The agent's types, and the rules that are plain functions of them.
//!
//! This layer does no I/O and uses no other layer. Start reading at [`intents`], which says what
//! should run, and then at [`local`], which has what a cluster decides for itself.

pub mod budget;
pub mod catalog;
pub mod certificates;
pub mod error;
pub mod event_kind;
#[cfg(test)]
pub mod fixtures;
pub mod intents;
pub mod local;
pub mod mesh;
pub mod metrics;
pub mod names;
pub mod owner;
pub mod settings;
pub mod traefik;
