//! Works out the condition of a registered job, in words that its author can act on.

mod crash_loop;
mod failing_checks;

use std::cmp::Reverse;

pub(super) use crash_loop::set_grace_periods;
pub use failing_checks::FailingChecks;
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::translate::JobKind;

use super::cause;
use super::observe::ObservedJob;
use crate::clients::consul::{Check, ServiceEntry};
use crate::clients::nomad::{Allocation, LiveJob};

pub fn of(kind: JobKind, job: &LiveJob, seen: &ObservedJob) -> Condition {
    match kind {
        JobKind::Service => long_running(job, seen, job.count() as usize),
        JobKind::System => {
            let nodes =
                seen.allocations.iter().filter(|it| it.is_wanted() && it.client_status != "lost");
            long_running(job, seen, (nodes.count() + usize::from(seen.unplaced.is_some())).max(1))
        }
        JobKind::Batch => task(job, seen),
        JobKind::Periodic => cron(job, seen),
    }
}

/// Whether the job's newest version will not become healthy.
pub fn has_failed(seen: &ObservedJob) -> bool {
    match &seen.job {
        Some(job) if job.r#type == "batch" => {
            job.periodic.is_none() && task(job, seen).phase == Phase::Failed
        }
        job => seen.is_past_deadline() || job.as_ref().is_some_and(|job| is_looping(job, seen)),
    }
}

impl ObservedJob {
    /// If the job has failed, the allocations that may show why. The newest that has a cause is
    /// first.
    pub fn failing_allocations(&self) -> Vec<&Allocation> {
        let Some(job) = self.job.as_ref().filter(|_| has_failed(self)) else { return Vec::new() };
        let mut unready: Vec<_> = current(job, self)
            .filter(|it| it.healthy_since().is_none() || !is_ready(it, self))
            .collect();
        unready.sort_by_key(|it| (cause::failed_task(it).is_some(), it.create_index));
        unready.reverse();
        unready
    }

    /// Whether Nomad has stopped placing the replicas that the job lacks, and another try could do
    /// no harm. It could while an older version runs, since each deployment may replace more of it.
    pub fn is_stalled(&self) -> bool {
        let Some(job) = self.job.as_ref().filter(|job| job.r#type == "service") else {
            return false;
        };
        let mut tasks =
            current(job, self).filter(|it| it.is_wanted()).flat_map(|it| it.task_states.values());
        let is_short = self.unplaced.is_some() || tasks.any(|task| task.failed);
        let has_older =
            self.allocations.iter().any(|it| it.is_active() && it.job_version != job.version);
        self.is_past_deadline() && is_short && !has_older && !job.stub.stop
    }

    fn is_past_deadline(&self) -> bool {
        self.deployment.as_ref().is_some_and(|it| it.status == "failed")
    }
}

/// Whether a version that is being deployed keeps failing, and no replica has shown that it can
/// run.
fn is_looping(job: &LiveJob, seen: &ObservedJob) -> bool {
    let deployment = seen.deployment.as_ref();
    let is_deploying = deployment.map_or(!job.stable, |it| it.status == "running");
    let has_passed = |it: &Allocation| deployment.is_none() || it.healthy_since().is_some();
    is_deploying
        && !current(job, seen).any(|it| is_ready(it, seen) && has_passed(it))
        && crash_loop::keeps_failing(job, seen)
}

fn long_running(job: &LiveJob, seen: &ObservedJob, wanted: usize) -> Condition {
    let ready = current(job, seen).filter(|it| is_ready(it, seen)).count().min(wanted);
    let summary = format!("{ready} of {wanted} ready");
    let deployment = seen.deployment.as_ref();
    let (phase, summary) = match deployment.map(|it| (&*it.status, &it.status_description)) {
        Some(("successful" | "failed" | "cancelled", _)) | None if ready == wanted => {
            return Condition::new(Phase::Healthy, summary);
        }
        Some(("failed", verdict)) => (Phase::Failed, format!("{verdict}, with {summary}")),
        _ if is_looping(job, seen) => {
            // A worker with no probe looks ready for the moment that it runs.
            let summary = format!("it keeps failing, with 0 of {wanted} ready");
            let cause = seen.failing_allocations().first().and_then(|it| cause::of_allocation(it));
            let cause = cause.or_else(|| main_cause(job, seen));
            return Condition::new(Phase::Failed, explain(summary, cause));
        }
        Some(("successful", _)) => (Phase::Degraded, summary),
        Some(("cancelled", _)) | None if job.stable => (Phase::Degraded, summary),
        _ => (Phase::Progressing, progress(job, seen, ready, wanted)),
    };
    Condition::new(phase, explain(summary, main_cause(job, seen).filter(|_| ready < wanted)))
}

