//! What the clusters' reports say about an app's revisions: how the current one has ended, and
//! which ones run.

use std::collections::BTreeSet;

use nomadpaas_shared::api::rollout::Outcome;
use nomadpaas_shared::api::{AppOnCluster, ClusterState};
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::ClusterName;

use super::{Fleet, View};
use crate::model::{App, Draft, Refusal, Result, RevisionOutcome, World};
use crate::rules::quotas;
use crate::state::State;

impl View<'_> {
    /// The outcome of the app's revision on `clusters`, if there is one that is not stored yet.
    pub fn new_outcome(self, app: &App, clusters: &[AppOnCluster]) -> Option<RevisionOutcome> {
        // A rollout's gates judge its revision, and may allow for some failures.
        if app.deleting || app.active_rollout().is_some() {
            return None;
        }
        let own_rollout = app.rollout.as_ref().filter(|it| !it.has_failed());
        let ending = own_rollout.and_then(|it| it.ending()).or_else(|| {
            let counted = clusters.iter().filter(|it| stays(app, it) && !self.is_absent(app, it));
            judge(app.revision, &counted.collect::<Vec<_>>())
        });
        ending.filter(|ending| self.world.changes_outcome(app, ending))
    }

    /// Whether the cluster cannot be expected to report soon. One such cluster in a large fleet
    /// must not keep every revision pending.
    fn is_absent(self, app: &App, status: &AppOnCluster) -> bool {
        let is_away = || {
            self.world.clusters.get(&status.name).is_none_or(|it| {
                matches!(self.cluster_state(it).0, ClusterState::Offline | ClusterState::Pending)
            })
        };
        matches!(status.phase, Phase::Pending | Phase::Unknown)
            && (app.withheld.contains(&status.name) || is_away())
    }

    /// The revisions that the app's clusters run. It is never empty.
    pub fn running_revisions(self, app: &App) -> BTreeSet<u32> {
        let reverted_to = self.world.ending(&app.id, app.revision).and_then(|it| it.reverted_to);
        let last_known = reverted_to.unwrap_or(app.revision);
        let clusters = self.app(app).clusters.into_iter();
        let running = clusters.filter_map(|it| match (it.phase, it.revision) {
            (Phase::Deleting | Phase::Pending | Phase::Unknown, _) => None,
            (Phase::Failed, Some(revision)) if revision == app.revision => None,
            (_, revision) => revision,
        });
        let running: BTreeSet<_> = running.collect();
        if running.is_empty() { [last_known].into() } else { running }
    }

    /// Refuses unless the app's revision has become healthy, and no cluster has trouble with it now.
    pub fn check_promotable(self, app: &App) -> Result<()> {
        let clusters = self.app(app).clusters;
        let troubled = clusters.iter().filter(|it| {
            stays(app, it)
                && matches!(it.phase, Phase::Degraded | Phase::RolledBack | Phase::Failed)
        });
        let state = match (worst(troubled), self.world.outcome(app)) {
            (Some(Condition { phase, message }), _) => format!("{phase} ({message})"),
            (None, Some(Outcome::Healthy)) => return Ok(()),
            (None, outcome) => outcome.unwrap_or(Outcome::Pending).to_string(),
        };
        Err(Refusal::Conflict.because(format!(
            "revision {} of {} is not healthy but {state}; promote it once it is healthy, or use force",
            app.revision, app.id
        )))
    }
}

/// A cluster that the app is leaving says nothing about its newest revision.
pub(super) fn stays(app: &App, status: &AppOnCluster) -> bool {
    status.phase != Phase::Deleting && !app.is_leaving(&status.name)
}

/// The outcome of `revision` on `clusters`; `None` while that is still open.
fn judge(revision: u32, clusters: &[&AppOnCluster]) -> Option<RevisionOutcome> {
    let first = clusters.first()?;
    let all = || clusters.iter().copied();
    let has_reverted =
        |it: &AppOnCluster| it.phase == Phase::RolledBack && it.revision != Some(revision);
    if let Some(Condition { message: cause, .. }) = worst(all().filter(|it| has_reverted(it))) {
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

pub(super) fn worst<'a>(clusters: impl Iterator<Item = &'a AppOnCluster>) -> Option<Condition> {
    Condition::worst(clusters.map(|it| (&it.name, Condition::new(it.phase, &it.message))))
}

fn may_go_back(view: View<'_>, world: &World, app: &App, cluster: &ClusterName) -> bool {
    let is_healthy = || {
        let status = view.app_on(app, &ObjectKey::App(app.id.clone()), cluster);
        let has_newest = world.placement(app).earlier(cluster).is_none();
        has_newest && status.is_some_and(|it| it.phase == Phase::Healthy)
    };
    world.placement(app).includes(cluster) && !is_healthy()
}

/// Frees the quota that apps reserve for going back to a larger revision, on each cluster where
/// their newest revision is healthy.
pub async fn release_fallbacks(state: &State, fleet: &Fleet) -> Result<()> {
    let world = state.world();
    let all = world.outcomes.values().flat_map(|it| it.fallbacks.keys().map(|name| (&it.id, name)));
    let all = all.filter_map(|(id, cluster)| Some((world.apps.get(id)?, cluster)));
    let spare: Vec<_> = fleet.view(&world, |view| {
        all.filter(|(app, cluster)| !may_go_back(view, &world, app, cluster)).collect()
    });
    if spare.is_empty() {
        return Ok(());
    }
    let release = |draft: &mut Draft| {
        for (app, cluster) in &spare {
            quotas::release_fallback(draft, app, cluster);
        }
    };
    Box::pin(state.update(release)).await
}
