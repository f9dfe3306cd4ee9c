//! What the writer has ordered, as the cluster's store holds it: one sealed record for each host.

use std::convert::Infallible;

use nomadpaas_shared::names::HostPattern;

use crate::Agent;
use crate::clients::backoff::Retry;
use crate::clients::consul::Cursor;
use crate::model::certificates::orders::{Record, Slot};
use crate::model::error::Setback;
use crate::store::cluster::{self, Records};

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
                let record = agent.data_key().open(&pair.key, &pair.value).unwrap_or_default();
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
    records.swap(&path, index, record.map(|it| records.agent.data_key().seal(&path, it))).await
}

fn prefix(agent: &Agent) -> String {
    cluster::key(agent, "certificates/")
}
