//! Sends one agent the intents that it lacks, and recovers those that only the agent has. Start
//! with [`Sync::sync_intents`].

mod backlog;
mod reports;

use std::convert::Infallible;
use std::mem;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
pub use backlog::Backlog;
use chrono::Utc;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::signed::Envelope;
use nomadpaas_shared::model::{Blob, Generation, Version};
use nomadpaas_shared::wire::{Command, Digest, Reader, Receipt, Writer};
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::watch;
use tokio::time::timeout;

use super::Signer;
use super::dispatch::{Changes, Subscription};
use super::throttle::Throttle;
use crate::link::LinkError;
use crate::model::{Actor, AgentId, Draft, Error, World};
use crate::rules::enrolment;
use crate::rules::readiness::is_restoring;
use crate::rules::recovery::{cluster, conflicts, merge, orphans};
use crate::state::fleet::Session;
use crate::state::{Hub, metrics};

/// Eight of the largest intents fill half a frame.
const BATCH_BYTES: usize = 8 * Envelope::MAX_BYTES;

/// The agent syncs each intent to disk, which on a slow one takes 100 ms.
const BATCH_INTENTS: usize = 100;

/// A full batch over a slow link to a slow disk.
const REPLY_TIMEOUT: Duration = Duration::from_mins(2);

/// Twice what fits in a digest. Only a broken agent claims to hold more.
const MAX_OBJECTS: usize = 100_000;

pub struct Sync<'a, W, R> {
    pub hub: &'a Hub,
    pub signer: &'a Signer,
    pub subscription: &'a Subscription<'a>,
    pub agent: &'a AgentId,
    pub session: &'a Session<'a>,
    pub commands: &'a mut Writer<W>,
    pub replies: &'a mut Reader<R>,
}

