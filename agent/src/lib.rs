//! The agent makes one cluster run what the hub asked for, and keeps it so without the hub.
//!
//! The [`link`] and the [`cluster`]'s own store both feed the [`ledger`]. Every agent renders its
//! node's [`edge`] from the ledger. One agent per cluster is the [`writer`], which also reconciles
//! [`tenants`] and [`jobs`]. Each part posts its findings on the [`reporter`], for the link to report.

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
pub use commands::membership::Command as MembershipCommand;
pub use commands::operator::Command as OperatorCommand;
pub use commands::setup::Setup;
pub use link::{Hollow, StandIn};
pub use run::run;
