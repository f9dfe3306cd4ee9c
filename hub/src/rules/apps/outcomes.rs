//! Records each revision in its app's history, with how it ended.

use std::collections::BTreeSet;

use nomadpaas_shared::api::rollout::{Outcome, RolloutState};
use nomadpaas_shared::format::Stored;

use crate::model::revisions::{Revision, key, window};
use crate::model::{App, Draft, RevisionOutcome};

impl Draft {
    /// Puts the app's newest revision in its history. Call it before the app's record is replaced.
    pub fn record_revision(&mut self, app: &App) {
        self.reset_outcome(app);
        // An unfinished rollout is stored as superseded. If it does end, that is written over this.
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

    /// Stores what the clusters reported of `app`, unless another revision has replaced it since.
    pub fn record_outcome(&mut self, app: &App, seen: &RevisionOutcome) {
        let is_current = (self.apps.get(&app.id))
            .is_some_and(|now| now.version.content == app.version.content && !now.deleting);
        if !is_current || !self.changes_outcome(app, seen) {
            return;
        }
        let mut outcomes = self.outcomes_of(&app.id);
        outcomes.revisions.insert(app.revision, seen.clone());
        if seen.outcome == Outcome::Healthy {
            outcomes.last_healthy = None;
        }
        // A cluster goes back only to a revision that was healthy there, even if no hub saw that.
        if let Some(earlier) = seen.reverted_to {
            let ending = outcomes.revisions.entry(earlier).or_insert(Outcome::Healthy.into());
            if ending.outcome == Outcome::Superseded {
                *ending = Outcome::Healthy.into();
            }
        }
        self.put(outcomes);
    }

    /// Stores the outcome of a revision that has just been deployed, or whose rollout has just
    /// ended. An earlier revision that was still pending becomes `superseded`.
    pub fn reset_outcome(&mut self, app: &App) {
        let (mut outcomes, newest) = (self.outcomes_of(&app.id), app.newest().revision);
        let previous = self.apps.get(&app.id).filter(|old| !old.deleting && app.rollout.is_none());
        outcomes.last_healthy = previous
            .and_then(|previous| self.baseline_after(previous))
            .filter(|it| matches!(self.outcome(it), None | Some(Outcome::Healthy)));
        outcomes.fallbacks = self.placement(app).fallbacks();
        outcomes.revisions.retain(|number, _| window(newest).contains(number));
        for ending in outcomes.revisions.values_mut().filter(|it| it.outcome == Outcome::Pending) {
            ending.outcome = Outcome::Superseded;
        }
        let ending = app.rollout.as_ref().and_then(|rollout| rollout.ending());
        outcomes.revisions.insert(newest, ending.unwrap_or(Outcome::Pending.into()));
        self.put(outcomes);
    }
}
