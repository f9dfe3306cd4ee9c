//! What the writer has ordered, as the cluster's store holds it: one sealed record for each host.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use nomadpaas_shared::certificate::Bundle;
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::names::HostPattern;
use serde::{Deserialize, Serialize};

use crate::Agent;
use crate::clients::backoff::Retry;
use crate::clients::consul::Cursor;
use crate::model::error::Setback;
use crate::node::certificates::data_key;
use crate::store::cluster::{self, Records};

/// An authority that is about to expire issues ever shorter certificates, without end.
const SHORTEST_USE: TimeDelta = TimeDelta::seconds(5);

pub type Shelf = BTreeMap<HostPattern, Slot>;

/// The default is that of a host with no record.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Slot {
    pub index: u64,
    pub record: Record,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub issued: Option<Arc<Issued>>,
    /// The orders since then.
    pub attempts: Option<Attempts>,
}

impl Stored for Record {
    const FORMAT: u32 = 1;
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Issued {
    pub host: HostPattern,
    pub issuer: String,
    pub at: DateTime<Utc>,
    pub bundle: Bundle,
}

impl Stored for Issued {
    const FORMAT: u32 = 1;
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attempts {
    pub issuer: String,
    pub count: u32,
    pub next_at: DateTime<Utc>,
    /// Why the last one that came to an end failed.
    pub failure: Option<String>,
}

impl Issued {
    /// Two thirds of the way from its arrival, not from its start, which authorities backdate.
    pub fn renew_at(&self) -> DateTime<Utc> {
        self.at + ((self.bundle.summary.not_after - self.at) / 3 * 2).max(SHORTEST_USE)
    }
}

/// Keeps [`Agent::shelf`] current.
pub async fn follow(agent: &Agent) -> Infallible {
    // A new data key may open records that were taken for empty, and must not be ordered again.
    agent.identity.rotated.drive_on(|it| it.data_keys.len(), |_| read_anew(agent)).await
}

async fn read_anew(agent: &Agent) -> Infallible {
    agent.shelf.store(None);
    let (prefix, mut cursor, mut retry) = (prefix(agent), Cursor::default(), Retry::local());
    loop {
        let pairs = agent.consul.watch_tree(&prefix, &mut cursor).await;
        if let Some(pairs) = agent.board.outcome("shelf", pairs) {
            let slots = pairs.into_iter().filter_map(|pair| {
                let host = pair.key.strip_prefix(&prefix)?.parse().ok()?;
                // One that does not open is ordered again, and so replaced.
                let record = data_key(agent).open(&pair.key, &pair.value).unwrap_or_default();
                Some((host, Slot { index: pair.modify_index, record }))
            });
            let shelf = Some(slots.collect());
            if shelf != *agent.shelf.load() {
                agent.shelf.store(shelf);
            }
            retry.reset();
        }
        // A burst of orders is then read at once.
        retry.pause().await;
    }
}

/// Replaces or deletes the record that is at `index`, and returns its new index.
pub async fn swap(
    records: &Records<'_>,
    host: &HostPattern,
    index: u64,
    record: Option<&Record>,
) -> Result<u64, Setback> {
    let path = format!("{}{host}", prefix(records.agent));
    records.swap(&path, index, record.map(|it| data_key(records.agent).seal(&path, it))).await
}

fn prefix(agent: &Agent) -> String {
    cluster::key(agent, "certificates/")
}
