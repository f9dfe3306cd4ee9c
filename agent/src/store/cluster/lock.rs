//! The Consul lock that makes one agent its cluster's writer.
//!
//! A writer that is cut off from the hub would hold up every deploy. It says so in the lock's
//! value, and a peer that is connected then takes the lock from it. When the hub itself is down no
//! peer is connected, and the writer stays.
//!
//! A restarted writer need not wait for its old session to expire. It takes the lock over under a
//! new session, but only at startup. So if the holder is really a running clone of this agent, the
//! clone loses the lock and does not take it back.

mod newest_key;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::names::NodeName;
use nomadpaas_shared::tls::Pin;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};
use uuid::Uuid;

use crate::clients::backoff::Backoff;
use crate::clients::consul::{Cursor, Pair};
use crate::model::error::ApiError;
use crate::store::Store;

/// The session's TTL, the least that Consul allows. A dead writer's lock is freed within twice
/// this.
pub(super) const TTL: Duration = Duration::from_secs(10);

/// How often the session is renewed. Two renewals in a row may fail within the TTL.
const RENEWAL: Duration = Duration::from_secs(3);

/// Consul's lock delay. It can be short, because each write of a record checks the session.
const LOCK_DELAY: Duration = Duration::from_secs(1);

/// How long a writer must be cut off, and a peer connected, before the lock changes hands. Agents
/// redial at least every 10 s, so a restart of the hub does not move it.
const YIELD_AFTER: Duration = Duration::from_secs(15);

const PART: &str = "lock";

/// The lock's value. A restarted writer recognizes its own lock by it.
#[derive(Clone, Serialize, Deserialize)]
struct Holder {
    node: NodeName,
    key: Pin,
    /// The holder's process. Release 0.1.0 did not write it.
    instance: Option<Uuid>,
    #[serde(default, rename = "cutOff", skip_serializing_if = "std::ops::Not::not")]
    is_cut_off: bool,
}

impl Stored for Holder {}

impl Holder {
    fn of(pair: &Pair) -> Option<Self> {
        Self::decode(&pair.value.0).ok()
    }
}

/// Whether an agent of release 0.1.0 has the lock, as it may during an upgrade.
pub(super) async fn is_held_by_first_release(store: &Store) -> Result<bool, ApiError> {
    let pair = store.consul.get(&super::key(store, "writer")).await?;
    let holder = pair.as_ref().filter(|it| it.session.is_some()).and_then(Holder::of);
    Ok(holder.is_some_and(|it| it.instance.is_none()))
}

pub struct Lock<'a> {
    store: &'a Store,
    key: String,
    me: Holder,
    session: ArcSwapOption<String>,
    /// This process has yet to look for a lock that an earlier one left.
    is_starting: AtomicBool,
}

impl<'a> Lock<'a> {
    pub fn new(store: &'a Store) -> Self {
        let me = Holder {
            node: store.identity.enrolment.node.clone(),
            key: store.identity.enrolment.id,
            instance: Some(store.identity.instance),
            is_cut_off: false,
        };
        let (key, session) = (super::key(store, "writer"), ArcSwapOption::empty());
        // If the data directory was copied here, the holder is probably the original agent, still
        // running.
        let may_resume = !store.identity.is_from_another_machine();
        Self { store, key, me, session, is_starting: may_resume.into() }
    }

    /// The node whose agent has the lock now.
    pub async fn holder(&self) -> Result<Option<NodeName>, ApiError> {
        let pair = self.store.consul.get(&self.key).await?.filter(|pair| pair.session.is_some());
        Ok(pair.as_ref().and_then(Holder::of).map(|holder| holder.node))
    }

    /// Waits until this agent has the lock, and returns the session that holds it.
    pub async fn acquire(&self) -> Arc<String> {
        let (mut cursor, mut backoff) = (Cursor::default(), Backoff::local());
        loop {
            match self.store.reporter.report(PART, self.try_acquire(&mut cursor).await) {
                Some(Some(session)) => {
                    let session = Arc::new(session);
                    self.session.store(Some(Arc::clone(&session)));
                    return session;
                }
                Some(None) => backoff.reset(),
                None => backoff.pause().await,
            }
        }
    }

    async fn try_acquire(&self, cursor: &mut Cursor) -> Result<Option<String>, ApiError> {
        let consul = &self.store.consul;
        let mut pair = consul.watch_key(&self.key, cursor).await?;
        if self.is_starting.load(Ordering::Relaxed) {
            let resumed = self.resume(pair.as_ref()).await;
            // After an error the holder is unknown, so the next read must not block.
            let resumed = resumed.inspect_err(|_| *cursor = Cursor::default())?;
            self.is_starting.store(false, Ordering::Relaxed);
            if resumed.is_some() {
                return Ok(resumed);
            }
        }
        while let Some(holder) = pair.as_ref().and_then(Holder::of)
            && holder.is_cut_off
        {
            let Some(session) = pair.as_ref().and_then(|it| it.session.clone()) else {
                // The evicted writer, like any cut-off agent, lets a connected peer try first.
                if self.store.reporter.watch().borrow().receives_intents() == Some(false) {
                    sleep(LOCK_DELAY * 2).await;
                }
                break;
            };
            if self.is_me(&holder) {
                break;
            }
            let index = pair.as_ref().map(|it| it.modify_index);
            pair = tokio::select! {
                biased;
                next = self.next_value(index, cursor) => next?,
                () = self.stays_connected() => self.evict(&holder, &session).await.map(|()| None)?,
            };
        }
        let is_mine = pair.as_ref().and_then(Holder::of).is_some_and(|holder| self.is_me(&holder));
        if let Some(session) = pair.and_then(|pair| pair.session) {
            return Ok((is_mine && consul.renew_session(&session).await?).then_some(session));
        }
        *cursor = Cursor::default();
        self.take(None).await
    }

