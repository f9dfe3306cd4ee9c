//! Who this agent is, and which hub it answers to.

mod keyring;
mod machine;
mod remains;

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
pub use keyring::{Key, Keyring};
use machine::Machine;
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::Hash;
use nomadpaas_shared::model::signed::VerifyingKey;
use nomadpaas_shared::names::{ClusterName, NodeName};
use nomadpaas_shared::seal::{SealingKey, Seed};
use nomadpaas_shared::tls::Pin;
use nomadpaas_shared::wire::trust::{Issued, Rotated};
use nomadpaas_shared::wire::{Credentials, JoinToken};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use uuid::Uuid;

use crate::commands::config::Config;
use crate::link;
use crate::snapshot::Snapshot;
use crate::store::data_dir;

const KEYRING_FILE: &str = "keyring.json";
const ENROLMENT_FILE: &str = "enrolment.json";

/// An agent that has joined before must start with the hub down, whatever token it is given.
const REJOIN_TIMEOUT: Duration = Duration::from_secs(3);

/// The ledger would carry one cluster's apps into another.
const FOREIGN_TOKEN: &str =
    "the token is for another hub or cluster, which takes an empty data directory";

pub struct Identity {
    pub keyring: Keyring,
    pub enrolment: Enrolment,
    /// Names this process among others that run from a copy of the same data directory.
    pub instance: Uuid,
    /// As the hub last sent them.
    pub rotated: Snapshot<Rotated>,
    /// The first, and those in `rotated`.
    pub data_key: SealingKey,
}

#[derive(Serialize, Deserialize)]
pub struct Enrolment {
    pub cluster: ClusterName,
    pub node: NodeName,
    pub hubs: Vec<String>,
    /// The first keys. Those in use are the [`Identity`]'s.
    pub credentials: Credentials,
    /// The key that it first joined with.
    pub id: Pin,
    /// The hash of the secret that it joined with.
    token: Hash,
}

