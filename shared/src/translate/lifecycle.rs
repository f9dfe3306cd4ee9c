//! What Nomad does when a task fails, a job changes or a node drains.
//!
//! Each policy is `None` for the job types that refuse it.

use super::spec::{Migrate, Reschedule, Restart, Seconds, Update};
use crate::model::app::{Component, Kind, Mount, Retry, Task, UpdateStrategy};

/// The time between a replica leaving the catalog and being stopped. Traefik takes up to 2 s to
/// apply a change, and 3 s was the least that dropped no request.
pub(super) const SHUTDOWN_DELAY: Seconds = Seconds(5);

/// Outlasts Traefik's 2 s, so a new replica takes traffic before an old one is stopped.
const MIN_HEALTHY_TIME: Seconds = Seconds(3);

/// The longest that a rolling update waits for each replica's first liveness check, in seconds.
const MAX_MIN_HEALTHY_TIME: u32 = 65;

/// Time to pull a large image and start it.
const HEALTHY_DEADLINE: u32 = 180;

/// Seconds after the healthy deadline in which a rescheduled replica can still save the deployment.
const RESCHEDULE_ALLOWANCE: u32 = 120;

/// Longer than the most retries that a file may ask for can take, so the count never resets.
const RETRY_WINDOW: Seconds = Seconds(24 * 60 * 60);

pub(super) fn restart(kind: &Kind) -> Restart {
    let (attempts, interval, mode) = match kind {
        Kind::Webservice | Kind::Worker | Kind::ServiceGroup | Kind::Resource(_) => {
            (3, Seconds(300), "fail")
        }
        // A daemon has no other node to go to, so it keeps restarting. The agent detects a crash
        // loop at the first restart of the second interval, which must come well within 45 s.
        Kind::Daemon => (3, Seconds(30), "delay"),
        Kind::Task(retry) | Kind::CronTask(_, retry) => {
            (if retry.in_place { retry.attempts } else { 0 }, RETRY_WINDOW, "fail")
        }
    };
    Restart { attempts, interval, delay: Seconds(2), mode }
}

pub(super) fn reschedule(kind: &Kind) -> Option<Reschedule> {
    let forever = Reschedule {
        unlimited: true,
        attempts: 0,
        interval: Seconds(0),
        // The least that Nomad allows.
        delay: Seconds(5),
        delay_function: "exponential",
        max_delay: Seconds(300),
    };
    match *kind {
        Kind::Webservice | Kind::Worker | Kind::ServiceGroup | Kind::Resource(_) => Some(forever),
        Kind::Daemon => None,
        Kind::Task(Retry { attempts, in_place })
        | Kind::CronTask(_, Retry { attempts, in_place }) => {
            let attempts = if in_place { 0 } else { attempts };
            Some(Reschedule { unlimited: false, attempts, interval: RETRY_WINDOW, ..forever })
        }
    }
}

pub(super) fn update(component: &Component) -> Option<Update> {
    if component.kind.is_batch() {
        return None;
    }
    let replicas = component.scale.replicas;
    let (canary, max_parallel) = match component.update {
        UpdateStrategy::OneAtATime => (1, 1),
        UpdateStrategy::Rolling { surge, unavailable } => {
            (surge.rounded_up(replicas).min(replicas), unavailable.rounded_down(replicas).max(1))
        }
        // A daemon's replicas are its cluster's nodes, and this is more than any cluster has.
        UpdateStrategy::Recreate if component.kind == Kind::Daemon => (0, 100_000),
        UpdateStrategy::Recreate => (0, component.scale.ceiling().max(1)),
    };
    let canary = if allows_canaries(component) { canary } else { 0 };
    let deadline = healthy_deadline(component);
    // Nomad refuses a job whose kill timeout is longer than its progress deadline, so a grace period
    // that the file sets is added to the deadline. The default one always fits.
    let stopping = component.tasks.iter().filter_map(|it| it.stop.grace_seconds).max().unwrap_or(0);
    Some(Update {
        max_parallel,
        canary,
        auto_promote: canary > 0,
        // The agent reverts jobs and routes together.
        auto_revert: false,
        health_check: "checks",
        min_healthy_time: min_healthy_time(component),
        healthy_deadline: Seconds(deadline),
        progress_deadline: Seconds(deadline + RESCHEDULE_ALLOWANCE + stopping),
    })
}

pub(super) fn migrate(component: &Component) -> Option<Migrate> {
    let moves = !component.kind.is_batch() && component.kind != Kind::Daemon;
    moves.then(|| Migrate {
        max_parallel: 1,
        health_check: "checks",
        min_healthy_time: MIN_HEALTHY_TIME,
        healthy_deadline: Seconds(healthy_deadline(component)),
    })
}

/// A canary runs beside the old replica, so the two must not need the same volume, port or node.
fn allows_canaries(component: &Component) -> bool {
    component.kind != Kind::Daemon
        && !component.mounts().any(Mount::is_exclusive)
        && component.ports.iter().all(|port| port.node_port.is_none())
        && component.placement.apart.iter().all(|apart| apart.weight.is_some())
}

/// A liveness check counts as passing until it first runs. Waiting for that result makes a wrong
/// probe fail one new replica, instead of all of them.
fn min_healthy_time(component: &Component) -> Seconds {
    let probes = component.tasks.iter().filter_map(|task| task.liveness.as_ref());
    let first_result = probes.map(|it| it.period_seconds + it.timeout_seconds + 1).max();
    Seconds(first_result.unwrap_or(0).clamp(MIN_HEALTHY_TIME.0, MAX_MIN_HEALTHY_TIME))
}

fn healthy_deadline(component: &Component) -> u32 {
    let allowance = |task: &Task| {
        let first_pass = task.probes().map(|probe| {
            probe.initial_delay_seconds + probe.period_seconds * probe.success_threshold
        });
        task.startup_seconds + first_pass.max().unwrap_or(0)
    };
    let proxy_checks =
        component.ingresses.iter().filter_map(|it| Some(it.probe()?.1.period_seconds));
    HEALTHY_DEADLINE + component.tasks.iter().map(allowance).chain(proxy_checks).max().unwrap_or(0)
}
