//! One round of moves, as a function on a draft.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nomadpaas_shared::api::Departure;
use nomadpaas_shared::names::ClusterName;

use super::absence::Absences;
use super::check::MoveCheck;
use super::decide::{self, Reports, Step, Wait};
use super::worklist::{Case, Worklist};
use crate::model::{App, Draft, EventKind, Keys, Result, World};
use crate::rules::readiness::Readiness;
use crate::rules::{cordons, moves, placement};

/// Few, since a case may search the whole fleet, and blocks other changes while it does.
const CASES_PER_ROUND: usize = 32;

/// How long a blocked case is skipped. Checking it is costly, and it is likely still blocked.
const BLOCKED_RETRY: Duration = Duration::from_secs(5);

/// Decides which moves to start and to end. A restart loses nothing of it that matters, because how
/// far each move has come is stored.
#[derive(Default)]
pub struct Mover {
    worklist: Worklist,
    absences: Absences,
    visits: BTreeMap<Case, Visit>,
}

/// When a case was last checked, and the result.
#[derive(Clone, Copy)]
pub struct Visit {
    at: Duration,
    is_blocked: bool,
}

/// The cases to decide in one transaction.
pub struct Round {
    cases: Vec<(Case, Trigger)>,
    now: Duration,
    /// The hub has just started, so a move is not reported as blocked by a silent cluster.
    is_early: bool,
}

#[derive(Clone, Copy)]
enum Trigger {
    OldCopy,
    Drain,
    Failover { away: Duration, is_in_doubt: bool },
}

impl Mover {
    /// Picks the cases to decide now, the longest unchecked first. `None` if there is nothing to
    /// do, which takes no scan of the apps or clusters.
    pub fn round(
        &mut self,
        world: &World,
        reports: &impl Reports,
        readiness: Readiness,
    ) -> Option<Round> {
        if !self.worklist.is_of(world) {
            self.worklist = Worklist::of(world);
        }
        let Self { worklist, absences, visits } = self;
        // Agents have yet to connect, and to show a restored hub the moves that it has lost. So
        // a hub that is warming up only ends the moves that have begun.
        let (now, is_early) = (readiness.listened, readiness.is_warming_up());

        let mut open: BTreeMap<_, _> =
            worklist.old_copies.iter().map(|case| (case.clone(), Trigger::OldCopy)).collect();
        if !is_early {
            absences.observe(world, reports, worklist.with_failover.keys(), now);
            for (cluster, away) in absences.iter(now) {
                let with_failover = worklist.with_failover[cluster].iter();
                for (id, grace) in with_failover.filter(|(_, grace)| away >= *grace) {
                    let is_in_doubt = absences.is_in_doubt(*grace, now);
                    let case = (id.clone(), cluster.clone());
                    open.insert(case, Trigger::Failover { away, is_in_doubt });
                }
            }
            let drained = worklist.departures.difference(&worklist.old_copies);
            open.extend(drained.map(|case| (case.clone(), Trigger::Drain)));
        }
        visits.retain(|case, _| open.contains_key(case));

        let is_backing_off =
            |visit: &Visit| visit.is_blocked && now.saturating_sub(visit.at) < BLOCKED_RETRY;
        open.retain(|case, _| !visits.get(case).is_some_and(is_backing_off));
        let mut cases = Vec::from_iter(open);
        cases.sort_by_key(|(case, _)| visits.get(case).map(|visit| visit.at));
        cases.truncate(CASES_PER_ROUND);
        let has_work = !cases.is_empty() || (!is_early && !worklist.emptied.is_empty());
        has_work.then_some(Round { cases, now, is_early })
    }