impl Stored for Enrolment {
    const FORMAT: u32 = 1;
}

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
    /// Reads the identity from the data directory, joining the hub first if there is none.
    pub async fn establish(config: &Config) -> anyhow::Result<Self> {
        let mut identity = Self::open(config).await?;
        if let Err(error) = identity.rejoin(config).await {
            tracing::warn!("ignoring --join, as this agent has joined: {error:#}");
        }
        let node = &identity.enrolment.node;
        if config.node_name.as_ref().is_some_and(|name| name != node) {
            tracing::warn!("this agent stays {node} until it joins with a new token");
        }
        // A copy goes on naming the machine that it came from, until it is given a join token.
        let here = Machine::this();
        if identity.keyring.machine().is_none_or(|it| it != here && !it.is_other_than(&here))
            && let Err(error) = identity.keyring.keep_machine(here).await
        {
            tracing::warn!("{error:#}");
        }
        Ok(identity)
    }

    /// The same, except that a token which cannot be used is an error.
    pub async fn enrol(config: &Config) -> anyhow::Result<()> {
        Self::open(config).await?.rejoin(config).await
    }

    /// Changes nothing. `None` for an agent that has not joined.
    pub fn read(data_dir: &Path) -> anyhow::Result<Option<Self>> {
        let Some(enrolment) = Enrolment::read(data_dir)? else { return Ok(None) };
        let path = data_dir.join(KEYRING_FILE);
        let Some(keyring) = Keyring::open(path.clone())? else {
            bail!(
                "{} is missing: delete {ENROLMENT_FILE} beside it and join again",
                path.display()
            );
        };
        Ok(Some(Self::new(keyring, enrolment)))
    }

    fn new(keyring: Keyring, enrolment: Enrolment) -> Self {
        let (data_key, rotated) = (enrolment.credentials.data_key.first(), keyring.rotated());
        data_key.add(rotated.data_keys.clone());
        let (instance, rotated) = (Uuid::new_v4(), Snapshot::new(rotated));
        Self { keyring, enrolment, instance, rotated, data_key }
    }

    async fn open(config: &Config) -> anyhow::Result<Self> {
        let dir = &config.data_dir;
        if let Some(identity) = Self::read(dir)? {
            return Ok(identity);
        }
        let token = config.join.as_ref().context(
            "this agent has not joined a hub yet: run `nomadpaas-agent join`, or give --join TOKEN",
        )?;
        let token: JoinToken = token.expose_secret().parse()?;
        let keyring = remains::keyring_for_joining(dir)?;
        let (node, key) = (node_name(config, None)?, keyring.key());
        let granted = link::enrol(&token, &node, &key).await?;
        Self::settle(dir, keyring, key.pin()?, (token, node), granted).await
    }

    /// Whether the data directory was made on another machine, from which it was copied or moved.
    pub fn is_from_another_machine(&self) -> bool {
        self.keyring.machine().is_some_and(|it| it.is_other_than(&Machine::this()))
    }

    /// What a join token does for an agent that has joined before.
    async fn rejoin(&mut self, config: &Config) -> anyhow::Result<()> {
        let Some(token) = &config.join else { return Ok(()) };
        let token: JoinToken = token.expose_secret().parse()?;
        if self.is_from_another_machine() {
            *self = Self::start_over(config, token).await?;
        } else if !self.enrolment.was_made_with(&token) {
            *self = self.renew(config, token).await?;
        }
        Ok(())
    }

    /// Enrols as a new agent. The old one's files stay until the hub has agreed, so a data directory
    /// that was merely moved, along with a token that has expired, keeps working.
    async fn start_over(config: &Config, token: JoinToken) -> anyhow::Result<Self> {
        let (dir, node, key) = (&config.data_dir, node_name(config, None)?, Key::generate()?);
        let granted = enrol_promptly(&token, &node, &key).await?;
        tracing::warn!("the data directory is from another machine, so this is a new agent");
        data_dir::remove(&dir.join(ENROLMENT_FILE))?;
        remains::clear_journal(dir)?;
        remains::clear(dir)?;
        let keyring = Keyring::with_key(dir.join(KEYRING_FILE), key.clone())?;
        Self::settle(dir, keyring, key.pin()?, (token, node), granted).await
    }

    /// A new token for the same cluster renews the certificate and the hub's addresses.
    async fn renew(&self, config: &Config, token: JoinToken) -> anyhow::Result<Self> {
        let Self { keyring, enrolment, .. } = self;
        // Across a rotation, only the hub's answer tells whether it is the same one.
        let (anchor, _) = keyring.certificate()?;
        let may_be_same_hub = token.anchor == anchor || token.anchor.epoch != anchor.epoch;
        ensure!(may_be_same_hub && token.cluster == enrolment.cluster, FOREIGN_TOKEN);
        let node = node_name(config, Some(&enrolment.node))?;
        let granted = enrol_promptly(&token, &node, &keyring.key()).await?;
        ensure!(granted.1.intent_key == enrolment.credentials.intent_key, FOREIGN_TOKEN);
        Self::settle(&config.data_dir, keyring.clone(), enrolment.id, (token, node), granted).await
    }

    /// Stores what the hub granted. The enrolment goes last, and makes it count.
    async fn settle(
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

    /// Uses the keys from now on, even if the disk does not take them.
    pub async fn take_keys(&self, sent: Rotated) -> anyhow::Result<()> {
        let mut all = self.keyring.rotated();
        all.absorb(sent);
        if all == *self.rotated.load() {
            return Ok(());
        }
        // On disk first, so that nothing is stored under a key that a crash would lose.
        let kept = self.keyring.keep_rotated(all.clone()).await;
        self.data_key.add(all.data_keys.clone());
        self.rotated.store(all);
        kept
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

    /// Leaves in `dir` what joining would, but for a certificate.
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

    /// Names this agent, whichever key it has now.
    pub fn pin(&self) -> Pin {
        self.enrolment.id
    }
}

/// The name that is given, or else the `current` one, or else the host's.
fn node_name(config: &Config, current: Option<&NodeName>) -> anyhow::Result<NodeName> {
    config.node_name.as_ref().or(current).cloned().map_or_else(
        || {
            let name = Machine::this().host.parse();
            name.context("the host name will not do as a node name: give --node-name")
        },
        Ok,
    )
}

async fn enrol_promptly(
    token: &JoinToken,
    node: &NodeName,
    key: &Key,
) -> anyhow::Result<(Issued, Credentials)> {
    timeout(REJOIN_TIMEOUT, link::enrol(token, node, key))
        .await
        .context("the hub did not answer")?
}
