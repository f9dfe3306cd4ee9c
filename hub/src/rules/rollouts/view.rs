//! A rollout, as people see it.

use std::collections::BTreeSet;

use nomadpaas_shared::api::rollout::{
    ClusterFailure, Outcome, RolloutState, RolloutView, WaveState, WaveView,
};
use nomadpaas_shared::api::{AppOnCluster, AppView};
use nomadpaas_shared::model::app::Ingress;
use nomadpaas_shared::model::status::{Condition, Phase};

use crate::model::rollout::State;
use crate::model::{App, RevisionOutcome, Rollout, Stage, Wait, World, some_of};

/// How many clusters a wave or the failures name, so that a list of apps stays small.
const NAMED: usize = 50;

/// Adjusts `view`, which was made from each cluster's own status, for the app's rollout or revert.
pub fn add_rollout_status(world: &World, app: &App, mut view: AppView) -> AppView {
    if let Some(running) = world.reverted_to(app) {
        view.urls = urls(running);
    }
    let Some(rollout) = app.rollout.as_deref().filter(|_| !app.deleting) else { return view };
    let awaited = add_unreached(world, app, &mut view.clusters);
    view.cluster_count = view.clusters.len();
    view.phases = AppOnCluster::count_phases(&view.clusters);
    let message = rollout.message(&view.clusters);
    let floor = match rollout.state {
        State::Complete => None,
        State::Recovered if !awaited => None,
        State::Running | State::Paused | State::Recovered => Some(Phase::Progressing),
        State::RolledBack { .. } => Some(Phase::RolledBack),
        State::Stopped { .. } => Some(Phase::Failed),
    };
    if let Some(floor) = floor {
        let phase = match (&rollout.state, view.phase) {
            // One cluster's failure is not the app's until the gate says so.
            (State::Running | State::Paused, Phase::RolledBack | Phase::Failed) => Phase::Degraded,
            // Clients wait for `rolledBack`, so show it once the earlier revision runs again.
            (State::RolledBack { .. }, Phase::Pending | Phase::Progressing) => Phase::Progressing,
            (_, phase) => phase.max(floor),
        };
        let is_told = view.phase == Phase::Healthy || rollout.state == State::Running;
        let whole = if is_told { message.clone() } else { format!("{message}; {}", view.message) };
        Condition { phase: view.phase, message: view.message } = Condition::new(phase, whole);
    }
    let fallback = match rollout.state {
        State::RolledBack { .. } => Some(app.revision),
        _ => app.baseline().map(|baseline| baseline.revision),
    };
    let rollout = rollout.view(fallback, message);
    AppView { revision: rollout.revision, rollout: Some(rollout), ..view }
}

