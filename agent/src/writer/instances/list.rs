//! Finds the allocations that are an app's own.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use chrono::DateTime;
use nomadpaas_shared::api::instances::{Instance, InstanceId, InstanceState, TaskView};
use nomadpaas_shared::names::{AppId, ClusterName, ComponentName};
use nomadpaas_shared::wire::{Answer, Rejection, Selector};

use super::App;
use crate::clients::nomad::{Allocation, AllocationDetail, JobStub};
use crate::store::cluster::failures::{FailedInstance, LastFailure};
use crate::store::cluster::job_history::JobHistory;
use crate::writer::jobs::cause;

/// Nomad keeps hours of a cron-task's finished runs, and each costs a call.
const FINISHED_RUNS: usize = 5;

/// This many instances fit well within one frame to the hub.
const MAX_LISTED: usize = 2000;

pub struct AppAllocation {
    pub component: ComponentName,
    pub allocation: Allocation,
}

impl App<'_> {
    /// The app's allocations: the active ones first, and then by component and age.
    pub(super) async fn instances(&self, pick: &Selector) -> Answer<Vec<AppAllocation>> {
        self.owner()?;
        let namespace = self.id.env_id().namespace();
        let nomad = self.cx.nomad.within(namespace.as_str());
        let mut found = Vec::new();
        for (component, job) in own_jobs(&self.id, nomad.jobs(&self.id.job_prefix()).await?) {
            if pick.component.as_ref().is_some_and(|it| *it != component) {
                continue;
            }
            let picked = nomad.allocations(&job).await?.into_iter().filter(|it| {
                (it.namespace == namespace.as_str() && it.job == job)
                    && pick.instance.as_ref().is_none_or(|id| it.id.starts_with(id.as_str()))
            });
            found.extend(
                picked.map(|allocation| AppAllocation { component: component.clone(), allocation }),
            );
        }
        found.sort_by_cached_key(|AppAllocation { component, allocation }| {
            (!allocation.is_active(), component.clone(), Reverse(allocation.create_index))
        });
        Ok(found)
    }

    pub(super) async fn running_instance(&self, id: &InstanceId) -> Answer<AppAllocation> {
        let found =
            self.instances(&Selector { component: None, instance: Some(id.clone()) }).await?;
        match <[AppAllocation; 1]>::try_from(found) {
            Ok([one]) if one.allocation.client_status == "running" => Ok(one),
            Ok(_) => Err(Rejection::Conflict(format!("the instance {id} is not running"))),
            Err(_) => Err(Rejection::NotFound(format!(
                "{} has no instance {id}; `nomadpaas instances` lists them",
                self.id
            ))),
        }
    }

    /// The saved instances of the last failed revision. Empty while Consul is unreachable, so that
    /// Nomad's own instances can still be listed and read.
    pub(super) async fn saved_failures(&self, pick: &Selector) -> Vec<FailedInstance> {
        let last = LastFailure::read(self.cx.store, &self.id, self.tenant).await.ok();
        let all = last.and_then(|it| it.failure).into_iter().flat_map(|it| it.instances);
        let picked = all.filter(|FailedInstance { view, .. }| {
            pick.component.as_ref().is_none_or(|it| *it == view.component)
                && pick.instance.as_ref().is_none_or(|id| view.id.starts_with(id.as_str()))
        });
        picked.collect()
    }

    pub(super) async fn views(&self, pick: &Selector) -> Answer<Vec<Instance>> {
        let found = self.instances(pick).await?;
        let (history, kept) =
            tokio::join!(JobHistory::read(self.cx.store, &self.id), self.saved_failures(pick));
        let (history, _) = history.unwrap_or_default();
        let (mut details, mut views) = (BTreeMap::new(), Vec::new());
        for found in found.iter().take(MAX_LISTED) {
            let allocation = &found.allocation;
            // One call does for all the allocations of a version.
            let detail = match details.entry((&allocation.job, allocation.job_version)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let nomad = self.cx.nomad.within(&allocation.namespace);
                    new.insert(nomad.detail(allocation).await.ok())
                }
            };
            let job = self.id.job(&found.component);
            let revision =
                detail.as_ref().and_then(|it| history.revision(job.as_str(), it.job_index()));
            let view = found.view(self.cx.store.cluster(), detail.as_ref());
            views.push(Instance { revision, ..view });
        }
        for FailedInstance { view, .. } in kept {
            match views.iter_mut().find(|it| it.id == view.id) {
                // Nomad calls an instance that the revert has stopped complete.
                Some(live) if live.state == InstanceState::Complete => *live = view,
                Some(live) => live.failure = view.failure,
                None => views.push(view),
            }
        }
        Ok(views)
    }
}

