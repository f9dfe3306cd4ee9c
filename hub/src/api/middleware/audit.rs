//! Records refused requests in the event log.
//!
//! Anyone can cause one, so none waits for the store: they are stored in batches, and each actor
//! has an allowance past which they are only counted. All who fail to authenticate are one actor.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::mem;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::time::Duration;

use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use nomadpaas_shared::api::Event;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;
use uuid::Uuid;

use crate::model::{Draft, EventKind};
use crate::state::State;

/// Refusals stored per actor. With summaries, a flood adds two events a minute: a megabyte a day.
const ALLOWANCE: Quota = Quota::per_minute(NonZeroU32::MIN)
    .allow_burst(NonZeroU32::new(200).expect("the burst is not 0"));

/// The least time between two commits, which leaves the store to real changes.
const BATCH: Duration = Duration::from_millis(200);

/// How many events may queue while the store is slow or down. Later ones are only counted.
const MAX_WAITING: usize = 1000;

/// How many addresses a summary names.
const MAX_ADDRESSES: usize = 10;

pub struct Audit {
    allowances: DefaultKeyedRateLimiter<String>,
    backlog: Mutex<Backlog>,
    wake: Notify,
}

#[derive(Default)]
struct Backlog {
    events: Vec<Event>,
    /// By actor, and by the tenant that may see the count.
    tallies: BTreeMap<(String, Option<Uuid>), Tally>,
}

struct Tally {
    first: Event,
    count: u64,
    addresses: BTreeMap<IpAddr, u64>,
}

impl Default for Audit {
    fn default() -> Self {
        let allowances = RateLimiter::keyed(ALLOWANCE);
        Self { allowances, backlog: Mutex::default(), wake: Notify::new() }
    }
}

impl Audit {
    pub fn refused(&self, event: Event) {
        let mut backlog = self.backlog.lock();
        if backlog.events.len() < MAX_WAITING && self.allowances.check_key(&event.actor).is_ok() {
            backlog.events.push(event);
            self.wake.notify_one();
        } else {
            backlog.count(event);
        }
    }

    /// Turns each count into one event.
    pub fn summarize(&self) {
        self.allowances.retain_recent();
        let mut backlog = self.backlog.lock();
        if backlog.events.len() <= MAX_WAITING {
            let tallies = mem::take(&mut backlog.tallies);
            backlog.events.extend(tallies.into_values().map(Tally::into_event));
        }
        self.wake.notify_one();
    }

    pub async fn run(&self, state: &State) -> Infallible {
        loop {
            self.wake.notified().await;
            self.store(state).await;
            sleep(BATCH).await;
        }
    }

    /// What cannot be stored now waits for the next batch.
    pub async fn store(&self, state: &State) {
        let mut events = mem::take(&mut self.backlog.lock().events);
        if events.is_empty() {
            return;
        }
        let record = |draft: &mut Draft| {
            for event in &events {
                draft.record(event.clone());
            }
        };
        if let Err(error) = state.update(record).await {
            tracing::error!("cannot record {} refused requests: {error}", events.len());
            let mut backlog = self.backlog.lock();
            events.append(&mut backlog.events);
            backlog.events = events;
        }
    }
}

impl Backlog {
    fn count(&mut self, event: Event) {
        let (key, address) = ((event.actor.clone(), event.tenant_id), event.address);
        let new = Tally { first: event, count: 0, addresses: BTreeMap::new() };
        let Tally { count, addresses, .. } = self.tallies.entry(key).or_insert(new);
        *count += 1;
        if let Some(address) = address
            && (addresses.len() < MAX_ADDRESSES || addresses.contains_key(&address))
        {
            *addresses.entry(address).or_default() += 1;
        }
    }
}

impl Tally {
    fn into_event(self) -> Event {
        let Self { first, count, addresses } = self;
        let elsewhere = count - addresses.values().sum::<u64>();
        let mut addresses = Vec::from_iter(addresses);
        addresses.sort_by_key(|(_, count)| Reverse(*count));
        let sources = addresses.iter().map(|(address, count)| format!("{count} from {address}"));
        let rest = (elsewhere > 0).then(|| format!("{elsewhere} from elsewhere"));
        let sources = sources.chain(rest).collect::<Vec<_>>().join(", ");
        let message = format!("{count} more refusals ({sources}), the first {}", first.message);
        Event { r#type: EventKind::ApiRefusedMany.into(), message, ..first }
    }
}
