//! The submitted document, which rides along in each intent for the hub's eyes only.

use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::Blob;
use nomadpaas_shared::names::{AppId, ClusterName, Hostname};
use nomadpaas_shared::seal::SealingKey;
use serde::{Deserialize, Serialize};

/// All that a revision was made from.
#[derive(Serialize, Deserialize)]
pub struct Source {
    pub document: String,
    /// The tenant's domain at the time, which default hosts come from.
    pub domain: Hostname,
    pub chosen: Option<ClusterName>,
}

impl Stored for Source {
    const FORMAT: u32 = 1;
}

impl Source {
    pub fn seal(&self, key: &SealingKey, app: &AppId) -> Blob {
        key.seal(app, self)
    }

    pub fn open(key: &SealingKey, app: &AppId, sealed: &Blob) -> Option<Self> {
        key.open(app, sealed)
    }
}
