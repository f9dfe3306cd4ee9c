//! The agent makes one cluster run what the hub asked for, and keeps it so without the hub.
//!
//! The [`link`] and the [`cluster`]'s own store both feed the [`ledger`]. Every agent renders its
//! node's [`edge`] from the ledger. One agent per cluster is the [`writer`], which also reconciles
//! [`tenants`] and [`jobs`]. Each part posts its findings on the [`board`], for the link to report.

mod board;
mod capacity;
mod charter;
mod clients;
mod cluster;
mod config;
mod data_dir;
mod doctor;
mod edge;
mod firewall;
#[cfg(test)]
mod fixtures;
mod identity;
mod instances;
mod intents;
mod jobs;
mod journal;
mod ledger;
mod link;
mod membership;
mod mesh;
mod metrics;
mod reload;
mod resources;
mod retry;
mod run;
mod secrets;
mod setup;
#[cfg(feature = "simulation")]
pub mod simulation;
mod site;
mod tenants;
mod writer;

use config::Config;
pub use config::{Flags, check_config};
pub use doctor::Doctor;
pub use link::{Hollow, StandIn};
pub use membership::Command as MembershipCommand;
use nomadpaas_daemon::snapshot;
use nomadpaas_shared::model::intent::{Body, Intent};
pub use run::run;
pub use setup::Setup;
pub use site::Command as SiteCommand;

/// The parts that every loop shares.
struct Agent {
    config: Config,
    identity: identity::Identity,
    ledger: ledger::Ledger,
    catalog: snapshot::Snapshot<Option<edge::catalog::Catalog>>,
    certificates: snapshot::Snapshot<edge::certificates::Certificates>,
    /// `None` until the cluster's store has been read.
    shelf: snapshot::Snapshot<Option<edge::certificates::Shelf>>,
    mesh: mesh::Mesh,
    /// `None` until Nomad has answered, or has failed and the last list has been read from disk.
    tenure: snapshot::Snapshot<Option<firewall::Tenure>>,
    board: board::Board,
    journal: journal::Journal,
    tenancy: tenants::Tenancy,
    replicas: cluster::replicas::Replicas,
    /// Changes each time that Consul is found to have gone back in time.
    rewinds: tokio::sync::watch::Sender<()>,
    /// The writer passes over several apps at once. They choose their volumes' nodes one at a time,
    /// under this lock, so that each counts the room that the others are about to take.
    promises: tokio::sync::Mutex<jobs::Promises>,
    nomad: clients::Nomad,
    consul: clients::Consul,
    vault: Option<clients::Vault>,
}

impl Agent {
    /// What the cluster's agents, and the hub, seal its secrets with.
    fn data_key(&self) -> &nomadpaas_shared::seal::SealingKey {
        &self.identity.data_key
    }

    /// Whether the intent's content is sealed with a data key that the hub has yet to send.
    fn lacks_key_for(&self, intent: &Intent) -> bool {
        match &intent.body {
            Body::Certificate(sealed) => self.data_key().is_behind(sealed.ciphertext()),
            Body::Secret(sealed) => self.data_key().is_behind(sealed.ciphertext()),
            _ => false,
        }
    }

    /// The data key that the cluster began with. No rotation changes it, so it is the one for
    /// hashes that have to stay the same. A revoked node still has it.
    fn first_data_key(&self) -> &nomadpaas_shared::seal::SealingKey {
        &self.identity.enrolment.credentials.data_key
    }
}
