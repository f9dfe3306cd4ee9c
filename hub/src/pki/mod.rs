//! The hub's keys. All are derived from one master key, so that file alone is the hub's identity.

mod authority;
mod pass;

use std::sync::Arc;

pub use authority::{Authority, RequestedKey};
use aws_lc_rs::hkdf::{HKDF_SHA256, Salt};
use nomadpaas_shared::model::signed::SigningKey;
use nomadpaas_shared::names::ClusterName;
use nomadpaas_shared::seal::{SealingKey, Seed};
use nomadpaas_shared::wire::Credentials;
pub use pass::{AgentId, Pass, Term};
use secrecy::{ExposeSecret, SecretBox, SecretString};

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

pub struct MasterKey(SecretBox<[u8; 32]>);

impl MasterKey {
    /// The digit is the key file's format.
    const PREFIX: &str = "nph1.";

    /// The text of a new key file.
    pub fn generate() -> SecretString {
        format!("{}{}", Self::PREFIX, hex::encode(random::<32>())).into()
    }

    pub fn parse(text: &SecretString) -> Option<Self> {
        let mut key = Box::new([0; 32]);
        hex::decode_to_slice(text.expose_secret().strip_prefix(Self::PREFIX)?, &mut *key).ok()?;
        Some(Self(SecretBox::new(key)))
    }

    /// For a whole family of keys.
    fn branch(&self, purpose: &str) -> Self {
        Self(SecretBox::new(Box::new(self.derive(purpose))))
    }

    fn derive(&self, purpose: &str) -> [u8; 32] {
        let mut key = [0; 32];
        Salt::new(HKDF_SHA256, b"nomadpaas")
            .extract(self.0.expose_secret())
            .expand(&[purpose.as_bytes()], HKDF_SHA256)
            .and_then(|material| material.fill(&mut key))
            .expect("SHA-256 yields 32 bytes");
        key
    }
}

pub struct Keys {
    pub authority: Authority,
    pub intents: SigningKey,
    /// For what only the hub may read.
    pub sealing: SealingKey,
    pub acme: Seed,
    /// Lets a restarted hub tell agents that their connections are gone, so they need not time out.
    pub resets: [u8; 32],
    /// Goes into the hash of whatever may hold a secret that is weak enough to guess.
    pub digests: [u8; 32],
    clusters: MasterKey,
}

impl Keys {
    pub fn derive(master: &MasterKey) -> Self {
        Self {
            authority: Authority(Arc::new(master.branch("authority"))),
            intents: SigningKey::from_seed(&master.derive("intents")),
            sealing: SealingKey::new(&master.derive("sealing")),
            acme: Seed(master.derive("acme")),
            resets: master.derive("resets"),
            digests: master.derive("digests"),
            clusters: master.branch("clusters"),
        }
    }

    /// For what one cluster may read. It goes by name, as ledgers do: the agents of a cluster that
    /// is forgotten and made again keep theirs.
    pub fn data_key(&self, cluster: &ClusterName) -> SealingKey {
        SealingKey::new(&self.clusters.derive(cluster.as_str()))
    }

    /// What an agent of `cluster` gets when it joins.
    pub fn credentials(&self, cluster: &ClusterName) -> Credentials {
        Credentials {
            intent_key: self.intents.verifying_key(),
            data_key: self.data_key(cluster),
            acme_key: self.acme.clone(),
            is_bound: false,
        }
    }

    #[cfg(any(test, feature = "simulation"))]
    pub fn for_tests() -> Self {
        Self::derive(&MasterKey(SecretBox::new(Box::new([7; 32]))))
    }
}