/// How far a deployment has got. A bare "0 of 2 ready" would read as an outage while the old
/// instances serve, and "1 of 1 ready" as success between two crashes.
fn progress(job: &LiveJob, seen: &ObservedJob, ready: usize, wanted: usize) -> String {
    let is_old = |it: &&Allocation| it.job_version != job.version && is_ready(it, seen);
    let summary = match seen.allocations.iter().filter(is_old).count() {
        0 => format!("{ready} of {wanted} ready"),
        old => format!("{ready} of {wanted} updated, with {old} old still running"),
    };
    let mut unproven = current(job, seen).filter(|it| it.healthy_since().is_none());
    match unproven.find_map(cause::of_allocation).filter(|_| ready == wanted) {
        Some(cause) => format!("{summary}, but earlier {cause}"),
        None => summary,
    }
}

fn task(job: &LiveJob, seen: &ObservedJob) -> Condition {
    let with_status =
        |status| current(job, seen).filter(move |it| it.client_status == status && it.is_wanted());
    let (finished, wanted) = (with_status("complete").count(), job.count() as usize);
    let summary = format!("{finished} of {wanted} finished");
    if finished >= wanted {
        return Condition::new(Phase::Healthy, summary);
    }
    // A job is not dead while Nomad has a retry in store.
    let has_given_up = job.stub.is_dead() && with_status("failed").next().is_some();
    // Retries are for a run that fails. They do not help a container that never gets to run.
    let is_hopeless = finished == 0
        && with_status("running").next().is_none()
        && crash_loop::cannot_start(job, seen);
    let phase = if has_given_up || is_hopeless { Phase::Failed } else { Phase::Progressing };
    Condition::new(phase, explain(summary, main_cause(job, seen)))
}

/// Runs of an earlier spec say nothing about this one.
fn cron(job: &LiveJob, seen: &ObservedJob) -> Condition {
    let mut runs = seen.runs.iter().filter(|run| run.job.create_index > job.stub.job_modify_index);
    if let Some(unplaced) = runs.clone().next_back().and_then(|run| run.unplaced.as_ref()) {
        let message = format!("a run is due, and {}", cause::of_placement(unplaced));
        return Condition::new(Phase::Degraded, message);
    }
    // A failure stands until a later run has ended well, retries and all.
    let finished = runs.clone().rfind(|run| run.job.is_dead());
    let allocations = runs.next_back().into_iter().chain(finished).flat_map(|run| &run.allocations);
    match allocations.filter(|it| it.is_wanted()).find(|it| it.client_status == "failed") {
        Some(failed) => Condition::new(
            Phase::Degraded,
            explain("the last run failed".into(), cause::of_allocation(failed)),
        ),
        None => Condition::new(Phase::Healthy, "scheduled"),
    }
}

fn current<'a>(job: &'a LiveJob, seen: &'a ObservedJob) -> impl Iterator<Item = &'a Allocation> {
    seen.allocations.iter().filter(|allocation| allocation.job_version == job.version)
}

/// A task that is dead and did not fail is an init task, and does not make the allocation unready.
fn is_ready(allocation: &Allocation, seen: &ObservedJob) -> bool {
    allocation.is_wanted()
        && allocation.client_status == "running"
        && allocation.task_states.values().all(|task| task.state != "pending" && !task.failed)
        && (seen.instances.is_none() || instances(allocation, seen).next().is_some())
        && failing_check(allocation, seen).is_none()
}

/// Nomad puts the allocation's ID in the ID of each service that it registers.
fn instances<'a>(
    allocation: &Allocation,
    seen: &'a ObservedJob,
) -> impl Iterator<Item = &'a ServiceEntry> {
    seen.instances.iter().flatten().filter(|instance| instance.service.id.contains(&allocation.id))
}

/// A warning, which a command gives with exit code 1, keeps a deployment from finding it healthy.
fn failing_check<'a>(allocation: &Allocation, seen: &'a ObservedJob) -> Option<&'a Check> {
    let is_on_trial = seen.deployment.as_ref().is_some_and(|it| it.status != "successful")
        && allocation.healthy_since().is_none();
    let checks = || instances(allocation, seen).flat_map(|it| &it.checks);
    let warns = |it: &&Check| is_on_trial && !it.status.is_passing() && !it.service_id.is_empty();
    checks().find(|check| check.status.is_critical()).or_else(|| checks().find(warns))
}

/// The most useful reason why the job is not ready. A crash explains a failing check, and a
/// replacement that has only just started is explained by the allocation before it.
fn main_cause(job: &LiveJob, seen: &ObservedJob) -> Option<String> {
    let mut unready: Vec<_> = current(job, seen).filter(|it| !is_ready(it, seen)).collect();
    unready.sort_by_key(|allocation| Reverse(allocation.create_index));
    let check = || unready.iter().find_map(|it| failing_check(it, seen)).map(cause::of_check);
    (seen.unplaced.as_ref().map(cause::of_placement))
        .or_else(|| unready.iter().find_map(|it| cause::of_allocation(it)))
        .or_else(|| seen.last_failing_check.clone().filter(|_| seen.is_past_deadline()))
        .or_else(check)
}

fn explain(summary: String, cause: Option<String>) -> String {
    match cause {
        Some(cause) => format!("{summary}: {cause}"),
        None => summary,
    }
}

#[cfg(test)]
mod tests;
