//! Pauses between attempts.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

const FIRST: Duration = Duration::from_millis(250);

/// Each pause is double the last, up to a cap, and then stretched at random by up to as much again.
/// The stretch comes after the cap, so agents that failed together never fall into step.
pub struct Backoff {
    cap: Duration,
    pauses: ExponentialBackoff,
}

impl Backoff {
    /// For dialling the hub. The cap is high, since a whole fleet may be dialling at once.
    pub fn remote() -> Self {
        Self::up_to(Duration::from_secs(5))
    }

    /// For calling Nomad and Consul. The cap is low, since routes go stale while the agent waits.
    pub fn local() -> Self {
        Self::up_to(Duration::from_secs(1))
    }

    fn up_to(cap: Duration) -> Self {
        let builder = ExponentialBuilder::new().with_min_delay(FIRST).with_max_delay(cap);
        Self { cap, pauses: builder.with_jitter().without_max_times().build() }
    }

    pub async fn pause(&mut self) {
        tokio::time::sleep(self.pauses.next().unwrap_or(self.cap)).await;
    }

    pub fn reset(&mut self) {
        *self = Self::up_to(self.cap);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn pauses_at_the_cap_are_still_spread_out() {
        let Backoff { cap, pauses } = Backoff::remote();
        let late: BTreeSet<_> = pauses.skip(10).take(20).collect();
        assert!(late.len() > 10, "{late:?}");
        assert!(late.iter().all(|pause| (cap..=cap * 2).contains(pause)), "{late:?}");
    }
}
