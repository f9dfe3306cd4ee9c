//! Steady requests for a host that may move between clusters.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use nomadpaas_lab::{Cluster, Reply};
use tokio::time::{Instant, sleep};

const PAUSE: Duration = Duration::from_millis(25);

/// Runs `work` while asking every node of the cluster that has `host`, and fails if a request does.
///
/// As a global load balancer would, the visitor starts on the first cluster and stays there until
/// that no longer knows the host. The other cluster must then answer at once.
pub async fn throughout(
    clusters: &[Cluster; 2],
    host: &str,
    work: impl Future<Output = Result<()>>,
) -> Result<()> {
    let (start, mut served, mut moves) = (Instant::now(), 0, 0);
    let visits = async {
        let mut current = 0;
        loop {
            let get = async |cluster: usize| {
                let nodes = &clusters[cluster].nodes;
                nodes[served % nodes.len()].get(host, "/").await
            };
            let mut reply = get(current).await;
            if reply.as_ref().is_ok_and(|it| it.status == 404) {
                (current, moves) = (1 - current, moves + 1);
                reply = get(current).await;
            }
            if let Err(error) = reply.and_then(Reply::success) {
                let (name, after) = (&clusters[current].name, start.elapsed());
                return anyhow!("a request to {name} failed after {after:.1?}: {error:#}");
            }
            served += 1;
            sleep(PAUSE).await;
        }
    };
    tokio::select! {
        outcome = work => outcome?,
        failure = visits => return Err(failure),
    }
    println!(
        "{served} requests served in {:.0?} over {moves} moves, and none failed",
        start.elapsed()
    );
    ensure!(served > 0, "there was no load");
    Ok(())
}
