//! Steady requests through the nodes' proxies, while a test does something else.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use crate::Node;

/// The pause between requests. It is short enough to catch a brief gap in routing, and leaves most
/// of the CPU to the clusters.
const PAUSE: Duration = Duration::from_millis(25);

/// What one node answered.
#[derive(Default)]
struct Tally {
    served: u32,
    /// Each kind of failure: how often it came, and how long into the load it first did.
    failures: BTreeMap<String, (u32, Duration)>,
}

/// Runs `work` while asking each of `nodes` for `host`, and fails if any request does.
pub async fn under_load<T>(
    nodes: &[Node],
    host: &str,
    what: &str,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let start = Instant::now();
    let mut tallies: Vec<_> = nodes.iter().map(|_| Tally::default()).collect();
    let visits = nodes.iter().zip(&mut tallies).map(|(node, tally)| visit(node, host, tally));
    let outcome = tokio::select! {
        outcome = Box::pin(work) => outcome,
        _ = join_all(visits) => unreachable!("the load has no end"),
    };
    let served: Vec<_> = tallies.iter().map(|tally| tally.served).collect();
    println!("{what}: {served:?} requests served in {:.0?}", start.elapsed());
    let outcome = outcome.map_err(|error| error.context(what.to_owned()))?;
    for (node, Tally { served, failures }) in nodes.iter().zip(tallies) {
        let name = node.name();
        ensure!(served > 0 && failures.is_empty(), "{what}: {name} failed with {failures:#?}");
    }
    Ok(outcome)
}

async fn visit(node: &Node, host: &str, tally: &mut Tally) {
    let start = Instant::now();
    loop {
        match node.get(host, "/").await.and_then(crate::Reply::success) {
            Ok(_) => tally.served += 1,
            Err(error) => {
                tally.failures.entry(format!("{error:#}")).or_insert((0, start.elapsed())).0 += 1;
            }
        }
        sleep(PAUSE).await;
    }
}
