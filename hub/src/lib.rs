//! The hub decides what runs where, and tells the agents.
//!
//! A request goes from [`api`] to one function in [`service`], which edits a draft of the desired
//! [`state`] and does no I/O. Once the draft is in the [`store`], each [`link`] pushes what its
//! agent lacks. What the agents report is kept in memory, in the [`fleet`].

mod api;
mod auth;
mod backup;
mod catalog;
mod config;
mod data_dir;
mod duties;
mod error;
mod fleet;
mod gitops;
mod link;
mod metrics;
mod moves;
mod pki;
mod placement;
mod recover;
mod reload;
mod replicas;
mod retention;
mod rollout;
mod rotate_key;
mod serve;
mod service;
#[cfg(feature = "simulation")]
pub mod simulation;
mod state;
mod store;
mod webhooks;

pub use api::openapi;
pub use backup::{IfInUse, backup, restore};
pub use config::{Config, Setup};
pub use recover::recover;
pub use reload::check_config;
pub use rotate_key::{Review, rotate_key};
pub use serve::serve;

/// The parts that the API and the link share.
struct Hub {
    state: state::State,
    fleet: fleet::Fleet,
    keys: pki::Keys,
    gitops: gitops::Gitops,
    /// The addresses that go into join tokens.
    advertise: Vec<String>,
    /// For an app that names none, of a tenant that names none.
    strategy: nomadpaas_daemon::snapshot::Snapshot<nomadpaas_shared::model::app::Strategy>,
}
