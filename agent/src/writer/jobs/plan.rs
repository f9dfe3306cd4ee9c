//! Decides the next step for each of an app's jobs, and says why.

use std::collections::{BTreeMap, BTreeSet};

use nomadpaas_shared::model::Hash;
use nomadpaas_shared::model::app::{Component, Kind};
use nomadpaas_shared::model::chain::TenantChain;
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::model::tenant::Tenant;
use nomadpaas_shared::names::AppId;
use nomadpaas_shared::translate::{
    self, HostVolume, Job, JobKind, SecretStore, SecretVersions, Target,
};

use super::health;
use super::observe::ObservedJob;
use super::record::{AppRecord, JobRecord, Registered};
use crate::clients::nomad::{Allocation, JobStub, LiveJob};
use crate::model::settings::Policy;

#[derive(Debug)]
pub struct Decision {
    pub job: String,
    pub condition: Condition,
    pub step: Option<Step>,
}

impl Decision {
    pub fn changes_nomad(&self) -> bool {
        !matches!(self.step, None | Some(Step::Conclude | Step::Forget))
    }

    /// For an app on hold: reports a step that would change Nomad, and does not take it.
    pub fn suspend(&mut self) {
        if self.changes_nomad() {
            self.step = None;
            self.condition = Condition::new(
                Phase::Degraded,
                "the Nomad job differs from what was deployed, and stays so until the hold ends",
            );
        }
    }
}

#[derive(Debug)]
pub enum Step {
    Register(Box<Registration>),
    /// Record the condition as how the task ended.
    Conclude,
    /// Stop the job, if it is still at this index.
    Stop(u64),
    StopRuns(Vec<String>),
    /// Erase these jobs, in this order.
    Purge(Vec<String>),
    /// Drop the job from the record, since nothing of ours is left in Nomad under its ID.
    Forget,
}

#[derive(Debug)]
pub struct Registration {
    pub job: Job,
    pub volumes: Vec<HostVolume>,
    pub fingerprint: Hash,
    pub secrets: SecretVersions,
    /// The job that it replaces, and that one's version.
    pub over: Option<(Registered, u64)>,
    /// It was registered as wanted before, and someone else has changed it since.
    pub is_repair: bool,
}

/// All that a plan follows from: the app's desired components, its record and its observed jobs.
pub struct Planner<'a> {
    pub policy: &'a Policy,
    /// Whether workloads log in to Consul.
    pub identity: bool,
    pub secrets: SecretStore,
    /// By job ID, the versions of secrets to read. A job that is not here keeps those that it has.
    pub versions: &'a BTreeMap<String, SecretVersions>,
    pub app: &'a AppId,
    /// `None` for an app that is being removed.
    pub tenant: Option<&'a Tenant>,
    pub components: &'a [Component],
    /// The components are those of an earlier revision, whose tasks have had their run.
    pub is_revert: bool,
    pub record: &'a AppRecord,
    pub seen: &'a BTreeMap<String, ObservedJob>,
}

