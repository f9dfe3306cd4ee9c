//! Keeping apps, claims, tenants and cluster labels as a Git repository declares them.
//!
//! The [`duty`] follows each of the [`sources`]. It has [`git`] fetch a commit, reads its [`layout`],
//! and [`sync`]s each object through the service function that the API would call. The outcome is
//! stored, so that any replica has the [`view`] of it and can enforce Git's [`ownership`].

mod access;
pub mod allowed;
pub mod apply;
pub mod layout;
pub mod outcome;
pub mod ownership;
pub mod prune;
pub mod sources;
pub mod transactions;
pub mod view;

use std::path::{Path, PathBuf};

use nomadpaas_daemon::snapshot::Snapshot;

use crate::api::git_hook;
use crate::controllers::gitops::git;
use crate::model::settings::GitopsSettings;

#[derive(Default)]
pub struct Gitops {
    pub settings: Snapshot<GitopsSettings>,
    /// Where each fetch gets a folder.
    pub data_dir: PathBuf,
    pub hooks: git_hook::Limiter,
}

impl Gitops {
    pub fn open(settings: GitopsSettings, data_dir: &Path) -> std::io::Result<Self> {
        let data_dir = std::path::absolute(data_dir)?;
        git::sweep(&data_dir)?;
        Ok(Self { settings: Snapshot::new(settings), data_dir, ..Self::default() })
    }
}
