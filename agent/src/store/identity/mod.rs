//! Who this agent is, and which hub it belongs to: its enrolment, keys and certificate.

mod keyring;
pub mod leftovers;
mod machine;

use std::fs;
use std::path::Path;

use anyhow::Context;
pub use keyring::{Key, Keyring};
pub use machine::Machine;
use nomadpaas_daemon::snapshot::Snapshot;
use nomadpaas_shared::encryption::{EncryptionKey, Seed};
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::Hash;
use nomadpaas_shared::model::signed::VerifyingKey;
use nomadpaas_shared::names::{ClusterName, NodeName};
use nomadpaas_shared::tls::Pin;
use nomadpaas_shared::wire::trust::{Issued, Rotated};
use nomadpaas_shared::wire::{Credentials, JoinToken};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::store::data_dir;

const KEYRING_FILE: &str = "keyring.json";
const ENROLMENT_FILE: &str = "enrolment.json";

pub struct Identity {
    pub keyring: Keyring,
    pub enrolment: Enrolment,
    /// Tells this process from others that run from the same data directory or a copy of it.
    pub instance: Uuid,
    /// The keys that the hub has rotated in since the agent joined.
    pub rotated: Snapshot<Rotated>,
    /// The cluster's first data key, together with those in `rotated`.
    pub data_key: EncryptionKey,
}

/// What joining the hub established. An agent has joined if this is on disk.
#[derive(Serialize, Deserialize)]
pub struct Enrolment {
    pub cluster: ClusterName,
    pub node: NodeName,
    pub hubs: Vec<String>,
    /// The keys from the time of joining. The [`Identity`] has those in use now.
    pub credentials: Credentials,
    /// The agent's id: the hash of the key that it first joined with. A new key does not change it.
    pub id: Pin,
    /// The hash of the secret that it joined with.
    token: Hash,
}

impl Stored for Enrolment {}

impl Enrolment {
    /// `None` for an agent that has not joined.
    pub fn read(data_dir: &Path) -> anyhow::Result<Option<Self>> {
        let path = data_dir.join(ENROLMENT_FILE);
        let enrolment = data_dir::read(&path)?.map(|bytes| Self::decode(&bytes)).transpose();
        enrolment.with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn was_made_with(&self, token: &JoinToken) -> bool {
        token.secret.hash() == self.token
    }

    /// Empties the data directory. The enrolment goes last, so that no ledger outlives it.
    pub fn forget(data_dir: &Path) -> anyhow::Result<()> {
        let empty = || {
            for entry in fs::read_dir(data_dir)? {
                let entry = entry?;
                if entry.file_type()?.is_dir() {
                    fs::remove_dir_all(entry.path())?;
                } else if entry.file_name() != ENROLMENT_FILE {
                    fs::remove_file(entry.path())?;
                }
            }
            fs::remove_file(data_dir.join(ENROLMENT_FILE))
        };
        empty().with_context(|| format!("cannot empty {}", data_dir.display()))
    }
}

impl Identity {
    /// Reads the identity without writing anything. `None` for an agent that has not joined.
    pub fn read(data_dir: &Path) -> anyhow::Result<Option<Self>> {
        let Some(enrolment) = Enrolment::read(data_dir)? else { return Ok(None) };
        let path = data_dir.join(KEYRING_FILE);
        let keyring = Keyring::open(path.clone())?.with_context(|| {
            format!(
                "{} is missing; delete {ENROLMENT_FILE} in the same directory, and join again \
                 with a new join token",
                path.display()
            )
        })?;
        Ok(Some(Self::new(keyring, enrolment)))
    }

    fn new(keyring: Keyring, enrolment: Enrolment) -> Self {
        let (data_key, rotated) = (enrolment.credentials.data_key.first(), keyring.rotated());
        data_key.add(rotated.data_keys.clone());
        let (instance, rotated) = (Uuid::new_v4(), Snapshot::new(rotated));
        Self { keyring, enrolment, instance, rotated, data_key }
    }

    /// Whether the data directory was made on another machine, from which it was copied or moved.
    pub fn is_from_another_machine(&self) -> bool {
        self.keyring.machine().is_some_and(|it| it.is_other_than(&Machine::this()))
    }

    /// Stores what the hub granted. The enrolment is written last, so a crash before that leaves an
    /// agent that has not joined.
    pub async fn save_enrolment(
        dir: &Path,
        keyring: Keyring,
        id: Pin,
        (JoinToken { cluster, hubs, secret, .. }, node): (JoinToken, NodeName),
        (issued, credentials): (Issued, Credentials),
    ) -> anyhow::Result<Self> {
        keyring.install(keyring.key(), issued).await?;
        let enrolment = Enrolment { cluster, node, hubs, credentials, id, token: secret.hash() };
        data_dir::write(&dir.join(ENROLMENT_FILE), &enrolment.encode())?;
        tracing::info!("joined the cluster {} as {}", enrolment.cluster, enrolment.node);
        Ok(Self::new(keyring, enrolment))
    }

    /// Adds rotated keys from the hub. They are used from now on, even if saving them fails.
    pub async fn add_keys(&self, sent: Rotated) -> anyhow::Result<()> {
        let mut all = self.keyring.rotated();
        all.merge(sent);
        if all == *self.rotated.load() {
            return Ok(());
        }
        // On disk first, so that nothing is stored under a key that a crash would lose.
        let saved = self.keyring.set_rotated(all.clone()).await;
        self.data_key.add(all.data_keys.clone());
        self.rotated.store(all);
        saved
    }

    pub fn intent_key(&self) -> VerifyingKey {
        let mut key = self.enrolment.credentials.intent_key.clone();
        key.successors.clone_from(&self.rotated.load().intent_keys);
        key
    }

    pub fn acme_key(&self) -> Seed {
        let later = self.rotated.load().acme_key.clone().map(|(_, key)| key);
        later.unwrap_or_else(|| self.enrolment.credentials.acme_key.clone())
    }

    /// Writes to `dir` what joining would, except for a certificate.
    #[cfg(feature = "simulation")]
    pub fn install(
        dir: &Path,
        (cluster, node): (ClusterName, NodeName),
        credentials: Credentials,
    ) -> anyhow::Result<()> {
        data_dir::create(dir)?;
        let id = Keyring::create(dir.join(KEYRING_FILE))?.key().pin()?;
        let enrolment =
            Enrolment { cluster, node, hubs: Vec::new(), credentials, id, token: Hash::of(&()) };
        data_dir::write(&dir.join(ENROLMENT_FILE), &enrolment.encode())
    }
}
