//! Collects what explains a failed revision, before a revert or Nomad's garbage collection loses
//! it.

use std::time::Duration;

use futures_util::future::join_all;
use nomadpaas_shared::api::instances::{Instance, InstanceState};
use nomadpaas_shared::model::intent::AppIntent;
use tokio::time::{Instant, timeout_at};

use super::list::AppAllocation;
use super::logs;
use crate::clients::Nomad;
use crate::store::Store;
use crate::store::cluster::failures::FailedInstance;
use crate::writer::jobs::{Observed, cause};

/// How many failed components have an instance saved. With two streams of 8 KiB each, the record
/// fits in Consul's 512 KiB even if JSON has to escape every byte.
const MAX_INSTANCES: usize = 3;

/// How many of a component's instances are read to find one that has output. Nomad can miss the
/// output of a container that ends at once, and the newest instance may have run only that once.
const MAX_CANDIDATES: usize = 3;

/// The revert waits for the logs, and an unreachable node never answers.
const READ_TIMEOUT: Duration = Duration::from_secs(3);

/// For each component that has failed, the instances that may show why, with the likeliest first.
pub fn candidates(app: &AppIntent, seen: &Observed) -> Vec<Vec<AppAllocation>> {
    let candidates = app.components.iter().filter_map(|component| {
        let allocations = seen.get(app.id.job(&component.name).as_str())?.failing_allocations();
        let found = allocations.into_iter().take(MAX_CANDIDATES).cloned();
        let found =
            found.map(|allocation| AppAllocation { component: component.name.clone(), allocation });
        Some(found.collect::<Vec<_>>()).filter(|it| !it.is_empty())
    });
    candidates.take(MAX_INSTANCES).collect()
}

/// One instance of each component. Whatever cannot be read in time is left out.
pub async fn collect(
    store: &Store,
    nomad: &Nomad,
    app: &AppIntent,
    message: &str,
    candidates: Vec<Vec<AppAllocation>>,
) -> Vec<FailedInstance> {
    let deadline = Instant::now() + READ_TIMEOUT;
    let all = candidates.into_iter().map(|candidates| async move {
        let reads =
            candidates.iter().map(|found| read(store, nomad, app, message, found, deadline));
        let instances = join_all(reads).await.into_iter().flatten();
        instances.min_by_key(|it| it.lines.is_empty())
    });
    join_all(all).await.into_iter().flatten().collect()
}

async fn read(
    store: &Store,
    nomad: &Nomad,
    app: &AppIntent,
    message: &str,
    found: &AppAllocation,
    deadline: Instant,
) -> Option<FailedInstance> {
    let allocation = &found.allocation;
    let task = cause::failed_task(allocation)
        .map(|(name, _)| name)
        .or_else(|| allocation.task_states.keys().find(|it| *it == found.component.as_str()))
        .or_else(|| allocation.task_states.keys().next())?;
    let detail = nomad.within(&allocation.namespace).detail(allocation);
    let (detail, lines) = tokio::join!(
        timeout_at(deadline, detail),
        timeout_at(deadline, logs::last_lines(nomad, allocation, task)),
    );
    let detail = detail.ok().and_then(Result::ok);
    let view = Instance {
        state: InstanceState::Failed,
        revision: Some(app.revision),
        failure: Some(cause::of_allocation(allocation).unwrap_or_else(|| message.to_owned())),
        ..found.view(store.cluster(), detail.as_ref())
    };
    let lines = lines.ok().and_then(Result::ok).unwrap_or_default();
    Some(FailedInstance { view, task: task.clone(), lines })
}
