//! Data that the agent keeps for the hub, so that a hub restored from a backup can recover what it
//! lost. The hub encrypts it, and the agent cannot read it. There are two blobs:
//!
//! - The *cluster metadata* is about this cluster, such as its labels and its cordon. It is in the
//!   file that this module reads and writes, and travels on the sync stream. The hub replaces one
//!   that is missing or damaged.
//! - The *recovery data* is the state of the CA's rotation and the revoked agent keys. It is in the
//!   [`Keyring`](super::identity::Keyring), and travels on the trust stream.
//!
//! The agent sends each back whenever it connects.

use std::path::Path;

use nomadpaas_shared::model::Blob;

use crate::store::data_dir;

const FILE: &str = "charter.json";

pub fn read(data_dir: &Path) -> Option<Blob> {
    let read = data_dir::read(&data_dir.join(FILE));
    read.inspect_err(|error| tracing::warn!("{error:#}")).ok()?.map(Blob)
}

pub async fn write(data_dir: &Path, cluster_metadata: Blob) -> anyhow::Result<()> {
    data_dir::write_async(&data_dir.join(FILE), cluster_metadata.0).await
}
