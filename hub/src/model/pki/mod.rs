//! The hub's keys. All are derived from `hub.key`, so that file alone is the hub's identity.

mod agent_cert;
mod authority;
mod master;

use std::sync::Arc;

pub use agent_cert::{AgentCert, AgentId, Validity};
pub use authority::{Authority, RequestedKey};
pub use master::MasterKey;
use nomadpaas_shared::encryption::{EncryptionKey, KeyId, Seed};
use nomadpaas_shared::model::Blob;
use nomadpaas_shared::model::signed::SigningKey;
use nomadpaas_shared::names::ClusterName;
use nomadpaas_shared::wire::Credentials;

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

pub struct Keys {
    pub authority: Authority,
    pub intents: SigningKey,
    /// Encrypts what only the hub may read.
    pub at_rest: EncryptionKey,
    /// The key for QUIC's stateless resets. With it, a restarted hub tells agents that their
    /// connections are gone, so they need not time out.
    pub resets: [u8; 32],
    /// The salt for hashes of documents, which may hold a secret that is weak enough to guess. No
    /// rotation changes it, since every Git source would then look edited.
    pub digests: [u8; 32],
    first_acme: Seed,
    later_acme: MasterKey,
    clusters: MasterKey,
}

impl Keys {
    pub fn derive(master: &MasterKey) -> Self {
        let MasterKey { first, later } = master;
        let mut intents = SigningKey::from_seed(&first.derive("intents"));
        let at_rest = EncryptionKey::new(&first.derive("sealing"));
        for (id, root) in later {
            intents = intents.succeeded_by(&root.derive("intents"), id.generation);
            at_rest.add([(*id, Seed(root.derive("sealing")))]);
        }
        Self {
            authority: Authority(Arc::new(master.branch("authority"))),
            intents,
            at_rest,
            resets: master.newest().derive("resets"),
            digests: first.derive("digests"),
            first_acme: Seed(first.derive("acme")),
            later_acme: master.branch("later acme"),
            clusters: master.branch("clusters"),
        }
    }

    /// The cluster's first data key, which encrypts what that cluster may read. It is derived from
    /// the name and not the id, because agents keep their stored intents when their cluster is
    /// deleted and created again.
    pub fn data_key(&self, cluster: &ClusterName) -> EncryptionKey {
        EncryptionKey::new(&self.clusters.first.derive(cluster.as_str()))
    }

    /// The cluster's data key as of the rotation `id`.
    pub fn data_key_at(&self, cluster: &ClusterName, id: Option<KeyId>) -> EncryptionKey {
        let key = self.data_key(cluster);
        key.add(id.map(|id| (id, self.data_seed(cluster, id))));
        key
    }

    /// The data key of the cluster that `encrypted` was encrypted with.
    pub fn data_key_for(&self, cluster: &ClusterName, encrypted: &Blob) -> EncryptionKey {
        self.data_key_at(cluster, self.data_key(cluster).id_of(encrypted))
    }

    pub fn data_seed(&self, cluster: &ClusterName, KeyId { epoch, generation }: KeyId) -> Seed {
        Seed(self.clusters.at(epoch).derive(&format!("{cluster}/{epoch}/{}", generation.0)))
    }

    pub fn acme_seed(&self, KeyId { epoch, generation }: KeyId) -> Seed {
        Seed(self.later_acme.at(epoch).derive(&format!("{epoch}/{}", generation.0)))
    }

    /// What an agent of `cluster` gets when it joins.
    pub fn credentials(&self, cluster: &ClusterName) -> Credentials {
        Credentials {
            intent_key: self.intents.verifying_key(),
            data_key: self.data_key(cluster),
            acme_key: self.first_acme.clone(),
            is_bound: false,
        }
    }

    #[cfg(any(test, feature = "simulation"))]
    pub fn for_tests() -> Self {
        let first = master::Root(secrecy::SecretBox::new(Box::new([7; 32])));
        Self::derive(&MasterKey { first, later: Vec::new() })
    }
}
