//! Remembers which routes are new: they have not yet had a passing instance.
//!
//! Such a route waits while something else serves its requests: an unmanaged service, or a route
//! with a shorter path. Once it has been served it never falls back, because an app that is down
//! must answer 503 and not hand its visitors to another. The catalog cannot tell "not yet" from
//! "no longer", so each node remembers.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use nomadpaas_shared::format::Stored;
use serde::{Deserialize, Serialize};

use crate::store::data_dir;

/// Routes, each by its Traefik rule.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RouteRules(pub BTreeSet<String>);

impl Stored for RouteRules {}

/// Keeps the waiting routes on disk, so that a restart of the agent does not end their wait.
pub struct WaitingRoutesFile {
    path: PathBuf,
    pub saved: RouteRules,
}

impl WaitingRoutesFile {
    /// Without a readable file, every route counts as one that has been served.
    pub fn open(data_dir: &Path) -> Self {
        let path = data_dir.join("waiting-routes.json");
        let saved =
            data_dir::read(&path).ok().flatten().and_then(|it| RouteRules::decode(&it).ok());
        Self { path, saved: saved.unwrap_or_default() }
    }

    pub async fn save(&mut self, waiting: &RouteRules) -> anyhow::Result<()> {
        if self.saved != *waiting {
            data_dir::write_async(&self.path, waiting.encode()).await?;
            self.saved.clone_from(waiting);
        }
        Ok(())
    }
}
