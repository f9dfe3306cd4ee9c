//! The agent makes one cluster run what the hub asked for, and keeps it so without the hub.
//!
//! The [`link`] and the [`cluster`]'s own store both feed the [`ledger`]. Every agent renders its
//! node's [`edge`] from the ledger. One agent per cluster is the [`writer`], which also reconciles
//! [`tenants`] and [`jobs`]. Each part posts its findings on the [`board`], for the link to report.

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
pub use commands::setup::Setup;
pub use commands::site::Command as SiteCommand;
pub use link::{Hollow, StandIn};
use model::settings::Config;
use nomadpaas_daemon::snapshot;
use nomadpaas_shared::model::intent::{Body, Intent};
pub use run::run;

/// The parts that every loop shares.
struct Agent {
    config: Config,
    identity: store::identity::Identity,
    ledger: store::ledger::Ledger,
    catalog: snapshot::Snapshot<Option<model::catalog::Catalog>>,
    certificates: snapshot::Snapshot<model::certificates::Certificates>,
    /// `None` until the cluster's store has been read.
    shelf: snapshot::Snapshot<Option<model::certificates::orders::Shelf>>,
    mesh: writer::mesh::Mesh,
    mesh_identity: snapshot::Snapshot<node::edge::mesh_identity::Identity>,
    /// `None` until Nomad has answered, or has failed and the last list has been read from disk.
    tenure: snapshot::Snapshot<Option<node::ports::Tenure>>,
    board: store::status::Board,
    journal: store::journal::Journal,
    tenancy: writer::tenants::Tenancy,
    replicas: store::cluster::replicas::Replicas,
    /// Changes each time that Consul is found to have gone back in time.
    rewinds: tokio::sync::watch::Sender<()>,
    /// The writer passes over several apps at once. They choose their volumes' nodes one at a time,
    /// under this lock, so that each counts the room that the others are about to take.
    promises: tokio::sync::Mutex<writer::jobs::Promises>,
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
