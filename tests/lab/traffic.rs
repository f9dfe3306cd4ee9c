//! Counts the requests that Consul serves.

use std::time::Duration;

use anyhow::Result;
use reqwest::Method;
use tokio::time::{sleep, timeout};

use crate::Api;

/// Time for a watcher to finish what a change set off, and for Consul to log it.
const AFTERMATH: Duration = Duration::from_millis(1500);

/// The reads of the catalog and of health that Consul finishes while `change` is made and just after.
pub async fn catalog_reads(
    consul: &Api,
    change: impl Future<Output = Result<()>>,
) -> Result<Vec<String>> {
    let mut monitor = consul
        .request(Method::GET, "/agent/monitor?loglevel=debug")
        .timeout(Duration::MAX)
        .send()
        .await?;
    change.await?;
    sleep(AFTERMATH).await;
    let mut log = Vec::new();
    while let Ok(Ok(Some(chunk))) = timeout(AFTERMATH / 10, monitor.chunk()).await {
        log.extend(chunk);
    }
    let log = String::from_utf8_lossy(&log);
    let requests =
        log.lines().filter_map(|line| line.split_once("method=GET url=")?.1.split(' ').next());
    let is_read = |url: &&str| url.contains("/v1/catalog/") || url.contains("/v1/health/");
    Ok(requests.filter(is_read).map(str::to_owned).collect())
}
