//! A revision's submitted document, which travels encrypted in each of its intents.

use std::collections::BTreeSet;
use std::sync::Arc;

use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::{Blob, Generation};
use nomadpaas_shared::names::{AppId, ClusterName, Hostname};
use nomadpaas_shared::oam::resource::ClaimFile;
use nomadpaas_shared::oam::{self, Manifest};
use serde::{Deserialize, Serialize};

use super::carrier::Payload;
use crate::model::{App, Choice, ClassRecord, Keys, Refusal, Result, World};
use crate::rules::classes;

/// All that a revision was made from.
#[derive(Serialize, Deserialize)]
pub struct RevisionSource {
    pub document: String,
    /// The tenant's domain at the time, which default hosts come from.
    pub domain: Hostname,
    pub chosen: Option<Choice>,
    /// For a revision with a rollout, its own generation. A cluster that has only some of its steps
    /// holds it under a lower one.
    pub gated: Option<Generation>,
    pub restores: Option<u32>,
    /// For a claim, its class at the time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub class: Option<Arc<ClassRecord>>,
    /// The clusters that keep an old copy until this revision is healthy.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub leaving: BTreeSet<ClusterName>,
}

impl Stored for RevisionSource {}

impl Payload for RevisionSource {
    const SHOWS_FORMAT: bool = false;
}

impl RevisionSource {
    pub fn made_of(world: &World, file: &Manifest, domain: &Hostname, app: &App) -> Self {
        Self {
            document: file.source().to_owned(),
            domain: domain.clone(),
            chosen: app.chosen.clone(),
            gated: app.rollout.as_ref().map(|_| app.version.content),
            restores: app.restores,
            leaving: world.clusters_left_by(app),
            class: app.spec.claim().and_then(|claim| classes::find(world, &claim.class)),
        }
    }

    /// The document, read as it was when the revision was made.
    pub fn file(&self) -> Result<Manifest> {
        let document = self.document.as_bytes();
        match &self.class {
            Some(class) => Ok(ClaimFile::parse(document)?.manifest(&class.read()?)?),
            // It was accepted once, so it is read even if a new deploy of it would be refused.
            None => oam::parse_stored(document)?.pop().ok_or_else(|| {
                Refusal::Invalid.because("the stored document holds no Application")
            }),
        }
    }

    pub fn of(keys: &Keys, app: &AppId, encrypted: &Blob) -> Result<Self> {
        Self::decrypt(keys, app, encrypted)
            .map_err(|_| Refusal::Invalid.because(format!("{app}'s document cannot be opened")))
    }
}
