//! Waiting for conditions. A probe is a closure that returns `Ok` once the condition holds, and
//! until then an error that describes what it saw.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::{Instant, sleep};

/// Several times what the slowest step, a lock's fail-over, takes on two busy cores.
const DEADLINE: Duration = Duration::from_secs(90);

/// Short enough not to show in a test's duration, long enough to leave the CPU to the clusters.
const POLL: Duration = Duration::from_millis(100);

/// A long wait probes less often, since the suite is short of CPU. Its pause is a twentieth of the
/// time waited so far, up to this.
const SLOWEST_POLL: Duration = Duration::from_millis(500);

/// Probes until it succeeds, or fails with the last state seen.
pub async fn eventually<T>(what: &str, probe: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    within(DEADLINE, what, probe).await
}

/// [`eventually`] with another deadline, for a test that checks how long something takes.
pub async fn within<T>(
    limit: Duration,
    what: &str,
    mut probe: impl AsyncFnMut() -> Result<T>,
) -> Result<T> {
    let start = Instant::now();
    loop {
        match probe().await {
            Ok(value) => return Ok(value),
            Err(last) if start.elapsed() >= limit => {
                return Err(last.context(format!("waited {limit:?} until {what}; last seen")));
            }
            Err(_) => sleep((start.elapsed() / 20).clamp(POLL, SLOWEST_POLL)).await,
        }
    }
}

/// Probes for the whole of `period`, and fails as soon as the probe does.
pub async fn throughout(
    period: Duration,
    what: &str,
    mut probe: impl AsyncFnMut() -> Result<()>,
) -> Result<()> {
    let start = Instant::now();
    while start.elapsed() < period {
        probe().await.with_context(|| format!("{what}, but only for {:?}", start.elapsed()))?;
        sleep(POLL * 5).await;
    }
    Ok(())
}
