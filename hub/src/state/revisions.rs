//! Each app's last revisions. Like events, these stay on disk.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use chrono::{DateTime, Utc};
use nomadpaas_shared::api::rollout::RolloutState;
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::Blob;
use nomadpaas_shared::names::AppId;
use serde::{Deserialize, Serialize};

use super::{App, Draft, State};
use crate::error::Result;
use crate::store::Entry;

/// Weeks of deploys for most apps, and at most 7 MiB for the largest.
const KEPT: u32 = 20;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    pub number: u32,
    /// The submitted document, sealed.
    pub source: Blob,
    pub images: Vec<String>,
    pub author: String,
    pub created_at: DateTime<Utc>,
    pub restores: Option<u32>,
    /// How its rollout ended, and why.
    #[serde(rename = "outcome")]
    pub rollout: Option<(RolloutState, String)>,
}

impl Stored for Revision {
    const FORMAT: u32 = 1;
}

fn prefix(app: &AppId) -> String {
    format!("revisions/{app}/")
}

/// Newer revisions sort first.
fn key(app: &AppId, number: u32) -> String {
    format!("{}{:08x}", prefix(app), u32::MAX - number)
}

/// The numbers that are kept while `newest` is.
pub(super) fn window(newest: u32) -> RangeInclusive<u32> {
    newest.saturating_sub(KEPT) + 1..=newest
}

impl State {
    /// Newest first.
    pub async fn revisions(&self, app: &AppId) -> Result<Vec<Revision>> {
        let entries = self.0.store.scan(&prefix(app), "", KEPT).await?;
        Ok(entries.iter().map(Entry::decode).collect::<Result<_, _>>()?)
    }
}

impl Draft {
    /// Puts the app's newest revision in its history. Call it before the app's record is replaced.
    pub fn chronicle(&mut self, app: &App) {
        self.reset_outcome(app);
        // One that has yet to end when the next is written here was superseded.
        let rollout = app.rollout.as_ref().map(|rollout| match rollout.public_state() {
            state if state.is_over() => (state, rollout.message(&[])),
            _ => (RolloutState::Superseded, String::new()),
        });
        let app = app.newest();
        let tasks = app.spec.every_component().flat_map(|component| &component.tasks);
        let images = tasks.filter_map(|task| Some(task.runtime.image()?.name.to_string()));
        let revision = Revision {
            number: app.revision,
            source: app.source.clone(),
            images: images.collect::<BTreeSet<_>>().into_iter().collect(),
            author: app.author.clone(),
            created_at: app.updated_at,
            restores: app.restores,
            rollout,
        };
        let before = self.apps.get(&app.id).map_or(0, |old| old.newest().revision);
        for number in window(before).filter(|number| !window(app.revision).contains(number)) {
            self.writes.insert(key(&app.id, number), None);
        }
        self.writes.insert(key(&app.id, app.revision), Some(revision.encode()));
    }

    pub fn erase_history(&mut self, app: &App) {
        if let Some(outcomes) = self.outcomes.get(&app.id).cloned() {
            self.remove(&*outcomes);
        }
        self.writes
            .extend(window(app.newest().revision).map(|number| (key(&app.id, number), None)));
    }
}
