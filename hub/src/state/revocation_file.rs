//! The hub's own copy of the [`Memento`] that its agents keep.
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
use crate::rules::recovery::memento::{self, Memento};
use crate::state::{Hub, data_dir};

const RETRY: Duration = Duration::from_secs(5);

pub struct RevocationFile {
    path: PathBuf,
    /// What the file held at the start. `None` if a newer release wrote it, and it must stay.
    found: Option<Memento>,
}

impl RevocationFile {
    /// Takes back what the file has and the store lacks.
    pub async fn open(hub: &Hub, data_dir: &Path) -> anyhow::Result<Self> {
        let (path, blank) = (data_dir.join("revocations"), Memento::of(&Trust::default()));
        let sealed = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(Self { path, found: Some(blank) });
            }
            read => Blob(read.with_context(|| format!("cannot read {}", path.display()))?),
        };
        let opened = Memento::open(&hub.keys, Memento::OWNER, &sealed);
        let Ok(found) = opened else {
            tracing::warn!("{} is damaged, another hub's or a newer release's", path.display());
            let found = (opened != Err(Unreadable::Newer)).then_some(blank);
            return Ok(Self { path, found });
        };
        hub.state.update(|draft| memento::merge(draft, &found, "the data directory")).await?;
        Ok(Self { path, found: Some(found) })
    }

    /// Writes the file whenever something is revoked.
    pub async fn keep_current(&self, hub: &Hub) -> Infallible {
        let Some(found) = &self.found else { return pending().await };
        let (mut worlds, mut written) = (hub.state.watch(), None);
        loop {
            let trust = worlds.borrow_and_update().trust.clone();
            let memento = Memento::of(&hub.state.world().trust());
            if memento != *written.as_ref().unwrap_or(found) {
                if let Err(error) =
                    data_dir::write_private(&self.path, &memento.seal(&hub.keys, Memento::OWNER).0)
                {
                    tracing::error!("cannot write {}: {error}", self.path.display());
                    sleep(RETRY).await;
                    continue;
                }
                written = Some(memento);
            }
            let _ = worlds.wait_for(|world| !world.trust.ptr_eq(&trust)).await;
        }
    }
}