    /// Takes the lock from an earlier process of this agent, if one has it.
    async fn resume(&self, pair: Option<&Pair>) -> Result<Option<String>, ApiError> {
        let holder = pair.and_then(Holder::of);
        let is_earlier = holder.is_some_and(|it| self.is_this_agent(&it) && !self.is_me(&it));
        match pair.and_then(|pair| pair.session.as_deref()) {
            Some(earlier) if is_earlier => self.take(Some(earlier)).await,
            _ => Ok(None),
        }
    }

    /// Takes the lock if it is free or held by the session `earlier`. Returns the new session.
    async fn take(&self, earlier: Option<&str>) -> Result<Option<String>, ApiError> {
        let consul = &self.store.consul;
        if !newest_key::is_known(self.store).await? {
            sleep(RENEWAL).await;
            return Ok(None);
        }
        let name = format!("nomadpaas writer on {}", self.me.node);
        let session = consul.create_session(&name, TTL, LOCK_DELAY).await?;
        if let Some(earlier) = earlier {
            // Releasing the lock, unlike destroying its session, starts no lock delay.
            consul.release(&self.key, earlier).await?;
        }
        if consul.acquire(&self.key, &session, self.me.encode()).await? {
            return Ok(Some(session));
        }
        consul.destroy_session(&session).await?;
        // The end of a lock delay changes no key, so there is nothing to watch for.
        sleep(LOCK_DELAY / 2).await;
        Ok(None)
    }

    /// Waits until the lock is no longer at `index`. A single watch can time out with no change.
    async fn next_value(
        &self,
        index: Option<u64>,
        cursor: &mut Cursor,
    ) -> Result<Option<Pair>, ApiError> {
        loop {
            let pair = self.store.consul.watch_key(&self.key, cursor).await?;
            if pair.as_ref().map(|it| it.modify_index) != index {
                return Ok(pair);
            }
        }
    }

    async fn evict(&self, holder: &Holder, session: &str) -> Result<(), ApiError> {
        tracing::warn!(
            "taking the writer lock from {}, which is not connected to the hub",
            holder.node
        );
        self.store.consul.destroy_session(session).await
    }

    fn is_me(&self, holder: &Holder) -> bool {
        self.is_this_agent(holder) && holder.instance == self.me.instance
    }

    fn is_this_agent(&self, holder: &Holder) -> bool {
        (&holder.node, holder.key) == (&self.me.node, self.me.key)
    }

    /// Returns once intents could reach this agent for [`YIELD_AFTER`] without a break.
    async fn stays_connected(&self) {
        let mut status = self.store.reporter.watch();
        loop {
            drop(status.wait_for(|it| it.receives_intents() == Some(true)).await);
            let lost = status.wait_for(|it| it.receives_intents() != Some(true));
            if timeout(YIELD_AFTER, lost).await.is_err() {
                return;
            }
        }
    }

    /// Renews the session, and returns once this agent cannot be sure of the lock any more.
    pub async fn hold(&self, session: &str) {
        let mut confirmed = Instant::now();
        while confirmed.elapsed() < TTL {
            sleep(RENEWAL).await;
            let asked = Instant::now();
            match self.store.reporter.report(PART, self.renew(session).await) {
                Some(true) => confirmed = asked,
                Some(false) => return,
                None => {}
            }
        }
    }

    /// Renews the session, and returns whether it still holds the lock. Also updates the lock's
    /// value with whether this agent is cut off from the hub.
    async fn renew(&self, session: &str) -> Result<bool, ApiError> {
        let consul = &self.store.consul;
        if !consul.renew_session(session).await? {
            return Ok(false);
        }
        let pair = consul.get(&self.key).await?.filter(|it| it.session.as_deref() == Some(session));
        let Some(pair) = pair else { return Ok(false) };
        newest_key::announce(self.store).await?;
        let is_cut_off = self.store.reporter.watch().borrow().receives_intents() == Some(false);
        let value = Holder { is_cut_off, ..self.me.clone() }.encode();
        Ok(pair.value.0 == value || consul.acquire(&self.key, session, value).await?)
    }

    /// Lets another agent take over at once. If this fails, the session's expiry does the same.
    pub async fn release(&self) {
        let (consul, Some(session)) = (&self.store.consul, self.session.swap(None)) else { return };
        let released = async {
            consul.release(&self.key, &session).await?;
            consul.destroy_session(&session).await
        };
        if let Err(error) = released.await {
            tracing::warn!("cannot hand over the writer lock: {error}");
        }
        self.store.reporter.clear(PART);
    }
}
