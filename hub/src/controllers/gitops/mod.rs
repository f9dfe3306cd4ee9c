//! Syncs apps from Git. Start with [`Gitops`], which keeps a [`Follower`] running for each source.
//!
//! A follower has [`git`] fetch a commit, and [`sync`] applies it with the rules in
//! [`crate::rules::gitops`].

mod follower;
pub mod git;
mod sync;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{AbortHandle, Abortable, BoxFuture, abortable};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use nomadpaas_daemon::snapshot::Snapshot;
use nomadpaas_shared::model::app::Strategy;
use nomadpaas_shared::names::TenantName;
use tokio::sync::{Semaphore, watch};
use tokio::time::sleep;

use super::Controller;
use super::gitops::follower::Follower;
use crate::model::git::SourceId;
use crate::model::settings::GitopsSettings;
use crate::model::world::Table;
use crate::model::{GitSource, Keys, Result, World, differences};
use crate::rules::readiness::Readiness;
use crate::state::State;
use crate::state::fleet::Fleet;

/// How many fetches may run at once. Each is a few processes, and takes room on the disk.
pub const FETCHES: usize = 16;

/// So that one tenant's silent server does not hold up the others.
const FETCHES_PER_TENANT: usize = 2;
const READINESS_POLL: Duration = Duration::from_millis(100);

/// What the followers of all sources share.
pub struct Context<'a> {
    pub state: &'a State,
    pub fleet: &'a Fleet,
    pub keys: &'a Keys,
    pub strategy: &'a Snapshot<Strategy>,
    pub settings: &'a Snapshot<GitopsSettings>,
    /// Each fetch makes a temporary folder in this one.
    pub folder: &'a Path,
    /// One permit for each fetch that may run at once.
    pub turns: Semaphore,
}

/// The followers run inside this controller and not in spawned tasks, so that [`State::fenced`]
/// stops their changes too once this replica has lost the lease.
pub struct Gitops<'a> {
    context: &'a Context<'a>,
    worlds: watch::Receiver<World>,
    /// The sources as of the last pass. `None` until the hub is ready for a first sync.
    known: Option<Table<GitSource>>,
    followers: FuturesUnordered<Abortable<BoxFuture<'a, ()>>>,
    handles: BTreeMap<SourceId, (watch::Sender<Arc<GitSource>>, AbortHandle)>,
    shares: BTreeMap<Option<TenantName>, Arc<Semaphore>>,
}

impl<'a> Gitops<'a> {
    pub fn new(context: &'a Context<'a>) -> Self {
        let (known, followers, handles, shares) = Default::default();
        Self { context, worlds: context.state.watch(), known, followers, handles, shares }
    }

    fn follow(&mut self, source: &Arc<GitSource>) {
        let share = self.shares.entry(source.id.tenant.clone());
        let share = Arc::clone(share.or_insert_with(|| Semaphore::new(FETCHES_PER_TENANT).into()));
        let (sender, receiver) = watch::channel(Arc::clone(source));
        let (following, handle) =
            abortable(Follower { context: self.context, share }.run(receiver).boxed());
        self.followers.push(following);
        self.handles.insert(source.id.clone(), (sender, handle));
    }
}

impl Controller for Gitops<'_> {
    const NAME: &'static str = "gitops";

    async fn wait(&mut self) {
        if self.known.is_none() {
            let _ = self.worlds.wait_for(|world| !world.sources.is_empty()).await;
            return sleep(READINESS_POLL).await;
        }
        tokio::select! {
            biased;
            Some(_) = self.followers.next() => self.shares.retain(|_, it| Arc::strong_count(it) > 1),
            _ = self.worlds.changed() => {}
        }
    }

    async fn reconcile(&mut self, readiness: Readiness) -> Result<()> {
        let world = self.worlds.borrow_and_update().clone();
        // Wait after a restore: a source's API key may have been revoked since the backup.
        let fleet = || self.context.fleet.fleet_status(&world, Strategy::default());
        if self.known.is_none() && !readiness.is_caught_up(&world, fleet) {
            return Ok(());
        }
        let known = self.known.replace(world.sources.clone()).unwrap_or_default();
        for (id, old, new) in differences(&known, &world.sources) {
            let new = new.filter(|source| source.suspended.is_none());
            if let (Some(old), Some(new), Some((sender, _))) = (old, new, self.handles.get(id))
                && old.version == new.version
            {
                sender.send_replace(Arc::clone(new));
                continue;
            }
            // A fetch from a wrong address need not time out before the right one is tried.
            if let Some((_, follower)) = self.handles.remove(id) {
                follower.abort();
            }
            if let Some(new) = new {
                self.follow(new);
            }
        }
        Ok(())
    }
}
