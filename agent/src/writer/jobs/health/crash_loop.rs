//! Tells a version of a job that will not start from one that needs more time.
//!
//! Nomad fails a deployment only at its deadline, which is minutes away so that a slow pull or a
//! slow start can finish. Neither of those records a failure, so repeated failures are a verdict
//! that need not wait. The times are those of Nomad's task events, so every writer agrees.

use std::collections::BTreeMap;

use super::current;
use crate::clients::nomad::{Allocation, LiveJob, TaskState};
use crate::writer::jobs::{Observed, ObservedJob};

/// A container may fail once or twice while something that it needs comes up.
const FAILURES: usize = 3;

/// In nanoseconds, how long the failures must have gone on. Nomad waits 5 s and then 10 s between
/// allocations, so a container that exits at once gets about 35 s.
const PERSISTENCE: i64 = 20_000_000_000;

/// One container of one replica, through all the allocations that replaced each other.
#[derive(Default)]
struct Attempts {
    /// When each failed.
    failures: Vec<i64>,
    /// Whether the latest attempt got as far as running.
    has_started: bool,
}

/// Whether a container of some replica keeps failing, whatever the reason.
pub fn keeps_failing(job: &LiveJob, seen: &ObservedJob) -> bool {
    repeated(job, seen).any(|(last, has_started)| !has_started || last > seen.grace_until)
}

/// Whether a container of some replica keeps failing before it runs, as with a missing image.
pub fn cannot_start(job: &LiveJob, seen: &ObservedJob) -> bool {
    repeated(job, seen).any(|(_, has_started)| !has_started)
}

/// For each container that has failed often and for long: when it last did, and whether it ran.
fn repeated<'a>(job: &'a LiveJob, seen: &'a ObservedJob) -> impl Iterator<Item = (i64, bool)> {
    let mut allocations: Vec<_> = current(job, seen).collect();
    allocations.sort_by_key(|it| it.create_index);
    let mut containers = BTreeMap::<_, Attempts>::new();
    // A replica is named after its first allocation. This maps each replacement to that name.
    let mut replicas = BTreeMap::new();
    for allocation in allocations {
        let id = allocation.id.as_str();
        let replica = replicas.get(id).copied().unwrap_or(id);
        replicas.insert(allocation.next.as_str(), replica);
        for (name, task) in &allocation.task_states {
            // An allocation that was updated in place still has the events of earlier versions.
            let failures: Vec<_> = failures(task).filter(|at| *at >= job.submit_time).collect();
            if !failures.is_empty() {
                let attempts = containers.entry((replica, name)).or_default();
                attempts.failures.extend(failures);
                attempts.has_started = task.events.iter().any(|it| it.r#type == "Started");
            }
        }
    }
    containers.into_values().filter_map(|Attempts { failures, has_started }| {
        let (first, last) = (*failures.first()?, *failures.last()?);
        let is_lasting = last.saturating_sub(first) >= PERSISTENCE;
        (failures.len() >= FAILURES && is_lasting).then_some((last, has_started))
    })
}

/// A restart that a person or a new secret asked for has no reason, and is no failure.
fn failures(task: &TaskState) -> impl Iterator<Item = i64> {
    let events = task.events.iter().filter(|event| {
        event.fails_task
            || event.r#type == "Restarting" && !event.detail("restart_reason").is_empty()
    });
    events.map(|event| event.time)
}

/// Sets each job's grace period. Its crashes do not count while another of the app's components is
/// still starting, since that may be its database or its migration.
pub fn set_grace_periods(app: &mut Observed) {
    let up: Vec<_> = app.iter().map(|(id, seen)| (id.clone(), up_since(seen))).collect();
    for (id, seen) in app {
        let others = up.iter().filter(|(other, _)| other != id);
        seen.grace_until = others.filter_map(|(_, since)| *since).max().unwrap_or(0);
    }
}

/// When the component came up: `i64::MAX` while it is starting, and `None` if nothing can be
/// waiting for it. Two components that both fail give each other no grace period.
fn up_since(seen: &ObservedJob) -> Option<i64> {
    let job = seen.job.as_ref().filter(|job| job.periodic.is_none() && !job.stub.stop)?;
    let tasks = || current(job, seen).flat_map(|it| it.task_states.values());
    let (since, is_under_way) = if job.r#type == "batch" {
        let last_event = tasks().flat_map(|task| &task.events).map(|event| event.time).max();
        (last_event.filter(|_| job.stub.is_dead()), !job.stub.is_dead())
    } else {
        let running = seen.allocations.iter().filter(|it| it.is_wanted() && it.is_active());
        let is_deploying = seen.deployment.as_ref().is_some_and(|it| it.status == "running");
        (running.filter_map(Allocation::healthy_since).min(), is_deploying)
    };
    let has_failures = tasks().any(|task| failures(task).next().is_some());
    since.or((is_under_way && !has_failures).then_some(i64::MAX))
}

