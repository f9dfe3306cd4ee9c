//! The NomadPaaS agent. It runs on each node of a Nomad cluster and keeps the cluster running what
//! the hub asked for, even while the hub is down.
//!
//! The hub sends *intents*: each is the signed, wanted state of one tenant, app, secret or
//! certificate. Every agent stores them in its *ledger* on disk and configures its own node from
//! them. One agent per cluster holds a Consul lock and is the *writer*, which applies the intents
//! to Nomad, Consul and Vault.
//!
//! The layers, from the bottom up. None uses a layer that is listed after it.
//!
//! - `model`: types and rules, with no I/O.
//! - `clients`: the HTTP clients of Nomad, Consul, Vault, Caddy and ACME.
//! - `store`: the agent's state, on disk, in Consul and in memory.
//! - `link`: the connection to the hub.
//! - `node`: the controllers that every agent runs, such as routes and the firewall.
//! - `writer`: the controllers that only the writer runs.
//! - `commands`: the settings, and every subcommand but `run`.
//! - `run`: starts the controllers.
//!
//! Start reading at [`run()`], which names every controller, and then at `model/intents.rs`.

mod clients;
mod commands;
mod link;
mod model;
mod node;
mod run;
#[cfg(feature = "simulation")]
pub mod simulation;
mod store;
mod writer;

pub use commands::config::{Flags, check_config};
pub use commands::doctor::Doctor;
pub use commands::membership::join::{Join, enrol};
pub use commands::membership::leave::Leave;
pub use commands::operator::Command as OperatorCommand;
pub use commands::setup::Setup;
pub use link::{FakeAgent, FakeCluster};
pub use node::firewall::share_cni_results;
pub use run::run;