/// The jobs that are marked as the app's, each with its component. A name alone proves nothing.
fn own_jobs(app: &AppId, mut jobs: Vec<JobStub>) -> Vec<(ComponentName, String)> {
    let (namespace, prefix) = (app.env_id().namespace(), app.job_prefix());
    jobs.sort_by_key(|job| Reverse(job.create_index));
    let mut finished = BTreeMap::<ComponentName, usize>::new();
    let own = jobs.into_iter().filter(|job| job.is_managed(namespace.as_str())).filter_map(|job| {
        let component: ComponentName = job.family().strip_prefix(&prefix)?.parse().ok()?;
        if job.is_dead() {
            let count = finished.entry(component.clone()).or_default();
            *count += 1;
            return (*count <= FINISHED_RUNS).then_some((component, job.id));
        }
        Some((component, job.id))
    });
    own.collect()
}

impl AppAllocation {
    pub fn state(&self) -> InstanceState {
        match &*self.allocation.client_status {
            "pending" | "running" if !self.allocation.is_wanted() => InstanceState::Stopping,
            "pending" => InstanceState::Pending,
            "running" => InstanceState::Running,
            "complete" => InstanceState::Complete,
            "failed" => InstanceState::Failed,
            _ => InstanceState::Lost,
        }
    }

    /// The instance as Nomad has it. The caller adds the revision and the failure from the records.
    pub(super) fn view(
        &self,
        cluster: &ClusterName,
        detail: Option<&AllocationDetail>,
    ) -> Instance {
        let allocation = &self.allocation;
        let tasks = allocation.task_states.iter().map(|(name, task)| TaskView {
            name: name.clone(),
            state: task.state.clone(),
            restarts: task.restarts,
            message: task.events.last().map(|it| it.display_message.clone()).unwrap_or_default(),
            cause: cause::of_task(task),
            image: detail.and_then(|it| it.image(name)).map(str::to_owned),
        });
        Instance {
            id: allocation.id.clone(),
            cluster: cluster.clone(),
            component: self.component.clone(),
            node: allocation.node_name.clone(),
            state: self.state(),
            healthy: allocation.deployment_status.as_ref().and_then(|status| status.healthy),
            tasks: tasks.collect(),
            created_at: DateTime::from_timestamp_nanos(allocation.create_time),
            revision: None,
            failure: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use nomadpaas_shared::translate::OWNER_KEY;

    use super::*;
    use crate::model::fixtures::shop;

    fn job(id: &str, owner: &str, index: u64) -> JobStub {
        let parent = id.split_once('/').map(|(parent, _)| parent);
        JobStub {
            id: id.to_owned(),
            parent_id: parent.unwrap_or_default().to_owned(),
            status: parent.map_or("running", |_| "dead").to_owned(),
            create_index: index,
            meta: [(OWNER_KEY.to_owned(), owner.to_owned())].into(),
            ..JobStub::default()
        }
    }

    #[test]
    fn only_jobs_that_bear_the_apps_mark_count_and_only_the_last_runs() {
        let mut jobs = vec![
            job("shop--web", "tenant-acme/shop--web", 0),
            job("shop--copy", "tenant-acme/shop--web", 0),
            job("shop--moved", "tenant-beta/shop--moved", 0),
            job("blog--web", "tenant-acme/blog--web", 0),
        ];
        jobs.extend((1..=7).map(|n| job(&format!("shop--cron/{n}"), "tenant-acme/shop--cron", n)));
        let own: Vec<_> = own_jobs(&shop(), jobs).into_iter().map(|(_, id)| id).collect();
        assert_eq!(own.join(" ").replace("shop--", ""), "cron/7 cron/6 cron/5 cron/4 cron/3 web");
    }
}