#[cfg(test)]
mod tests {
    use nomadpaas_shared::model::status::Phase;
    use nomadpaas_shared::translate::JobKind;
    use serde_json::{Value, json};

    use super::*;
    use crate::writer::jobs::health;

    const SECOND: i64 = 1_000_000_000;

    /// Its container fails at each of these seconds, after an event of the type `how`.
    fn failing(id: &str, next: &str, how: &str, seconds: &[i64]) -> Value {
        let events = seconds.iter().flat_map(|second| {
            let details = json!({"restart_reason": "Restart within policy"});
            [
                json!({"Type": how}),
                json!({"Type": "Restarting", "Time": second * SECOND, "Details": details}),
            ]
        });
        json!({
            "ID": id, "NextAllocation": next, "CreateIndex": seconds.first().unwrap_or(&0),
            "DesiredStatus": "run", "ClientStatus": "pending",
            "TaskStates": {"web": {"State": "pending", "Events": events.collect::<Vec<_>>()}},
        })
    }

    fn crashing(seconds: &[i64]) -> Value {
        failing("a", "", "Started", seconds)
    }

    fn healthy(since: &str) -> Value {
        let status = json!({"Healthy": true, "Timestamp": since});
        json!({"ID": "h", "DesiredStatus": "run", "ClientStatus": "running", "DeploymentStatus": status})
    }

    fn deploying(allocations: &[Value]) -> ObservedJob {
        let job = json!({"Type": "service", "SubmitTime": SECOND, "TaskGroups": [{"Count": 2}]});
        ObservedJob {
            job: serde_json::from_value(job).ok(),
            deployment: serde_json::from_value(json!({"Status": "running"})).ok(),
            allocations: serde_json::from_value(json!(allocations)).unwrap(),
            ..ObservedJob::default()
        }
    }

    fn has_failed(seen: &ObservedJob) -> bool {
        let job = seen.job.as_ref().unwrap();
        let kind = if job.r#type == "batch" { JobKind::Batch } else { JobKind::Service };
        assert_eq!(health::of(kind, job, seen).phase == Phase::Failed, health::has_failed(seen));
        health::has_failed(seen)
    }

    #[test]
    fn a_replica_that_fails_often_and_for_long_has_failed() {
        assert!(has_failed(&deploying(&[crashing(&[10, 22, 34])])));
        let replaced = [failing("a", "b", "Started", &[3, 6]), failing("b", "", "Started", &[34])];
        assert!(has_failed(&deploying(&replaced)));
    }

    #[test]
    fn a_slow_start_two_crashes_or_a_short_burst_get_their_time() {
        for seconds in [&[][..], &[10, 100], &[1, 3, 6, 8, 15]] {
            assert!(!has_failed(&deploying(&[crashing(seconds)])), "{seconds:?}");
        }
        let twice_each = ["a", "b"].map(|id| failing(id, "", "Started", &[10, 40]));
        assert!(!has_failed(&deploying(&twice_each)));
    }

    #[test]
    fn crashes_from_before_an_update_in_place_do_not_count() {
        assert!(!has_failed(&deploying(&[crashing(&[0, 0, 30])])));
    }

    #[test]
    fn one_healthy_replica_shows_that_the_version_can_run() {
        let allocations = [crashing(&[10, 22, 34]), healthy("1970-01-01T00:00:50Z")];
        assert!(!has_failed(&deploying(&allocations)));
    }

    #[test]
    fn only_a_crash_after_the_other_components_are_up_is_a_verdict() {
        let beside = |web: Value, database: Value| {
            let jobs = [("web", web), ("db", database)];
            let mut app = jobs.map(|(id, it)| (id.to_owned(), deploying(&[it]))).into();
            set_grace_periods(&mut app);
            has_failed(&app["web"])
        };
        let web = || crashing(&[10, 22, 34]);
        assert!(!beside(web(), crashing(&[])));
        assert!(!beside(web(), healthy("1970-01-01T00:00:40Z")));
        assert!(beside(web(), healthy("1970-01-01T00:00:30Z")));
        assert!(beside(web(), web()));
        assert!(beside(failing("a", "", "Driver Failure", &[10, 22, 34]), crashing(&[])));
    }

    #[test]
    fn a_task_keeps_its_retries_unless_it_cannot_start() {
        for (how, is_failed) in [("Started", false), ("Driver Failure", true)] {
            let mut seen = deploying(&[failing("a", "", how, &[10, 22, 34])]);
            seen.deployment = None;
            seen.job.as_mut().unwrap().r#type = "batch".into();
            assert_eq!(has_failed(&seen), is_failed);
        }
    }
}
