//! Decides which versions of its secrets a job reads, and which copies are still needed.

use std::collections::BTreeSet;

use nomadpaas_shared::model::Hash;
use nomadpaas_shared::model::app::Component;
use nomadpaas_shared::names::SecretPath;
use nomadpaas_shared::translate::{SecretStore, SecretVersions};
use serde::{Deserialize, Serialize};

use crate::clients::nomad::Allocation;
use crate::writer::jobs::observe::ObservedJob;
use crate::writer::jobs::record::JobRecord;
use crate::writer::secrets::versions::{self, Reads, SecretCopy};

/// The record of one job's secrets, from which any writer can finish or revert a change of them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Rotation {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub good: Option<Good>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejected: Option<Rejected>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watched: Option<Watched>,
    /// A copy is listed here before it is written, and until it has been deleted.
    pub copies: BTreeSet<SecretCopy>,
}

/// The last versions that the job was healthy with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Good {
    pub versions: SecretVersions,
    spec: Spec,
}

/// Versions that new replicas failed with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rejected {
    pub versions: SecretVersions,
    /// The [`Spec::tasks`] that they are not tried with again.
    tasks: Hash,
    pub reason: String,
}

/// What the replicas of a job from release 0.1.0 read. Such a job names no versions: it watches
/// each secret's own path, and Nomad restarts all its replicas at once when a value there changes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Watched {
    pub reads: Reads,
    /// The versions of the values at those paths. Empty if they are not known.
    pub versions: SecretVersions,
}

/// The parts of a component that matter to a rotation.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    /// Which keys it reads, and from which store. A copy serves only a job that reads the same.
    reads: Hash,
    /// What its replicas run. A new image or a restart changes this, and a scale or a route does not.
    tasks: Hash,
}

impl Spec {
    pub fn of(component: &Component, store: SecretStore) -> Self {
        Self {
            reads: Hash::of(&(store, versions::reads(component))),
            tasks: Hash::of(&(&component.tasks, &component.metadata)),
        }
    }
}

/// How the job is doing with the versions that it has.
#[derive(Debug, PartialEq)]
pub enum Trial {
    Passed,
    Failed(String),
    Undecided,
}

pub struct Observation<'a> {
    pub spec: Spec,
    /// The versions that the job has. `None` if it was not made from the component as it is now.
    pub running: Option<&'a SecretVersions>,
    pub trial: Trial,
    /// `None` if a secret or a key is missing, or cannot be read.
    pub newest: Option<&'a SecretVersions>,
    /// The component is that of an earlier revision.
    pub is_revert: bool,
    /// A failure would take the whole app back to an earlier revision.
    pub has_fallback: bool,
}

impl Rotation {
    /// Takes in how the job is doing, and returns the versions that it should have. `None` if it
    /// has to wait for a secret.
    pub fn choose(&mut self, observation: &Observation) -> Option<SecretVersions> {
        if let Some(running) = observation.running {
            self.record_trial(running, observation);
        }
        self.rejected.take_if(|it| observation.newest.is_some_and(|newest| *newest != it.versions));

        let good = self.good.as_ref().filter(|good| good.spec.reads == observation.spec.reads);
        let good = good.map(|good| &good.versions);
        let wanted =
            observation.newest.or(observation.running).or(good.filter(|_| observation.is_revert))?;
        let is_rejected = self.rejection(observation.spec).is_some_and(|it| it.versions == *wanted);
        Some(good.filter(|_| is_rejected).unwrap_or(wanted).clone())
    }

    fn record_trial(&mut self, running: &SecretVersions, observation: &Observation) {
        let spec = observation.spec;
        match (&observation.trial, &self.good) {
            (Trial::Passed, _) => {
                self.good = (!running.is_empty()).then(|| Good { versions: running.clone(), spec });
                self.rejected.take_if(|it| it.versions == *running);
            }
            (Trial::Failed(reason), Some(good)) if good.versions != *running => {
                // A new revision that came with the new values is left to fail. The app then goes
                // back to the revision before it, which must get the values that it had.
                let tasks = if observation.has_fallback { good.spec.tasks } else { spec.tasks };
                let reason = reason.clone();
                self.rejected = Some(Rejected { versions: running.clone(), tasks, reason });
            }
            (Trial::Failed(_) | Trial::Undecided, _) => {}
        }
    }

    /// The rejected versions, if they were rejected with the tasks that the component has now.
    fn rejection(&self, spec: Spec) -> Option<&Rejected> {
        self.rejected.as_ref().filter(|rejected| rejected.tasks == spec.tasks)
    }

    /// The secrets whose newest values were rejected for the component, and why.
    pub fn reverted(&self, spec: Spec) -> Option<(Vec<&SecretPath>, &str)> {
        let good = self.good.as_ref().filter(|good| good.spec.reads == spec.reads)?;
        let rejected = self.rejection(spec)?;
        let new =
            rejected.versions.iter().filter(|(path, it)| good.versions.get(*path) != Some(it));
        Some((new.map(|(path, _)| path).collect(), &rejected.reason))
    }

    /// The copies that no replica can read any more, and that no revert needs. `chosen` is what the
    /// job is about to get. With no `record`, the job is gone or has finished.
    pub fn unneeded(
        &self,
        record: Option<&JobRecord>,
        seen: Option<&ObservedJob>,
        chosen: Option<&SecretVersions>,
    ) -> Vec<SecretCopy> {
        if record.is_some_and(|record| !seen.is_some_and(|seen| is_settled(record, seen))) {
            return Vec::new();
        }
        let needed = [
            record.map(|record| &record.secrets),
            record.and(self.good.as_ref()).map(|good| &good.versions),
            record.and(self.watched.as_ref()).map(|watched| &watched.versions),
            chosen,
        ];
        let is_needed = |copy: &SecretCopy| {
            needed.iter().flatten().any(|it| it.get(&copy.path) == Some(&copy.version))
        };
        self.copies.iter().filter(|copy| !is_needed(copy)).cloned().collect()
    }
}

/// Whether the job is as it was recorded, and nothing of an earlier version runs or can start again.
pub fn is_settled(record: &JobRecord, seen: &ObservedJob) -> bool {
    let Some(live) = &seen.job else { return false };
    // Until a deployment has succeeded, Nomad replaces a failed replica with one of its own version.
    let may_run = |it: &Allocation| {
        it.is_active() || it.client_status == "unknown" || it.is_wanted() && !live.stable
    };
    let mut runs = seen.runs.iter().map(|run| &run.job);
    record.registered.is_some_and(|registered| registered.matches(live, true))
        && !seen.allocations.iter().any(|it| it.job_version != live.version && may_run(it))
        && !runs.any(|run| run.create_index < live.stub.job_modify_index && !run.is_dead())
}

#[cfg(test)]
mod tests;
