//! Who this agent is, and which hub it answers to.

mod keyring;

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
pub use keyring::{Key, Keyring};
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::Hash;
use nomadpaas_shared::names::{ClusterName, NodeName};
use nomadpaas_shared::tls::Pin;
use nomadpaas_shared::wire::{Credentials, JoinToken};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::config::Config;
use crate::{data_dir, link};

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
}

#[derive(Serialize, Deserialize)]
pub struct Enrolment {
    pub cluster: ClusterName,
    pub node: NodeName,
    pub hubs: Vec<String>,
    pub credentials: Credentials,
    /// The key that it first joined with.
    id: Pin,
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
        if let Err(error) = identity.renew(config).await {
            tracing::warn!("ignoring --join, as this agent has joined: {error:#}");
        }
        let node = &identity.enrolment.node;
        if config.node_name.as_ref().is_some_and(|name| name != node) {
            tracing::warn!("this agent stays {node} until it joins with a new token");
        }
        Ok(identity)
    }

    /// The same, except that a token which cannot be used is an error.
    pub async fn enrol(config: &Config) -> anyhow::Result<()> {
        Self::open(config).await?.renew(config).await
    }

    async fn open(config: &Config) -> anyhow::Result<Self> {
        let path = config.data_dir.join(KEYRING_FILE);
        let enrolment = Enrolment::read(&config.data_dir)?;
        let keyring = match Keyring::open(path.clone())? {
            Some(keyring) => keyring,
            None if enrolment.is_none() => Keyring::create(path)?,
            None => bail!(
                "{} is missing: delete {ENROLMENT_FILE} beside it and join again",
                path.display()
            ),
        };
        if let Some(enrolment) = enrolment {
            return Ok(Self { keyring, enrolment });
        }
        let token = config.join.as_ref().context(
            "this agent has not joined a hub yet: run `nomadpaas-agent join`, or give --join TOKEN",
        )?;
        let enrolment = join(config, &keyring, token.expose_secret().parse()?, None).await?;
        Ok(Self { keyring, enrolment })
    }

    /// A new token for the same cluster renews the certificate and the hub's addresses.
    async fn renew(&mut self, config: &Config) -> anyhow::Result<()> {
        let Some(token) = &config.join else { return Ok(()) };
        let token: JoinToken = token.expose_secret().parse()?;
        if self.enrolment.was_made_with(&token) {
            return Ok(());
        }
        // Across a rotation, only the hub's answer tells whether it is the same one.
        let (anchor, _) = self.keyring.certificate()?;
        let may_be_same_hub = token.anchor == anchor || token.anchor.epoch != anchor.epoch;
        ensure!(may_be_same_hub && token.cluster == self.enrolment.cluster, FOREIGN_TOKEN);
        self.enrolment = join(config, &self.keyring, token, Some(&self.enrolment)).await?;
        Ok(())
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

fn host_name() -> anyhow::Result<NodeName> {
    let name = rustix::system::uname().nodename().to_string_lossy().parse();
    name.context("the host name will not do as a node name: give --node-name")
}

async fn join(
    config: &Config,
    keyring: &Keyring,
    token: JoinToken,
    current: Option<&Enrolment>,
) -> anyhow::Result<Enrolment> {
    let node = config.node_name.as_ref().or(current.map(|it| &it.node));
    let (node, key) = (node.cloned().map_or_else(host_name, Ok)?, keyring.key());
    let enrolling = link::enrol(&token, &node, &key);
    let (id, (issued, credentials)) = match current {
        None => (key.pin()?, enrolling.await?),
        Some(it) => {
            (it.id, timeout(REJOIN_TIMEOUT, enrolling).await.context("the hub did not answer")??)
        }
    };
    let is_same_hub = |it: &Enrolment| it.credentials.intent_key == credentials.intent_key;
    ensure!(current.is_none_or(is_same_hub), FOREIGN_TOKEN);

    keyring.install(key, issued).await?;
    let JoinToken { cluster, hubs, secret, .. } = token;
    let enrolment = Enrolment { cluster, node, hubs, credentials, id, token: secret.hash() };
    data_dir::write(&config.data_dir.join(ENROLMENT_FILE), &enrolment.encode())?;
    tracing::info!("joined the cluster {} as {}", enrolment.cluster, enrolment.node);
    Ok(enrolment)
}
