//! Which revision each version of an app's jobs belongs to.
//!
//! A job cannot say so itself. Nomad replaces its allocations when its meta changes, so a revision
//! number there would restart the components that a deploy did not change.

use std::collections::BTreeMap;

use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::Blob;
use nomadpaas_shared::names::AppId;
use serde::{Deserialize, Serialize};

use super::Records;
use crate::model::error::{ApiError, Result};
use crate::store::Store;

/// How many versions of each job are remembered. Nomad itself keeps six.
const KEPT: usize = 10;

/// The revisions of one app's job versions. Revision 0 stands for none, as in an override.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct JobHistory {
    /// The revision of the last pass, which registered any version that is not listed yet.
    applying: u32,
    /// The revisions, by job ID and then by the index at which a version was registered.
    jobs: BTreeMap<String, BTreeMap<u64, u32>>,
}

impl Stored for JobHistory {}

/// The version of a job that a reconcile pass found in Nomad.
pub struct JobVersion {
    pub id: String,
    pub index: u64,
    /// Whether it is a one-off task, which keeps the revision that started it.
    pub is_task: bool,
}

impl JobHistory {
    /// Returns the history and its index. An unreadable one starts over, as it is only for display.
    pub async fn read(store: &Store, app: &AppId) -> Result<(Self, u64), ApiError> {
        let pair = store.consul.get(&path(store, app)).await?;
        let history = pair.as_ref().and_then(|it| Self::decode(&it.value.0).ok());
        Ok((history.unwrap_or_default(), pair.map_or(0, |it| it.modify_index)))
    }

    /// Records a pass that found `jobs` and applied `revision`. Writes only if that is a change.
    pub async fn record(
        records: &Records<'_>,
        app: &AppId,
        jobs: &[JobVersion],
        revision: u32,
        is_healthy: bool,
    ) -> Result<()> {
        let (old, index) = Self::read(records.store, app).await?;
        let new = old.after(jobs, revision, is_healthy);
        if new != old {
            records.swap(&path(records.store, app), index, Some(Blob(new.encode()))).await?;
        }
        Ok(())
    }

    pub async fn delete(records: &Records<'_>, app: &AppId) -> Result<()> {
        records.delete_key(&path(records.store, app)).await
    }

    /// The revision of the last version at or before `index`. That also finds a periodic run's
    /// parent.
    pub fn revision(&self, job: &str, index: u64) -> Option<u32> {
        let (_, revision) = self.jobs.get(job)?.range(..=index).next_back()?;
        (*revision > 0).then_some(*revision)
    }

    /// The history after a pass. Once a revision is healthy, the jobs it left unchanged belong to
    /// it too.
    fn after(&self, jobs: &[JobVersion], revision: u32, is_healthy: bool) -> Self {
        let jobs = jobs.iter().map(|JobVersion { id, index, is_task }| {
            let mut versions = self.jobs.get(id).cloned().unwrap_or_default();
            let known = versions.entry(*index).or_insert(self.applying);
            if is_healthy && !is_task {
                *known = revision;
            }
            (id.clone(), versions.into_iter().rev().take(KEPT).collect())
        });
        Self { applying: revision, jobs: jobs.collect() }
    }
}

fn path(store: &Store, app: &AppId) -> String {
    super::key(store, format_args!("job-history/{app}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_belongs_to_the_revision_that_registered_it_or_was_last_healthy_on_it() {
        let job = |id: &str, index| JobVersion { id: id.into(), index, is_task: id == "migrate" };
        let jobs = |web| [job("web", web), job("db", 11), job("migrate", 12)];
        let mut history = JobHistory::default().after(&[], 1, false);
        for (web, revision, is_healthy) in
            [(10, 1, true), (10, 2, false), (20, 2, true), (20, 3, false), (30, 3, false)]
        {
            history = history.after(&jobs(web), revision, is_healthy);
        }
        let asked = [("web", 10), ("web", 20), ("web", 30), ("db", 11), ("migrate", 12)];
        assert_eq!(asked.map(|(id, at)| history.revision(id, at)), [1, 2, 3, 2, 1].map(Some));
        assert_eq!(history.after(&jobs(30), 3, false), history);
    }
}
