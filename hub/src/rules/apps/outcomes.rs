//! Judges from the clusters' reports how a revision has ended, and records that in the history.

use std::collections::BTreeSet;

use nomadpaas_shared::api::AppOnCluster;
use nomadpaas_shared::api::rollout::{Outcome, RolloutState};
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::status::{Condition, Phase};

use crate::model::revisions::{Revision, key, window};
use crate::model::{App, Cluster, Draft, Refusal, Result, RevisionOutcome, World};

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
        let ending = app.rollout.as_ref().and_then(|rollout| rollout.revision_outcome());
        outcomes.revisions.insert(newest, ending.unwrap_or(Outcome::Pending.into()));
        self.put(outcomes);
    }
}

/// The outcome of the app's revision on `clusters`, if there is one that is not stored yet.
/// `is_away` says whether a cluster is offline, or has no agent yet.
pub fn new_outcome(
    world: &World,
    app: &App,
    clusters: &[AppOnCluster],
    is_away: impl Fn(&Cluster) -> bool,
) -> Option<RevisionOutcome> {
    // A rollout's gates judge its revision, and may allow for some failures.
    if app.deleting || app.active_rollout().is_some() {
        return None;
    }
    // One cluster that cannot report soon must not keep every revision of a large fleet pending.
    let is_absent = |it: &AppOnCluster| {
        matches!(it.phase, Phase::Pending | Phase::Unknown)
            && (app.withheld.contains(&it.name)
                || world.clusters.get(&it.name).is_none_or(|it| is_away(it)))
    };
    let own_rollout = app.rollout.as_ref().filter(|it| !it.has_failed());
    let ending = own_rollout.and_then(|it| it.revision_outcome()).or_else(|| {
        let counted = clusters.iter().filter(|it| stays(app, it) && !is_absent(it));
        judge(app.revision, &counted.collect::<Vec<_>>())
    });
    ending.filter(|ending| world.changes_outcome(app, ending))
}

/// The revisions that the app's clusters run. It is never empty.
pub fn running_revisions(world: &World, app: &App, clusters: &[AppOnCluster]) -> BTreeSet<u32> {
    let reverted_to = world.revision_outcome(&app.id, app.revision).and_then(|it| it.reverted_to);
    let last_known = reverted_to.unwrap_or(app.revision);
    let running = clusters.iter().filter_map(|it| match (it.phase, it.revision) {
        (Phase::Deleting | Phase::Pending | Phase::Unknown, _) => None,
        (Phase::Failed, Some(revision)) if revision == app.revision => None,
        (_, revision) => revision,
    });
    let running: BTreeSet<_> = running.collect();
    if running.is_empty() { [last_known].into() } else { running }
}

/// Refuses unless the app's revision has become healthy, and no cluster has trouble with it now.
pub fn check_promotable(world: &World, app: &App, clusters: &[AppOnCluster]) -> Result<()> {
    let troubled = clusters.iter().filter(|it| {
        stays(app, it) && matches!(it.phase, Phase::Degraded | Phase::RolledBack | Phase::Failed)
    });
    let state = match (worst(troubled), world.outcome(app)) {
        (Some(Condition { phase, message }), _) => format!("{phase} ({message})"),
        (None, Some(Outcome::Healthy)) => return Ok(()),
        (None, outcome) => outcome.unwrap_or(Outcome::Pending).to_string(),
    };
    Err(Refusal::Conflict.because(format!(
        "revision {} of {} is not healthy but {state}; promote it once it is healthy, or use \
         --force",
        app.revision, app.id
    )))
}

/// A cluster that the app is leaving says nothing about its newest revision.
pub fn stays(app: &App, status: &AppOnCluster) -> bool {
    status.phase != Phase::Deleting && !app.is_leaving(&status.name)
}

/// The outcome of `revision` on `clusters`; `None` while that is still open.
fn judge(revision: u32, clusters: &[&AppOnCluster]) -> Option<RevisionOutcome> {
    let first = clusters.first()?;
    let all = || clusters.iter().copied();
    let has_reverted =
        |it: &AppOnCluster| it.phase == Phase::RolledBack && it.revision != Some(revision);
    let reverts = all().filter(|it| has_reverted(it));
    let reverts = reverts.map(|it| (&it.name, Condition::new(it.phase, lasting_part(&it.message))));
    if let Some(Condition { message: cause, .. }) = Condition::worst(reverts) {
        let agree = all().all(|it| has_reverted(it) && it.revision == first.revision);
        let reverted_to = first.revision.filter(|_| agree);
        return Some(RevisionOutcome { outcome: Outcome::RolledBack, cause, reverted_to });
    }
    match worst(all().filter(|it| it.phase == Phase::Failed)) {
        Some(Condition { message: cause, .. }) => {
            Some(RevisionOutcome { cause, ..Outcome::Failed.into() })
        }
        None => all().all(|it| it.phase == Phase::Healthy).then(|| Outcome::Healthy.into()),
    }
}

/// An agent reports a revert as `back on revision 1 (web: 0 of 1 ready) after a failure: ...`. The
/// part in brackets is true only for the moment, so the history leaves it out.
fn lasting_part(message: &str) -> String {
    let parts = message.split_once(") after a failure: ").and_then(|(head, cause)| {
        let start = head.find("back on revision ")?;
        Some((head[start..].split_once(" (")?.0, cause))
    });
    parts.map_or_else(
        || message.to_owned(),
        |(back, cause)| format!("{back} after a failure: {cause}"),
    )
}

pub fn worst<'a>(clusters: impl Iterator<Item = &'a AppOnCluster>) -> Option<Condition> {
    Condition::worst(clusters.map(|it| (&it.name, Condition::new(it.phase, &it.message))))
}

#[test]
fn the_history_keeps_why_a_revision_was_reverted_and_not_how_far_the_revert_had_come() {
    let said = "back on revision 1 (web: 0 of 1 ready (starting)) after a failure: web: exit (3)";
    assert_eq!(lasting_part(said), "back on revision 1 after a failure: web: exit (3)");
    assert_eq!(lasting_part("anything (else)"), "anything (else)");
}
