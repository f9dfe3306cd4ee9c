//! The hub's own copy of the [`RecoveryData`] that its agents keep.
//!
//! It is in the data directory and outside the store. So a hub whose store is restored or rebuilt
//! in place knows what was revoked before it lets anyone in, and needs no agent for that.

use std::convert::Infallible;
use std::future::pending;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use anyhow::Context;
use nomadpaas_shared::model::Blob;
use tokio::time::sleep;

use crate::model::Trust;
use crate::rules::recovery::carrier::{Payload, Unreadable};
use crate::rules::recovery::recovery_data::{self, RecoveryData};
use crate::state::{Hub, data_dir};

const RETRY: Duration = Duration::from_secs(5);

pub struct RevocationFile {
    path: PathBuf,
    /// What the file held at the start. `None` if a newer release wrote it, and it must stay.
    found: Option<RecoveryData>,
}

impl RevocationFile {
    /// Recovers what the file has and the store lacks.
    pub async fn open(hub: &Hub, data_dir: &Path) -> anyhow::Result<Self> {
        let (path, blank) = (data_dir.join("revocations"), RecoveryData::of(&Trust::default()));
        let encrypted = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(Self { path, found: Some(blank) });
            }
            read => Blob(read.with_context(|| format!("cannot read {}", path.display()))?),
        };
        let opened = RecoveryData::decrypt(&hub.keys, RecoveryData::OWNER, &encrypted);
        let Ok(found) = opened else {
            tracing::warn!(
                "{} is damaged, or was written by another hub or a newer release",
                path.display()
            );
            let found = (opened != Err(Unreadable::Newer)).then_some(blank);
            return Ok(Self { path, found });
        };
        hub.state.update(|draft| recovery_data::merge(draft, &found, "the data directory")).await?;
        Ok(Self { path, found: Some(found) })
    }

    /// Writes the file whenever something is revoked.
    pub async fn keep_current(&self, hub: &Hub) -> Infallible {
        let Some(found) = &self.found else { return pending().await };
        let (mut worlds, mut written) = (hub.state.watch(), None);
        loop {
            let trust = worlds.borrow_and_update().trust.clone();
            let recovery_data = RecoveryData::of(&hub.state.world().trust());
            if recovery_data != *written.as_ref().unwrap_or(found) {
                let encrypted = recovery_data.encrypt(&hub.keys, RecoveryData::OWNER);
                if let Err(error) = data_dir::write_private(&self.path, &encrypted.0) {
                    tracing::error!("cannot write {}: {error}", self.path.display());
                    sleep(RETRY).await;
                    continue;
                }
                written = Some(recovery_data);
            }
            let _ = worlds.wait_for(|world| !world.trust.ptr_eq(&trust)).await;
        }
    }
}
