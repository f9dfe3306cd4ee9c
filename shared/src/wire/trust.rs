//! Renews an agent's certificate and delivers rotated keys.
//!
//! The hub decides when, so only its clock matters. It uses the agent's existing connection, so
//! nothing is interrupted.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::encryption::{KeyId, Seed};
use crate::model::Blob;
use crate::model::signed::Successor;
use crate::tls::{Anchor, Pin};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TrustCommand {
    /// Answered by a [`Blob`]: a certificate signing request, for a new key if `rekey`.
    Request { rekey: bool },
    /// The certificate for that request. Answered by [`Installed`].
    Install(Issued),
    /// Recovery data: the CA rotations and revoked agent keys, encrypted. The agent stores it, and
    /// returns it so that a restored hub can recover them. Not answered.
    #[serde(rename = "keep")]
    RecoveryData(Blob),
    /// Answered by `()` once the agent uses the keys. Needs the capability [`super::ROTATES_KEYS`].
    Keys(Rotated),
    /// The hub's clock, which ends each round of orders. Not answered.
    Time(DateTime<Utc>),
}

/// An agent's certificate, and the CA to trust along with it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Issued {
    pub certificate: Blob,
    pub anchor: Anchor,
}

/// `Ok` once the agent no longer needs its previous key, or else why the installation failed.
pub type Installed = Result<(), String>;

/// The keys that have replaced those in an agent's [`super::Credentials`], and the revoked agents.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rotated {
    pub data_keys: Vec<(KeyId, Seed)>,
    pub acme_key: Option<(KeyId, Seed)>,
    pub intent_keys: Vec<Successor>,
    /// The ids of the cluster's revoked agents.
    pub revoked: BTreeSet<Pin>,
}

impl Rotated {
    /// Merges `other` in and removes nothing, since a restored hub may know less than its agent.
    pub fn merge(&mut self, other: Self) {
        self.data_keys.extend(other.data_keys);
        self.data_keys.sort_by_key(|(id, _)| *id);
        self.data_keys.dedup_by_key(|(id, _)| *id);
        self.acme_key =
            self.acme_key.take().into_iter().chain(other.acme_key).max_by_key(|it| it.0);
        if other.intent_keys.len() > self.intent_keys.len() {
            self.intent_keys = other.intent_keys;
        }
        self.revoked.extend(other.revoked);
    }
}