pub fn urls(app: &App) -> Vec<String> {
    let ingresses = app.spec.every_component().flat_map(|component| &component.ingresses);
    ingresses.filter_map(Ingress::url).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Adds the clusters that run nothing of the app yet. Returns whether any cluster is still behind.
fn add_unreached(world: &World, app: &App, clusters: &mut Vec<AppOnCluster>) -> bool {
    if app.active_rollout().is_none() {
        return false;
    }
    let placement = world.placement(app);
    let unreached = placement.unreached();
    let unlisted = unreached.iter().filter(|name| {
        !placement.includes(name) && clusters.binary_search_by(|it| it.name.cmp(name)).is_err()
    });
    let unlisted = unlisted.map(|name| AppOnCluster {
        name: (*name).clone(),
        revision: None,
        phase: Phase::Pending,
        message: "waiting for its wave".to_owned(),
        observed_at: None,
        endpoints: Vec::new(),
    });
    let unlisted: Vec<_> = unlisted.collect();
    clusters.extend(unlisted);
    clusters.sort_by(|a, b| a.name.cmp(&b.name));
    !unreached.is_empty()
}

impl Wait {
    pub fn describe(&self) -> String {
        let what = if self.duration.is_some() { "suspended" } else { "waiting for approval" };
        let message = self.message.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
        format!("{what} {}{message}", self.place)
    }
}

impl Rollout {
    pub fn public_state(&self) -> RolloutState {
        match (&self.state, self.stage()) {
            (State::Running, Some(Stage::Wait(wait))) if wait.duration.is_some() => {
                RolloutState::Suspended
            }
            (State::Running, Some(Stage::Wait(_))) => RolloutState::AwaitingApproval,
            (State::Running, _) if self.soaking_since.is_some() => RolloutState::Soaking,
            (State::Running, _) => RolloutState::Progressing,
            (State::Paused | State::Recovered, _) => RolloutState::Paused,
            (State::Complete, _) => RolloutState::Complete,
            (State::Stopped { .. }, _) => RolloutState::Stopped,
            (State::RolledBack { .. }, _) => RolloutState::RolledBack,
        }
    }

    /// What it waits for among `clusters`, or how it ended.
    pub fn message(&self, clusters: &[AppOnCluster]) -> String {
        let revision = self.revision;
        let progress = || self.progress();
        match (&self.state, self.stage()) {
            (State::Complete, _) if self.failures.is_empty() => "every wave has passed".to_owned(),
            (State::Complete, _) => {
                format!("complete, with failures on {}", some_of(self.failures.keys(), ", "))
            }
            (State::RolledBack { reason, .. }, _) => {
                format!("revision {revision} was rolled back: {reason}")
            }
            (State::Stopped { reason }, _) => {
                format!("revision {revision} was stopped, with nothing to go back to: {reason}")
            }
            (State::Recovered, _) => format!(
                "the hub recovered revision {revision} from a cluster, and does not know which \
                 gates it had passed; run `nomadpaas rollout resume` to take it through them"
            ),
            (State::Paused, _) => format!("paused at {}", progress()),
            (State::Running, Some(Stage::Wait(wait))) => wait.describe(),
            (State::Running, stage) => {
                let wave = stage.and_then(Stage::wave);
                let awaited = clusters.iter().filter(|it| {
                    it.phase != Phase::Healthy
                        && !self.failures.contains_key(&it.name)
                        && wave.is_some_and(|wave| wave.clusters.contains(&it.name))
                });
                match some_of(awaited.map(|it| format!("{}: {}", it.name, it.message)), "; ") {
                    some if !some.is_empty() => format!("{} is waiting for {some}", progress()),
                    _ if self.soaking_since.is_some() => format!("{} is soaking", progress()),
                    _ => format!("{} is healthy", progress()),
                }
            }
        }
    }

    fn view(&self, fallback: Option<u32>, message: String) -> RolloutView {
        let state = self.public_state();
        let waves = self.stages.iter().enumerate().filter_map(|(index, stage)| {
            let state = match index {
                _ if index < self.at => WaveState::Passed,
                _ if index > self.at => WaveState::Pending,
                _ if state.is_over() => WaveState::Failed,
                _ => WaveState::Running,
            };
            let wave = stage.wave()?;
            let clusters = wave.clusters.iter().take(NAMED).cloned().collect();
            let cluster_count = wave.clusters.len();
            Some(WaveView { step: wave.step.clone(), state, cluster_count, clusters })
        });
        let failures = self.failures.iter().take(NAMED);
        let failures = failures
            .map(|(name, why)| ClusterFailure { cluster: name.clone(), reason: why.clone() });
        RolloutView {
            revision: self.revision,
            fallback,
            state,
            message,
            wave: self.waves_begun().count(),
            waves: waves.collect(),
            failures: failures.collect(),
            max_failures: self.max_failures,
            until: self.until().filter(|_| self.state == State::Running),
            started_at: self.started_at,
        }
    }

    /// The outcome that it gives its revision. `None` while it is open, and if it had no wave.
    pub fn revision_outcome(&self) -> Option<RevisionOutcome> {
        let failure =
            |outcome: Outcome| RevisionOutcome { cause: self.message(&[]), ..outcome.into() };
        match self.state {
            State::Running | State::Paused | State::Recovered => None,
            State::Complete => self.waves().next().map(|_| Outcome::Healthy.into()),
            State::Stopped { .. } => Some(failure(Outcome::Failed)),
            State::RolledBack { .. } => Some(failure(Outcome::RolledBack)),
        }
    }
}
