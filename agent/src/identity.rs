//! Who this agent is, and which hub it answers to.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::Hash;
use nomadpaas_shared::names::{ClusterName, NodeName};
use nomadpaas_shared::tls::{KeyedCertificate, Pin};
use nomadpaas_shared::wire::{Credentials, JoinToken};
use rcgen::{KeyPair, PublicKeyData};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::config::Config;
use crate::{data_dir, link};

const KEY_FILE: &str = "agent.key";
const ENROLMENT_FILE: &str = "enrolment.json";

/// An agent that has joined before must start with the hub down, whatever token it is given.
const REJOIN_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Identity {
    /// Made on this node, and never sent anywhere.
    key: KeyPair,
    pub enrolment: Enrolment,
}

#[derive(Serialize, Deserialize)]
pub struct Enrolment {
    pub cluster: ClusterName,
    pub node: NodeName,
    pub hubs: Vec<String>,
    pub pin: Pin,
    pub credentials: Credentials,
    /// The hash of the secret that it joined with.
    token: Hash,
}

impl Stored for Enrolment {
    const FORMAT: u32 = 1;
}

impl Identity {
    /// Reads the identity from the data directory, joining the hub first if there is none.
    pub async fn establish(config: &Config) -> anyhow::Result<Self> {
        let path = config.data_dir.join(ENROLMENT_FILE);
        let enrolment = data_dir::read(&path)?.map(|bytes| Enrolment::decode(&bytes)).transpose();
        let enrolment = enrolment.with_context(|| format!("cannot read {}", path.display()))?;
        let key = load_key(&config.data_dir.join(KEY_FILE), enrolment.is_none())?;

        let Some(mut enrolment) = enrolment else {
            let token = config
                .join
                .as_ref()
                .context("this agent has not joined a hub yet: give --join TOKEN")?;
            let node = config.node_name.clone().map_or_else(host_name, Ok)?;
            let enrolment = join(&path, &key, token.expose_secret().parse()?, node).await?;
            return Ok(Self { key, enrolment });
        };
        if let Some(token) = &config.join {
            match rejoin(&path, &key, token, config, &enrolment).await {
                Ok(renewed) => enrolment = renewed.unwrap_or(enrolment),
                Err(error) => {
                    tracing::warn!("ignoring --join, as this agent has joined: {error:#}");
                }
            }
        }
        if config.node_name.as_ref().is_some_and(|name| *name != enrolment.node) {
            tracing::warn!("this agent stays {} until it joins with a new token", enrolment.node);
        }
        Ok(Self { key, enrolment })
    }

    pub fn pin(&self) -> Pin {
        Pin::of_public_key(&self.key.subject_public_key_info())
    }

    pub fn certificate(&self) -> KeyedCertificate {
        let certificate = self.enrolment.credentials.certificate.0.clone().into();
        let key = rustls::pki_types::PrivatePkcs8KeyDer::from(self.key.serialize_der()).into();
        KeyedCertificate { certificate, key }
    }
}

/// The key is on disk before the hub hears of it, so a crash while joining costs no use of a token.
fn load_key(path: &Path, may_create: bool) -> anyhow::Result<KeyPair> {
    match data_dir::read(path)? {
        Some(pem) => KeyPair::from_pem(&String::from_utf8_lossy(&pem))
            .with_context(|| format!("{} is damaged", path.display())),
        None if may_create => {
            let key = KeyPair::generate_for(&rcgen::PKCS_ED25519)?;
            data_dir::write(path, key.serialize_pem().as_bytes())?;
            Ok(key)
        }
        None => {
            bail!("{} is missing: delete {ENROLMENT_FILE} beside it and join again", path.display())
        }
    }
}

fn host_name() -> anyhow::Result<NodeName> {
    let name = rustix::system::uname().nodename().to_string_lossy().parse();
    name.context("the host name will not do as a node name: give --node-name")
}

async fn join(
    path: &Path,
    key: &KeyPair,
    token: JoinToken,
    node: NodeName,
) -> anyhow::Result<Enrolment> {
    let credentials = link::enrol(&token, &node, key).await?;
    let JoinToken { cluster, hubs, pin, secret } = token;
    let enrolment = Enrolment { cluster, node, hubs, pin, credentials, token: secret.hash() };
    data_dir::write(path, &enrolment.encode())?;
    tracing::info!("joined the cluster {} as {}", enrolment.cluster, enrolment.node);
    Ok(enrolment)
}

/// A new token for the same cluster renews the certificate and the hub's addresses.
async fn rejoin(
    path: &Path,
    key: &KeyPair,
    token: &SecretString,
    config: &Config,
    current: &Enrolment,
) -> anyhow::Result<Option<Enrolment>> {
    let token: JoinToken = token.expose_secret().parse()?;
    if token.secret.hash() == current.token {
        return Ok(None);
    }
    // The ledger would carry one cluster's apps into another.
    ensure!(
        token.pin == current.pin && token.cluster == current.cluster,
        "the token is for another hub or cluster, which takes an empty data directory"
    );
    let node = config.node_name.as_ref().unwrap_or(&current.node).clone();
    let joined = timeout(REJOIN_TIMEOUT, join(path, key, token, node)).await;
    joined.context("the hub did not answer")?.map(Some)
}
