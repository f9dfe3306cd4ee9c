//! The hub's own record of this cluster, kept for the day when the hub has lost it.
//!
//! Only the hub can read it, and the hub replaces one that is missing or damaged.

use std::path::{Path, PathBuf};

use nomadpaas_shared::model::Blob;

use crate::store::data_dir;

fn file(data_dir: &Path) -> PathBuf {
    data_dir.join("charter.json")
}

pub fn read(data_dir: &Path) -> Option<Blob> {
    let read = data_dir::read(&file(data_dir));
    read.inspect_err(|error| tracing::warn!("{error:#}")).ok()?.map(Blob)
}

pub async fn write(data_dir: &Path, cluster_metadata: Blob) -> anyhow::Result<()> {
    data_dir::write_async(&file(data_dir), cluster_metadata.0).await
}
