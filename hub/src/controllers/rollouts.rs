//! Observes what the agents report for each running rollout, and stores what its gate decides.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use nomadpaas_shared::model::Generation;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::{AppId, ClusterName};
use tokio::time::{Instant, sleep};

use super::Controller;
use crate::model::{App, Draft, Keys, Result, World, rollout};
use crate::rules::readiness::Readiness;
use crate::rules::rollouts;
use crate::rules::rollouts::gate::{ClusterObservation, Observation, SoakClock, liveness_peers};
use crate::state::State;
use crate::state::fleet::{Fleet, View};

/// A pass costs a lookup for each cluster reached, so it runs on a timer and not on each report.
const TICK: Duration = Duration::from_millis(500);

/// A pass is followed by a rest this many times as long, which keeps it to a twentieth of a core.
const REST: u32 = 20;

/// A pass that is later than this was delayed, and the hub did not watch in the meantime.
const MAX_DELAY: Duration = Duration::from_secs(5);

/// Each cluster's phase, and since when this hub has seen it so.
type Phases = BTreeMap<ClusterName, (Phase, Instant)>;

pub struct Rollouts<'a> {
    state: &'a State,
    fleet: &'a Fleet,
    keys: &'a Keys,
    seen: BTreeMap<(AppId, Generation), (Phases, SoakClock)>,
    pause: Duration,
    /// How much of [`Readiness::listened`] passed before the last roll call ended. No intents are
    /// sent during a roll call, so that time counts towards no cluster's deadline.
    excused: Duration,
}

impl<'a> Rollouts<'a> {
    pub fn new(state: &'a State, fleet: &'a Fleet, keys: &'a Keys) -> Self {
        Self { state, fleet, keys, seen: BTreeMap::new(), pause: TICK, excused: Duration::ZERO }
    }
}

impl Controller for Rollouts<'_> {
    const NAME: &'static str = "rollouts";

    async fn wait(&mut self) {
        sleep(self.pause).await;
    }

    async fn reconcile(&mut self, readiness: Readiness) -> Result<()> {
        let (world, mut before, begun) =
            (self.state.world(), mem::take(&mut self.seen), Instant::now());
        if readiness.is_restoring {
            self.excused = readiness.listened;
            return Ok(());
        }
        let watched = readiness.listened.saturating_sub(self.excused);
        let observed = world.apps.values().filter(|app| is_watched(app)).filter_map(|app| {
            let (rollout, revision) =
                (app.active_rollout()?, (app.id.clone(), app.version.content));
            let (mut phases, mut clock) = (before.remove(&revision))
                .unwrap_or_else(|| (Phases::new(), SoakClock::new(rollout)));
            let observation =
                self.fleet.view(&world, |view| observe(view, &world, app, &mut phases));
            let soaked = clock.tick(rollout, &observation, watched, self.pause + MAX_DELAY);
            self.seen.insert(revision, (phases, clock));
            Some((app, Observation { watched, soaked, ..observation }))
        });
        let observed: Vec<_> = observed.collect();
        self.pause = TICK.max(begun.elapsed() * REST);
        if observed.is_empty() {
            return Ok(());
        }
        let advance = |draft: &mut Draft| {
            for (app, observation) in &observed {
                // The observation is stale if the app's record has changed since.
                if draft.apps.get(&app.id).is_some_and(|now| Arc::ptr_eq(now, app)) {
                    rollouts::advance(draft, self.keys, app, observation);
                }
            }
        };
        self.state.update(advance).await
    }
}

fn is_watched(app: &App) -> bool {
    let state = app.active_rollout().map(|rollout| &rollout.state);
    !app.deleting && matches!(state, Some(rollout::State::Running | rollout::State::Recovered))
}

fn observe(view: View<'_>, world: &World, app: &App, phases: &mut Phases) -> Observation {
    let Some(rollout) = app.active_rollout() else { return Observation::default() };
    let (key, placement) = (ObjectKey::App(app.id.clone()), world.placement(app));
    let members: BTreeSet<_> = rollout.waves_begun().flat_map(|wave| &wave.clusters).collect();
    let members = members.into_iter().filter(|name| placement.stays_on(name));
    let clusters = members.filter_map(|name| {
        let status = view.app_on(app, &key, name).filter(|it| it.phase != Phase::Deleting)?;
        let (phase, since) = phases.entry(name.clone()).or_insert((status.phase, Instant::now()));
        if mem::replace(phase, status.phase) != status.phase {
            *since = Instant::now();
        }
        let condition = Condition::new(status.phase, status.message);
        Some((name.clone(), ClusterObservation { condition, lasted: since.elapsed() }))
    });
    let clusters = clusters.collect();
    // Every cluster has the tenant, so this asks whether a writer reports.
    let tenant = ObjectKey::Tenant(app.id.tenant.clone());
    let is_in_touch = (liveness_peers(world, app, rollout)
        .filter_map(|name| world.clusters.get(name)))
    .any(|cluster| view.status(cluster, &tenant).is_some());
    Observation { clusters, is_in_touch, ..Observation::default() }
}
