//! What the agent keeps: on this node's disk, in the cluster's Consul, and in memory.
//!
//! The [`ledger`] has the hub's intents, and the [`cluster`] module has what the agents of a
//! cluster share, with the lock that chooses their writer. This layer may use `clients` and
//! `model`. Start reading at [`Store`], and then at the ledger.

pub mod cluster;
pub mod cluster_metadata;
#[cfg(test)]
pub mod crashes;
pub mod data_dir;
pub mod identity;
pub mod journal;
pub mod ledger;
pub mod status;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use cluster::replicas::Replicas;
use identity::{Enrolment, Identity};
use journal::Journal;
use ledger::Ledger;
use nomadpaas_shared::encryption::EncryptionKey;
use nomadpaas_shared::model::intent::{Body, Intent};
use nomadpaas_shared::names::ClusterName;
use status::StatusReporter;
use tokio::sync::watch;

use crate::clients::{Consul, Nomad};
use crate::model::intents::Intents;

/// The agent's state. Its clients are private, so a controller that is given only a `Store` can
/// reach the agents' own data in Consul and Nomad, and nothing else there.
pub struct Store {
    pub identity: Identity,
    pub ledger: Ledger,
    pub journal: Journal,
    pub reporter: StatusReporter,
    pub replicas: Replicas,
    /// Notified each time that Consul is found to have been restored or wiped.
    pub restores: watch::Sender<()>,
    pub data_dir: PathBuf,
    nomad: Arc<Nomad>,
    consul: Arc<Consul>,
}

impl Store {
    pub fn open(
        data_dir: &Path,
        identity: Identity,
        reporter: StatusReporter,
        nomad: Arc<Nomad>,
        consul: Arc<Consul>,
    ) -> anyhow::Result<Self> {
        let Enrolment { cluster, .. } = &identity.enrolment;
        let ledger =
            Ledger::open(&data_dir.join("ledger"), cluster.clone(), identity.intent_key())?;
        Ok(Self {
            identity,
            ledger,
            journal: Journal::open(data_dir)?,
            reporter,
            replicas: Replicas::open(data_dir)?,
            restores: watch::Sender::default(),
            data_dir: data_dir.to_owned(),
            nomad,
            consul,
        })
    }

    pub fn cluster(&self) -> &ClusterName {
        &self.identity.enrolment.cluster
    }

    /// The ledger's intents as they are now.
    pub fn intents(&self) -> Arc<Intents> {
        self.ledger.intents.load()
    }

    /// The key with which the hub and the cluster's agents encrypt the cluster's secrets.
    pub fn data_key(&self) -> &EncryptionKey {
        &self.identity.data_key
    }

    /// Whether the intent's content is encrypted with a data key that the hub has yet to send.
    pub fn lacks_key_for(&self, intent: &Intent) -> bool {
        match &intent.body {
            Body::Certificate(encrypted) => self.data_key().is_behind(encrypted.ciphertext()),
            Body::Secret(encrypted) => self.data_key().is_behind(encrypted.ciphertext()),
            _ => false,
        }
    }

    /// The data key that the cluster began with. No rotation changes it, so it is the one for
    /// hashes that have to stay the same. A revoked node still has it.
    pub fn first_data_key(&self) -> &EncryptionKey {
        &self.identity.enrolment.credentials.data_key
    }
}
