//! Shows each rollout's gate what the agents report, and stores the verdicts.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use nomadpaas_daemon::watchdog;
use nomadpaas_shared::model::Generation;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::{AppId, ClusterName};
use tokio::time::{Instant, sleep};

use crate::model::rollout::State;
use crate::model::{Actor, App, World};
use crate::rules::rollouts;
use crate::rules::rollouts::gate::{Sight, Sights, witnesses};
use crate::rules::rollouts::soak::SoakClock;
use crate::state::Hub;
use crate::state::fleet::View;

/// A look costs a lookup for each cluster reached, so it goes by the clock and not by reports.
const TICK: Duration = Duration::from_millis(500);

/// Keeps looking to about a twentieth of one core, however large the rollouts.
const REST: u32 = 20;

/// A look that is later than this was held up, and the hub did not watch in the meantime.
const MAX_DELAY: Duration = Duration::from_secs(5);

/// Each cluster's phase, and since when this hub has seen it so.
type Phases = BTreeMap<ClusterName, (Phase, Instant)>;

pub async fn run(hub: &Hub) -> Infallible {
    let mut started = Instant::now();
    let mut seen: BTreeMap<(AppId, Generation), (Phases, SoakClock)> = BTreeMap::new();
    let mut pause = TICK;
    loop {
        watchdog::waiting(sleep(pause)).await;
        let (world, mut before, begun) = (hub.state.world(), mem::take(&mut seen), Instant::now());
        // No cluster is sent its wave during a roll call, so that time counts against none.
        if world.roll_call().is_some() {
            started = begun;
            continue;
        }
        let sights = world.apps.values().filter(|app| is_watched(app)).filter_map(|app| {
            let rollout = app.underway()?;
            let revision = (app.id.clone(), app.version.content);
            let (mut phases, mut clock) = (before.remove(&revision))
                .unwrap_or_else(|| (Phases::new(), SoakClock::new(rollout)));
            let sights = hub.fleet.view(&world, |view| look(view, &world, app, &mut phases));
            let soaked = clock.tick(rollout, &sights, pause + MAX_DELAY);
            seen.insert(revision, (phases, clock));
            Some((app, Sights { watched: started.elapsed(), soaked, ..sights }))
        });
        let sights: Vec<_> = sights.collect();
        pause = TICK.max(begun.elapsed() * REST);
        if sights.is_empty() {
            continue;
        }
        let stored = hub.state.change(Actor::hub(), |draft| {
            for (app, sights) in &sights {
                // What was seen says nothing of a record that has changed since.
                if draft.apps.get(&app.id).is_some_and(|now| Arc::ptr_eq(now, app)) {
                    rollouts::advance(draft, &hub.keys, app, sights);
                }
            }
            Ok(())
        });
        if let Err(error) = Box::pin(stored).await {
            tracing::error!("cannot record the progress of rollouts: {error}");
        }
    }
}

fn is_watched(app: &App) -> bool {
    let state = app.underway().map(|rollout| &rollout.state);
    !app.deleting && matches!(state, Some(State::Running | State::TakenBack))
}

fn look(view: View<'_>, world: &World, app: &App, phases: &mut Phases) -> Sights {
    let Some(rollout) = app.underway() else { return Sights::default() };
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
        Some((name.clone(), Sight { condition, lasted: since.elapsed() }))
    });
    let clusters = clusters.collect();
    // Every cluster has the tenant, so this asks whether a writer reports.
    let tenant = ObjectKey::Tenant(app.id.tenant.clone());
    let is_in_touch = (witnesses(world, app, rollout).filter_map(|name| world.clusters.get(name)))
        .any(|cluster| view.status(cluster, &tenant).is_some());
    Sights { clusters, is_in_touch, ..Sights::default() }
}
