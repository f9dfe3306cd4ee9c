//! Puts the hub's secrets where this cluster's tasks read them, and gives each environment the
//! right to read its own.
//!
//! The cluster has one secret store: Vault, or Nomad's variables where there is no Vault
//! ([`choice`]). [`delivery`] is the pass over one secret. A job does not read a secret at its
//! path, but a copy of one version of it ([`versions`]). Values pass through memory only, and are
//! never logged.

mod access;
mod backend;
mod choice;
mod delivery;
mod grants;
pub mod local;
mod mounts;
mod needs;
mod plan;
pub mod rights;
mod source;
pub mod versions;

pub use access::{provision, tear_down};
pub use choice::{expected_store, store_for};
pub use delivery::reconcile;
pub use needs::require;
pub use plan::{DesiredState, desired_state};

/// Marks what the platform made in Vault and Nomad.
const MARK: &str = "Managed by NomadPaaS";
