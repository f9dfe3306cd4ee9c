//! Polls one source at its own pace, and at once when a sync is asked for.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use nomadpaas_shared::api::source::Credential;
use tokio::sync::{Semaphore, watch};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};

use super::git::{self, Git, GitError};
use super::{Context, sync};
use crate::model::git::GitSource;
use crate::model::{Draft, Error};
use crate::rules::gitops::allowed::{Allowed, NOT_SHOWN_TO_BE_OWN};
use crate::rules::gitops::layout::{Place, Tree};
use crate::rules::gitops::outcome;

/// The least time between two polls, so that a burst of pushes makes one sync.
const REST: Duration = Duration::from_millis(500);

/// The longest that a failure or a refusal waits to be tried again.
const RETRY: Duration = Duration::from_mins(1);

/// A retry waits this many times as long as the sync took, which keeps retries to about a twentieth
/// of the hub's time, however much is refused.
const RETRY_COST: u32 = 20;

/// Follows one version of a source's settings.
pub struct Follower<'a> {
    pub context: &'a Context<'a>,
    /// Limits how many of the tenant's sources fetch or sync at once.
    pub share: Arc<Semaphore>,
}

/// The last commit that was fetched, with its files or the reason why they cannot be used.
type Fetched = (String, Result<Tree, String>);

impl Follower<'_> {
    pub async fn run(self, mut news: watch::Receiver<Arc<GitSource>>) {
        let mut fetched = None;
        loop {
            let source = Arc::clone(&news.borrow_and_update());
            let pause = self.poll(&source, &mut fetched).await;
            sleep(REST).await;
            let request = async {
                let _ = news.wait_for(|now| now.requested > source.requested).await;
            };
            let _ = timeout(pause.saturating_sub(REST), request).await;
        }
    }

    /// Fetches and syncs once. Returns how long to wait before the next poll.
    async fn poll(&self, source: &Arc<GitSource>, last: &mut Option<Fetched>) -> Duration {
        let Context { state, fleet, keys, strategy, .. } = self.context;
        let (_share, soon) = (self.share.acquire().await, source.interval.min(RETRY));
        let recorded = match self.fetch(source, last).await {
            Ok(tree) => {
                let began = Instant::now();
                let fleet_status = fleet.fleet_status(&state.world(), *strategy.load());
                let is_done = sync::run(state, keys, &fleet_status, source, tree).await;
                let retry = soon.max(began.elapsed() * RETRY_COST).min(RETRY);
                is_done.map(|is_done| if is_done { source.interval } else { retry })
            }
            Err(error) => {
                let record = |it: &mut Draft| outcome::fail(it, source, &format!("{error:#}"));
                state.update_as(outcome::actor(source, None), record).await.map(|()| soon)
            }
        };
        if let Err(Error::Store(error)) = &recorded {
            tracing::error!("cannot sync the source {}: {error}", source.id);
        }
        recorded.unwrap_or(soon)
    }

    async fn fetch<'t>(
        &self,
        source: &GitSource,
        last: &'t mut Option<Fetched>,
    ) -> anyhow::Result<&'t Tree> {
        let (Context { keys, settings, folder, turns, .. }, remote) =
            (self.context, &source.remote);
        // The list may have changed since the source was added.
        let allowed = settings.load().check_allowed(source).map_err(|why| anyhow!(why))?;
        let _turn = turns.acquire().await?;
        // Keep only the kind: the text names a random folder, so each failure would look new.
        let git_with = |credential: &Credential| {
            Git::new(folder, remote, credential)
                .map_err(|error| anyhow!("the hub cannot make a folder: {}", error.kind()))
        };
        let git = git_with(&source.secrets(keys)?.credential)?;
        let head = git::head(&git, remote).await?;

        let known = last.take().filter(|(commit, _)| *commit == head.commit);
        if known.is_none() && allowed == Allowed::IfItNeedsThePassword {
            let anonymous = git_with(&Credential::default())?;
            ensure!(git::needs_credential(&anonymous, remote).await?, "{NOT_SHOWN_TO_BE_OWN}");
        }
        let (tenant, salt) = (source.id.tenant.clone(), keys.digests);
        let is_wanted =
            |place: &Place| source.id.tenant.is_none() || !matches!(place, Place::Fleet);
        let fetched = match known {
            Some(known) => known,
            None => match git::fetch(&git, remote, &head, is_wanted).await {
                Ok((commit, files)) => {
                    let read = move || Tree::read(commit, files, tenant.as_ref(), &salt);
                    let tree = spawn_blocking(read).await?;
                    (tree.commit.clone(), Ok(tree))
                }
                Err(GitError::Terminal(why)) => (head.commit, Err(why)),
                Err(GitError::Retryable(error)) => return Err(error),
            },
        };
        last.insert(fetched).1.as_ref().map_err(|why| anyhow!("{why}"))
    }
}