impl<W: AsyncWrite + Unpin, R: AsyncRead + Unpin> Sync<'_, W, R> {
    /// `cached` is the digest of the agent's intents, and `metadata` its cluster metadata.
    pub async fn run(
        self,
        cached: Digest,
        metadata: Option<Blob>,
        reports: &mut Reader<R>,
    ) -> Result<Infallible, LinkError> {
        let (hub, agent, session, unknown) =
            (self.hub, self.agent, self.session, watch::Sender::default());
        tokio::select! {
            biased;
            ended = reports::take(hub, agent, session, &unknown, reports) => Ok(ended?),
            ended = self.sync_intents(cached, metadata, &unknown) => ended,
        }
    }

    async fn sync_intents(
        mut self,
        mut cached: Digest,
        mut metadata: Option<Blob>,
        unknown: &watch::Sender<Digest>,
    ) -> Result<Infallible, LinkError> {
        let mut deferred = Box::pin(self.merge_all(&cached)).await?;
        // A restored hub sends nothing during its roll call: this cluster may have been deleted.
        let _ = Box::pin(self.hub.state.watch().wait_for(|it| !is_restoring(it))).await;
        let (cluster, mut backlog, mut throttle) =
            (&self.agent.cluster, Backlog::default(), Throttle::new());
        let (mut announced, mut has_merged_unknown) = (false, false);
        let mut idle_at = None;
        loop {
            let (world, mut news) = self.subscription.take()?;
            if mem::take(&mut has_merged_unknown) {
                news = Changes::Everything;
            }
            // Before any intent, so that an agent never holds one placed by labels that it lacks.
            if news == Changes::Everything {
                let record = enrolment::cluster_of(&world, self.agent)?;
                let due = cluster::metadata_due(&world, &self.hub.keys, record, metadata.as_ref());
                if let Some(due) = due {
                    self.ask::<()>(&Command::Metadata(due.clone())).await?;
                    metadata = Some(due);
                }
            }
            backlog.add(&world, cluster, &cached, &news);
            let (sent, envelopes) = self.next_batch(&world, &cached, &mut backlog);
            let adoptable = deferred.extract_if(.., |key, version| {
                !merge::lacks_tenant(&world, cluster, key, *version)
            });
            let late: Digest =
                adoptable.chain(self.missed_deletions(&world, &cached, &news)).collect();
            drop(world);
            for (key, version) in late {
                self.merge(&key, version).await?;
            }
            if !sent.is_empty() {
                self.push(&sent, envelopes, &mut cached).await?;
                metrics::delivered(&sent, idle_at);
                continue;
            }
            idle_at = Some(Generation::at(Utc::now()));
            self.withdraw_secrets(&cached).await?;
            if !mem::replace(&mut announced, true) {
                self.commands.send(&Command::InSync).await?;
            }
            let reported = async {
                let _ = unknown.subscribe().wait_for(|it| !it.is_empty()).await;
                unknown.send_replace(Digest::new())
            };
            tokio::select! {
                biased;
                () = self.subscription.news() => {}
                unknown = reported => {
                    deferred.extend(Box::pin(self.merge_all(&unknown)).await?);
                    for (key, version) in unknown {
                        cached.entry(key).and_modify(|it| *it = version.max(*it)).or_insert(version);
                    }
                    if cached.len() > MAX_OBJECTS { return Err(anyhow!("the agent claims too many objects").into()); }
                    has_merged_unknown = true;
                    // The full scan that follows costs as much as reading a digest.
                    throttle.spend(cached.len() * 100).await;
                }
            }
        }
    }

    /// The agent's cached objects that were deleted while the hub did not know that it had them.
    fn missed_deletions(&self, world: &World, cached: &Digest, news: &Changes) -> Digest {
        let cluster = &self.agent.cluster;
        let is_unknown = |key: &ObjectKey| {
            cached.get(key).is_some_and(|it| merge::is_news(world, cluster, key, *it))
        };
        match news {
            Changes::Of(changes) if !changes.iter().flat_map(|keys| &**keys).any(is_unknown) => {
                Digest::new()
            }
            _ => merge::missed_deletions(world, cluster, cached),
        }
    }

    /// Recovers each intent that is newer than the hub's. Returns those whose tenant the hub lacks.
    async fn merge_all(&mut self, cached: &Digest) -> anyhow::Result<Digest> {
        let (mut news, mut deferred) = (Vec::new(), Digest::new());
        for (key, version) in cached {
            let world = self.hub.state.world();
            let cluster = &self.agent.cluster;
            if !merge::lacks_tenant(&world, cluster, key, *version)
                && merge::is_news(&world, cluster, key, *version)
            {
                self.merge(key, *version).await?;
                news.push(key.clone());
            }
            // The merge itself may show that it is another tenant's.
            if merge::lacks_tenant(&self.hub.state.world(), cluster, key, *version) {
                deferred.insert(key.clone(), *version);
            }
        }
        if !news.is_empty() {
            self.hub.state.update(|draft| conflicts::report(draft, &news)).await?;
        }
        Ok(deferred)
    }

    /// Recovers the agent's intent for `key`, if it is newer than anything the hub knows.
    async fn merge(&mut self, key: &ObjectKey, version: Version) -> anyhow::Result<()> {
        if merge::is_news(&self.hub.state.world(), &self.agent.cluster, key, version) {
            Box::pin(self.recover(key)).await?;
        }
        Ok(())
    }

    async fn recover(&mut self, key: &ObjectKey) -> anyhow::Result<()> {
        let (hub, cluster) = (self.hub, &self.agent.cluster);
        let envelope: Option<Envelope> = self.ask(&Command::Fetch(key.clone())).await?;
        let Some(envelope) = envelope else { return Ok(()) };
        let reason = match hub.keys.intents.verifying_key().verify(envelope) {
            Ok(intent) => {
                let adopt = |draft: &mut Draft| merge::adopt(draft, &hub.keys, cluster, &intent);
                match hub.state.change(Actor::hub(), adopt).await {
                    Err(refusal) if !refusal.is_retryable() => refusal.to_string(),
                    adopted => return Ok(adopted?),
                }
            }
            Err(error) => error.to_string(),
        };
        tracing::warn!("cannot recover {key}, which stays as it is on the cluster: {reason}");
        Ok(())
    }

    /// Removes the secrets that no app on the cluster needs. Call it only once all the agent's
    /// intents are recovered, since a secret is recovered before the apps that read it.
    async fn withdraw_secrets(&self, cached: &Digest) -> Result<(), Error> {
        let (state, cluster) = (&self.hub.state, &self.agent.cluster);
        if orphans::unneeded_secrets(&state.world(), cluster, cached).is_empty() {
            return Ok(());
        }
        state.update(|draft| orphans::withdraw_secrets(draft, cluster, cached)).await
    }

    fn next_batch(
        &self,
        world: &World,
        cached: &Digest,
        backlog: &mut Backlog,
    ) -> (Vec<(ObjectKey, Version)>, Vec<Envelope>) {
        let cluster = &self.agent.cluster;
        let (mut sent, mut envelopes, mut bytes) = (Vec::new(), Vec::new(), 0);
        while sent.len() < BATCH_INTENTS
            && let Some((key, wanted)) = backlog.pop(world, cluster, cached)
        {
            let envelope = self.signer.sign(&self.hub.keys, world, (&key, wanted), cluster);
            bytes += envelope.size();
            if bytes > BATCH_BYTES {
                backlog.push(key, wanted);
                break;
            }
            sent.push((key, wanted.version()));
            envelopes.push(envelope);
        }
        (sent, envelopes)
    }

    async fn push(
        &mut self,
        sent: &[(ObjectKey, Version)],
        envelopes: Vec<Envelope>,
        cached: &mut Digest,
    ) -> anyhow::Result<()> {
        let receipts: Vec<Receipt> = self.ask(&Command::Store(envelopes)).await?;
        ensure!(receipts.len() == sent.len(), "the agent miscounted its receipts");
        for ((key, mut version), receipt) in sent.iter().cloned().zip(receipts) {
            match receipt {
                Receipt::Stored(newest) => {
                    self.merge(&key, newest).await?;
                    version = version.max(newest);
                }
                Receipt::Refused(reason) => {
                    tracing::warn!("the agent refused {key}: {reason}");
                    self.session.refused(key.clone(), version, reason);
                }
            }
            // A refused intent counts as cached too: sending it again would change nothing.
            cached.insert(key, version);
        }
        Ok(())
    }

    async fn ask<T: DeserializeOwned>(&mut self, command: &Command) -> anyhow::Result<T> {
        let exchange = async {
            self.commands.send(command).await?;
            self.replies.receive().await
        };
        Ok(timeout(REPLY_TIMEOUT, exchange).await.context("the agent did not answer")??)
    }
}
