//! Keeps a [`Follower`] running for each source.

pub mod follower;
pub mod git;
pub mod sync;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::{AbortHandle, abortable};
use futures_util::stream::FuturesUnordered;
use nomadpaas_shared::names::TenantName;
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, sleep};

use super::gitops::follower::Follower;
use crate::controllers::roll_call;
use crate::model::git::SourceId;
use crate::model::{World, differences};
use crate::state::Hub;

/// Each is a few processes, and may take its share of the disk.
const FETCHES: usize = 16;

/// So that one tenant's silent server does not hold up the others.
const FETCHES_PER_TENANT: usize = 2;

/// By then, a cluster that has not been heard is offline.
const ROLL_CALL: Duration = Duration::from_secs(15);

/// Every source is followed within this future, so that the lease's fence holds for all.
pub async fn run(hub: &Hub) -> Infallible {
    let (mut worlds, turns) = (hub.state.watch(), Semaphore::new(FETCHES));
    let deadline = Instant::now() + ROLL_CALL;
    let _ = worlds.wait_for(|world| !world.sources.is_empty()).await;
    await_clusters(hub, deadline).await;
    // The key that added a source may have been revoked since the backup.
    roll_call::ended(&hub.state).await;

    let mut shares = BTreeMap::<Option<TenantName>, Arc<Semaphore>>::new();
    let mut handles = BTreeMap::<SourceId, (watch::Sender<_>, AbortHandle)>::new();
    let (mut known, mut followers) = (World::default().sources, FuturesUnordered::new());
    loop {
        let sources = worlds.borrow_and_update().sources.clone();
        for (id, old, new) in differences(&known, &sources) {
            let new = new.filter(|source| source.suspended.is_none());
            if let (Some(old), Some(new), Some((news, _))) = (old, new, handles.get(id))
                && old.version == new.version
            {
                news.send_replace(Arc::clone(new));
                continue;
            }
            // A fetch from a wrong address need not run out its time before the right one is tried.
            if let Some((_, follower)) = handles.remove(id) {
                follower.abort();
            }
            if let Some(new) = new {
                let share = shares.entry(id.tenant.clone());
                let share = share.or_insert_with(|| Semaphore::new(FETCHES_PER_TENANT).into());
                let (news, source) = watch::channel(Arc::clone(new));
                let follower = Follower { hub, turns: &turns, share: Arc::clone(share) };
                let (following, handle) = abortable(follower.run(source));
                followers.push(following);
                handles.insert(id.clone(), (news, handle));
            }
        }
        known = sources;
        tokio::select! {
            biased;
            Some(_) = followers.next() => shares.retain(|_, share| Arc::strong_count(share) > 1),
            _ = worlds.changed() => {}
        }
    }
}

/// A hub cannot know that it was restored, and so lets its clusters tell it what it has lost before
/// it decides anything unasked.
async fn await_clusters(hub: &Hub, deadline: Instant) {
    loop {
        let (world, online) = (hub.state.world(), hub.outlook().online);
        let mut awaited = world.clusters.values().filter(|cluster| cluster.enrolled);
        if awaited.all(|it| online.contains_key(&it.name)) || Instant::now() >= deadline {
            return;
        }
        sleep(Duration::from_millis(500)).await;
    }
}