    /// Decides each case on the draft as it stands, so that one move sees the one before.
    pub fn decide(
        &self,
        round: &Round,
        draft: &mut Draft,
        keys: &Keys,
        reports: &impl Reports,
    ) -> Vec<(Case, Visit)> {
        let (mut visits, mut changed) = (Vec::new(), BTreeSet::new());
        for (case @ (id, cluster), trigger) in &round.cases {
            // What the clusters report says nothing of an app that this round has changed.
            if changed.contains(id) {
                continue;
            }
            let app = draft.apps.get(id).filter(|app| trigger.holds(draft, app, cluster));
            let Some(app) = app.cloned() else { continue };
            let next = match trigger {
                Trigger::Failover { is_in_doubt: true, .. } => Err(Wait::FleetLost),
                Trigger::Failover { .. } => decide::evacuate(draft, reports, &app, cluster),
                Trigger::OldCopy | Trigger::Drain => decide::next(draft, reports, &app, cluster),
            };
            let obstacle = match next {
                Ok(step) => {
                    changed.insert(id);
                    let taken = take(draft, keys, reports, (&app, cluster), step, *trigger);
                    taken.err().map(|error| error.to_string())
                }
                Err(_) if round.is_early => None,
                Err(wait) => (wait.departure() == Departure::Blocked).then(|| wait.to_string()),
            };
            let was_blocked = self.visits.get(case).is_some_and(|visit| visit.is_blocked);
            if let Some(obstacle) = obstacle.as_ref().filter(|_| !was_blocked) {
                let message = format!("the app stays on the cluster {cluster} for now: {obstacle}");
                draft.event(EventKind::MoveBlocked, id, message);
            }
            visits.push((case.clone(), Visit { at: round.now, is_blocked: obstacle.is_some() }));
        }
        for cluster in self.worklist.emptied.iter().filter(|_| !round.is_early) {
            cordons::conclude(draft, cluster);
        }
        visits
    }

    /// Takes note of what [`Self::decide`] returned, once that is stored.
    pub fn remember(&mut self, visits: Vec<(Case, Visit)>) {
        self.visits.extend(visits);
    }
}

impl Trigger {
    /// Whether the reason still applies. The world may have changed since the worklist was made.
    fn holds(self, world: &World, app: &App, cluster: &ClusterName) -> bool {
        match self {
            Self::OldCopy => app.old_copies.on(cluster).is_some(),
            Self::Drain => world.clusters.get(cluster).is_some_and(|it| it.is_draining()),
            Self::Failover { .. } => {
                app.spec.delivery.failover.is_some()
                    && app.chosen.as_ref().is_some_and(|choice| choice.cluster == *cluster)
            }
        }
    }
}

fn take(
    draft: &mut Draft,
    keys: &Keys,
    reports: &impl Reports,
    (app, cluster): (&App, &ClusterName),
    step: Step,
    trigger: Trigger,
) -> Result<()> {
    let choice = match step {
        Step::Leave => {
            // Each removal sends the app to all of its clusters again, so all that may go, go now.
            let world = World::clone(draft);
            let mut check =
                MoveCheck::new(world.placement(app), |name| reports.condition(app, name));
            let ready = app.old_copies.clusters().filter(|it| check.of_old_copy(it).is_ok());
            return moves::leave(draft, keys, app, &ready.chain([cluster]).collect());
        }
        Step::Return => app.chosen.as_ref().map(|choice| choice.moved_to(cluster)),
        Step::Move => placement::choose_again(draft, reports.fleet_status(), app),
    };
    let Some((old, new)) = app.chosen.as_ref().zip(choice) else { return Ok(()) };
    let (kind, why) = match (step, trigger) {
        (Step::Return, _) => (EventKind::MoveReturn, "it could not start there".to_owned()),
        (_, Trigger::OldCopy | Trigger::Drain) => {
            (EventKind::MoveDrain, "the cluster is being drained".to_owned())
        }
        (_, Trigger::Failover { away, .. }) => (
            EventKind::MoveFailover,
            format!("the cluster has been offline for {} s", away.as_secs()),
        ),
    };
    let message = format!("moving to {} from {}, because {why}", new.cluster, old.cluster);
    moves::start(draft, keys, app, new)?;
    draft.event(kind, &app.id, message);
    Ok(())
}
