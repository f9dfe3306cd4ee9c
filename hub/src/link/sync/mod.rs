//! Keeps one agent's ledger in step with the world.

mod backlog;
mod reports;

use std::convert::Infallible;
use std::mem;
use std::time::Duration;

use anyhow::{Context, ensure};
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::signed::Envelope;
use nomadpaas_shared::model::{Blob, Version};
use nomadpaas_shared::wire::{Command, Digest, Reader, Receipt, Writer};
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;

use super::Signer;
use super::dispatch::{News, Subscription};
use super::pace::Pace;
use crate::model::{Actor, AgentId, Error, World};
use crate::rules::enrolment;
use crate::rules::recovery::{clash, leftover, merge, readmit};
use crate::state::Hub;
use crate::state::fleet::Session;
use crate::state::metrics::Stopwatch;
use reports::Leads;

pub use backlog::Backlog;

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
    /// `held` and `charter` are what the agent says that it has.
    pub async fn run(
        self,
        held: Digest,
        charter: Option<Blob>,
        reports: &mut Reader<R>,
    ) -> anyhow::Result<Infallible> {
        let (hub, agent, session, leads) = (self.hub, self.agent, self.session, Leads::default());
        tokio::select! {
            biased;
            ended = reports::take(hub, agent, session, &leads, reports) => ended,
            ended = self.keep_in_step(held, charter, &leads) => ended,
        }
    }

    async fn keep_in_step(
        mut self,
        mut held: Digest,
        mut charter: Option<Blob>,
        leads: &Leads,
    ) -> anyhow::Result<Infallible> {
        let mut orphans = Box::pin(self.merge_all(&held)).await?;
        // Another cluster may yet say that this one was deleted.
        Box::pin(self.hub.state.roll_call_ended()).await;
        let (cluster, mut backlog, mut pace) =
            (&self.agent.cluster, Backlog::default(), Pace::new());
        let (mut announced, mut has_followed_leads) = (false, false);
        let mut stopwatch = Stopwatch::default();
        loop {
            let (world, mut news) = self.subscription.take()?;
            if mem::take(&mut has_followed_leads) {
                news = News::Everything;
            }
            // Before any intent, so that an agent never holds one placed by labels that it lacks.
            if news == News::Everything {
                let record = enrolment::cluster_of(&world, self.agent)?;
                let due = readmit::charter_due(&world, &self.hub.keys, record, charter.as_ref());
                if let Some(due) = due {
                    self.ask::<()>(&Command::Charter(due.clone())).await?;
                    charter = Some(due);
                }
            }
            backlog.add(&world, cluster, &held, &news);
            let (sent, envelopes) = self.next_batch(&world, &held, &mut backlog);
            let adoptable = orphans
                .extract_if(.., |key, version| !merge::is_orphan(&world, cluster, key, *version));
            let late: Digest = adoptable.chain(self.overlooked(&world, &held, &news)).collect();
            drop(world);
            for (key, version) in late {
                self.merge(&key, version).await?;
            }
            if !sent.is_empty() {
                stopwatch.start(&sent);
                self.push(sent, envelopes, &mut held).await?;
                stopwatch.stop();
                continue;
            }
            stopwatch.rest();
            self.withdraw_secrets(&held).await?;
            if !mem::replace(&mut announced, true) {
                self.commands.send(&Command::InSync).await?;
            }
            tokio::select! {
                biased;
                () = self.subscription.news() => {}
                leads = leads.take() => {
                    orphans.extend(Box::pin(self.merge_all(&leads)).await?);
                    for (key, version) in leads {
                        held.entry(key).and_modify(|it| *it = version.max(*it)).or_insert(version);
                    }
                    ensure!(held.len() <= MAX_OBJECTS, "the agent claims too many objects");
                    has_followed_leads = true;
                    // The look at everything that follows costs as much as reading a digest.
                    pace.spend(held.len() * 100).await;
                }
            }
        }
    }

    /// What the agent holds of objects that were deleted while the hub did not know that it did.
    fn overlooked(&self, world: &World, held: &Digest, news: &News) -> Digest {
        let cluster = &self.agent.cluster;
        let is_unknown = |key: &ObjectKey| {
            held.get(key).is_some_and(|it| merge::is_news(world, cluster, key, *it))
        };
        match news {
            News::Of(changes) if !changes.iter().flat_map(|keys| &**keys).any(is_unknown) => {
                Digest::new()
            }
            _ => merge::overlooked(world, cluster, held),
        }
    }

    /// Returns what has to wait until the hub has learnt of its tenant.
    async fn merge_all(&mut self, held: &Digest) -> anyhow::Result<Digest> {
        let (mut news, mut orphans) = (Vec::new(), Digest::new());
        for (key, version) in held {
            let world = self.hub.state.world();
            let cluster = &self.agent.cluster;
            if !merge::is_orphan(&world, cluster, key, *version)
                && merge::is_news(&world, cluster, key, *version)
            {
                self.merge(key, *version).await?;
                news.push(key.clone());
            }
            // The merge itself may show that it is another tenant's.
            if merge::is_orphan(&self.hub.state.world(), cluster, key, *version) {
                orphans.insert(key.clone(), *version);
            }
        }
        if !news.is_empty() {
            self.hub.state.update(|draft| clash::report_clashes(draft, &news)).await?;
        }
        Ok(orphans)
    }

    /// Takes in the agent's intent for `key`, if it is newer than anything the hub knows.
    async fn merge(&mut self, key: &ObjectKey, version: Version) -> anyhow::Result<()> {
        if merge::is_news(&self.hub.state.world(), &self.agent.cluster, key, version) {
            Box::pin(self.take_back(key)).await?;
        }
        Ok(())
    }

    async fn take_back(&mut self, key: &ObjectKey) -> anyhow::Result<()> {
        let (hub, cluster) = (self.hub, &self.agent.cluster);
        let envelope: Option<Envelope> = self.ask(&Command::Fetch(key.clone())).await?;
        let Some(envelope) = envelope else { return Ok(()) };
        let reason = match hub.keys.intents.verifying_key().verify(envelope) {
            Ok(intent) => {
                match hub
                    .state
                    .change(Actor::hub(), |it| merge::adopt(it, &hub.keys, cluster, &intent))
                    .await
                {
                    Err(refusal) if !refusal.is_retryable() => refusal.to_string(),
                    adopted => return Ok(adopted?),
                }
            }
            Err(error) => error.to_string(),
        };
        tracing::warn!("cannot take back {key}, which stays as it is on the cluster: {reason}");
        Ok(())
    }

    /// Only once all that the agent holds is merged, since a secret comes before its apps.
    async fn withdraw_secrets(&self, held: &Digest) -> Result<(), Error> {
        let (state, cluster) = (&self.hub.state, &self.agent.cluster);
        if leftover::unneeded_secrets(&state.world(), cluster, held).is_empty() {
            return Ok(());
        }
        state.update(|draft| leftover::withdraw_secrets(draft, cluster, held)).await
    }

    fn next_batch(
        &self,
        world: &World,
        held: &Digest,
        backlog: &mut Backlog,
    ) -> (Vec<(ObjectKey, Version)>, Vec<Envelope>) {
        let cluster = &self.agent.cluster;
        let (mut sent, mut envelopes, mut bytes) = (Vec::new(), Vec::new(), 0);
        while sent.len() < BATCH_INTENTS
            && let Some((key, wanted)) = backlog.pop(world, cluster, held)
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
        sent: Vec<(ObjectKey, Version)>,
        envelopes: Vec<Envelope>,
        held: &mut Digest,
    ) -> anyhow::Result<()> {
        let receipts: Vec<Receipt> = self.ask(&Command::Store(envelopes)).await?;
        ensure!(receipts.len() == sent.len(), "the agent miscounted its receipts");
        for ((key, mut version), receipt) in sent.into_iter().zip(receipts) {
            match receipt {
                Receipt::Held(newest) => {
                    self.merge(&key, newest).await?;
                    version = version.max(newest);
                }
                Receipt::Refused(reason) => {
                    tracing::warn!("the agent refused {key}: {reason}");
                    self.session.refused(key.clone(), version, reason);
                }
            }
            // A refused intent counts as held too: sending it again would change nothing.
            held.insert(key, version);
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
