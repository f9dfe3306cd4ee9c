//! Keeping apps, claims, tenants and cluster labels as a Git repository declares them.
//!
//! The [`duty`] follows each of the [`sources`]. It has [`git`] fetch a commit, reads its [`layout`],
//! and [`sync`]s each object through the service function that the API would call. The outcome is
//! stored, so that any replica has the [`view`] of it and can enforce Git's [`ownership`].

mod access;
mod allowed;
mod apply;
pub mod duty;
mod follower;
mod git;
pub mod hook;
mod layout;
mod outcome;
pub mod ownership;
mod prune;
mod records;
pub mod sources;
mod sync;
#[cfg(test)]
mod tests;
mod transactions;
mod url;
pub mod view;

use std::path::{Path, PathBuf};

use nomadpaas_daemon::snapshot::Snapshot;
pub use records::{GitSource, Object, Owned, SourceId};
use serde::Deserialize;
use url::Prefix;

/// The `[gitops]` table of the hub's config file.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct GitopsSettings {
    /// None unless given, since whoever names a URL has the hub connect to it.
    allowed_urls: Vec<Prefix>,
}

#[derive(Default)]
pub struct Gitops {
    pub settings: Snapshot<GitopsSettings>,
    /// Where each fetch gets a folder.
    pub data_dir: PathBuf,
    hooks: hook::Limiter,
}

impl Gitops {
    pub fn open(settings: GitopsSettings, data_dir: &Path) -> std::io::Result<Self> {
        let data_dir = std::path::absolute(data_dir)?;
        git::sweep(&data_dir)?;
        Ok(Self { settings: Snapshot::new(settings), data_dir, ..Self::default() })
    }
}
