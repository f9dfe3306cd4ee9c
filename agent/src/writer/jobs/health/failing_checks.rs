//! Remembers why a deployment's checks were failing.
//!
//! When a deployment fails, Nomad stops its canaries, and their checks leave Consul. The failure
//! would then be reported with no cause. This is kept in memory only, as it decides nothing.

use std::collections::BTreeMap;

use nomadpaas_shared::names::AppId;
use parking_lot::Mutex;

use super::{current, failing_check, is_ready};
use crate::writer::jobs::{Observed, ObservedJob, cause};

/// A job's ID, creation index and version.
type JobVersion = (String, u64, u64);

#[derive(Default)]
pub struct FailingChecks(Mutex<BTreeMap<AppId, BTreeMap<JobVersion, String>>>);

impl FailingChecks {
    /// Notes the checks that fail in `seen`, and sets each job's `last_failing_check`.
    pub fn update(&self, app: &AppId, seen: &mut Observed) {
        let mut apps = self.0.lock();
        let mut before = apps.remove(app).unwrap_or_default();
        for (id, seen) in seen {
            let Some(job) = &seen.job else { continue };
            let version = (id.clone(), job.stub.create_index, job.version);
            seen.last_failing_check = latest(seen, before.remove(&version));
            if let Some(cause) = &seen.last_failing_check {
                apps.entry(app.clone()).or_default().insert(version, cause.clone());
            }
        }
    }
}

fn latest(seen: &ObservedJob, earlier: Option<String>) -> Option<String> {
    let job = seen.job.as_ref()?;
    seen.deployment.as_ref().filter(|it| it.status != "successful")?;
    // The check of a replica that is starting or stopping has no output, and explains nothing.
    let running = current(job, seen).filter(|it| it.is_wanted() && it.client_status == "running");
    let failing = running.filter_map(|it| Some((it.create_index, failing_check(it, seen)?)));
    let newest = failing.filter(|(_, check)| !check.output.is_empty()).max_by_key(|it| it.0);
    let has_recovered = current(job, seen).any(|it| is_ready(it, seen));
    newest.map(|(_, check)| cause::of_check(check)).or(earlier.filter(|_| !has_recovered))
}