impl Planner<'_> {
    pub fn plan(&self) -> Vec<Decision> {
        let mut decisions = self.eventual();
        let unready: BTreeMap<_, _> = (self.components.iter().zip(&decisions))
            .filter(|(_, decision)| decision.condition.phase != Phase::Healthy)
            .map(|(component, decision)| (&component.name, decision.condition.phase))
            .collect();
        for (component, decision) in self.components.iter().zip(&mut decisions) {
            // A repair does not wait for dependencies, since they were met when the job was first
            // registered.
            if decision.step.is_some()
                && self.current_record(component).is_none()
                && let Some((name, phase)) =
                    component.depends_on.iter().find_map(|it| unready.get_key_value(it))
            {
                let message = format!("waiting for {name} to be healthy; it is {phase}");
                (decision.step, decision.condition) =
                    (None, Condition::new(Phase::Pending, message));
            }
        }
        decisions
    }

    /// The plan as if no component waited for another. The components come first, in their order.
    pub fn eventual(&self) -> Vec<Decision> {
        let mut decisions: Vec<_> = self.components.iter().map(|it| self.wanted(it)).collect();
        let known: BTreeSet<_> = self.seen.keys().chain(self.record.jobs.keys()).collect();
        let unwanted = known.into_iter().filter(|id| decisions.iter().all(|it| it.job != **id));
        let removals: Vec<_> = unwanted.filter_map(|id| self.unwanted(id)).collect();
        decisions.extend(removals);
        decisions
    }

    pub fn job(&self, component: &Component) -> Job {
        translate::job(&Target { versions: self.versions(component), ..self.target() }, component)
    }

    fn versions(&self, component: &Component) -> Option<&SecretVersions> {
        let chosen = self.versions.get(self.app.job(&component.name).as_str());
        chosen.or_else(|| self.current_record(component).map(|record| &record.secrets))
    }

    /// Why the component's job will not be registered here.
    pub fn refusal(&self, component: &Component) -> Option<String> {
        let id = self.app.job(&component.name);
        let live = self.seen.get(id.as_str()).and_then(|seen| seen.job.as_ref());
        if live.is_some_and(|live| !self.owns(id.as_str(), &live.stub)) {
            return Some(format!(
                "a Nomad job that NomadPaaS does not manage is already called {id}; remove it, or \
                 rename the component"
            ));
        }
        self.policy.violation(component)
    }

    fn wanted(&self, component: &Component) -> Decision {
        let mut job = self.job(component);
        let id = job.id.to_string();
        let decide =
            |phase, message: &str, step| decision(&id, Condition::new(phase, message), step);
        let nothing = ObservedJob::default();
        let seen = self.seen.get(&id).unwrap_or(&nothing);
        let live = seen.job.as_ref();

        if let Some(refusal) = self.refusal(component) {
            return decide(Phase::Failed, &refusal, None);
        }
        let record = self.current_record(component);
        if let Some(outcome) = record.and_then(|record| record.outcome.clone()) {
            return decision(&id, outcome, None);
        }
        if self.is_revert && job.kind() == JobKind::Batch && record.is_none() {
            // A task that failed is erased, so that a retry runs it anew.
            let erasure = self.unwanted(&id).filter(|_| self.has_failed(&id));
            return erasure.unwrap_or_else(|| decide(Phase::Healthy, "not run again", None));
        }
        // Nomad refuses to change a job's type.
        if live.map_or(job.kind() != JobKind::Periodic, |live| kind(live) != job.kind())
            && let Some(teardown) = self.teardown(&id, seen)
        {
            return teardown;
        }
        let record = record.filter(|record| self.versions(component) == Some(&record.secrets));
        match (record.and_then(|record| record.registered), live) {
            (Some(registered), Some(live)) if registered.matches(live, job.is_autoscaled()) => {
                let condition = health::of(job.kind(), live, seen);
                let has_ended = job.kind() == JobKind::Batch
                    && (condition.phase == Phase::Healthy
                        || condition.phase == Phase::Failed && live.stub.is_dead());
                return decision(&id, condition, has_ended.then_some(Step::Conclude));
            }
            // It may have finished while no writer was watching, and must not run twice.
            // A restored Nomad may have an earlier job in its place.
            (Some(registered), _)
                if job.kind() == JobKind::Batch
                    && registered.is_complete()
                    && live.is_none_or(|it| it.stub.job_modify_index < registered.modify_index) =>
            {
                let message = "the task may have run, but Nomad no longer has its result; to run \
                               it again, change the task and deploy";
                return decide(Phase::Failed, message, None);
            }
            _ => {}
        }

        if let Some(live) = live {
            job.keep_count(live.count());
        }
        let registration = Registration {
            job,
            volumes: translate::volumes(&self.target(), component),
            fingerprint: self.fingerprint(component),
            secrets: self.versions(component).cloned().unwrap_or_default(),
            over: live.map(|live| (live.into(), live.version)),
            is_repair: record.and_then(|it| it.registered).is_some_and(Registered::is_complete),
        };
        let message = if record.is_some() {
            "restoring the job, which was changed in Nomad"
        } else {
            "registering the job"
        };
        decide(Phase::Progressing, message, Some(Step::Register(registration.into())))
    }

    /// Whether the job's phase is `Failed` because Nomad has given up on it. A job that this agent
    /// refused to register has that phase too, and does not count.
    pub fn is_failure(&self, decision: &Decision) -> bool {
        decision.condition.phase == Phase::Failed && self.has_failed(&decision.job)
    }

    fn has_failed(&self, id: &str) -> bool {
        let outcome = self.record.jobs.get(id).and_then(|record| record.outcome.as_ref());
        self.seen.get(id).is_some_and(health::has_failed)
            || outcome.is_some_and(|it| it.phase == Phase::Failed)
    }

    fn unwanted(&self, id: &str) -> Option<Decision> {
        let teardown = self.seen.get(id).and_then(|seen| self.teardown(id, seen));
        let forget = || decision(id, Condition::new(Phase::Healthy, "removed"), Some(Step::Forget));
        teardown.or_else(|| self.record.jobs.contains_key(id).then(forget))
    }

    /// The next step towards having nothing of ours under `id`; `None` once that is so.
    fn teardown(&self, id: &str, seen: &ObservedJob) -> Option<Decision> {
        let job = seen.job.as_ref().map(|job| &job.stub).filter(|job| self.owns(id, job));
        let runs: Vec<_> = seen.runs.iter().filter(|run| self.owns(id, &run.job)).collect();
        if job.is_none() && runs.is_empty() {
            return None;
        }
        let launched = runs.iter().map(|run| &run.job);
        let running: Vec<_> = launched
            .clone()
            .filter(|it| !it.stop && !it.is_dead())
            .map(|it| it.id.clone())
            .collect();
        let own_allocations = job.map_or(&[][..], |_| &seen.allocations);
        let mut allocations =
            own_allocations.iter().chain(runs.iter().flat_map(|run| &run.allocations));

        // The parent stops first, or it could launch a run behind the others' backs.
        let step = match job.filter(|job| !job.stop) {
            Some(job) => Some(Step::Stop(job.job_modify_index)),
            None if !running.is_empty() => Some(Step::StopRuns(running)),
            None if allocations.any(Allocation::is_active) => None,
            None => Some(Step::Purge(launched.chain(job).map(|it| it.id.clone()).collect())),
        };
        Some(decision(id, Condition::new(Phase::Progressing, "stopping the job"), step))
    }

    /// A job is ours if it says so, or if it is the one we registered and someone edited that out.
    fn owns(&self, id: &str, job: &JobStub) -> bool {
        let owner = translate::owner(self.app.env_id().namespace().as_str(), id);
        let registered = self.record.jobs.get(id).and_then(|record| record.registered);
        job.meta.get(translate::OWNER_KEY) == Some(&owner)
            || registered.is_some_and(|it| it.create_index == job.create_index)
    }

    /// The record of the component's job, if that was made from the component as it is now.
    pub fn current_record(&self, component: &Component) -> Option<&JobRecord> {
        let record = self.record.jobs.get(self.app.job(&component.name).as_str());
        record.filter(|record| {
            record.fingerprint == self.fingerprint(component)
                || Some(record.fingerprint) == self.fingerprint_by_older_agent(component)
        })
    }

    /// The fingerprint that an agent of release 0.1.0 recorded, if it ran under an upgraded hub.
    /// Such an agent does not know that the tenant's settings were upgraded, and hashes them as
    /// given.
    fn fingerprint_by_older_agent(&self, component: &Component) -> Option<Hash> {
        let tenant = self.tenant.filter(|it| it.chain.is_upgraded())?;
        let tenant = Tenant { chain: TenantChain::new(tenant.chain.settings), ..tenant.clone() };
        Some(Planner { tenant: Some(&tenant), ..*self }.fingerprint(component))
    }

    /// A hash of all that the job is made from. A task's leaves out the agent's settings, so that
    /// it runs again only when its own spec changes.
    fn fingerprint(&self, component: &Component) -> Hash {
        let target = match component.kind {
            Kind::Task(_) => Target { tenant: self.tenant, ..Target::new(self.app) },
            _ => self.target(),
        };
        translate::fingerprint(&target, component)
    }

    fn target(&self) -> Target<'_> {
        Target {
            app: self.app,
            datacenters: &self.policy.datacenters,
            secrets: self.secrets,
            versions: None,
            identity: self.identity,
            tenant: self.tenant,
            sidecar: &self.policy.sidecar,
        }
    }
}

fn decision(job: &str, condition: Condition, step: Option<Step>) -> Decision {
    Decision { job: job.to_owned(), condition, step }
}

pub fn kind(job: &LiveJob) -> JobKind {
    match &*job.r#type {
        _ if job.periodic.is_some() => JobKind::Periodic,
        "batch" => JobKind::Batch,
        "system" => JobKind::System,
        _ => JobKind::Service,
    }
}

#[cfg(test)]
mod tests;
