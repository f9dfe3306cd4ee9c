//! How fast the hub reads from one agent.
//!
//! What the hub does not read stays with the agent, held back by QUIC's flow control. An agent
//! merges what it cannot send yet, so nothing is lost.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

/// A megabyte a second, which takes about a fiftieth of a core to read.
const PER_BYTE: Duration = Duration::from_micros(1);

/// Twice as many messages as the busiest agent sends.
const PER_MESSAGE: Duration = Duration::from_millis(10);

/// The burst allowance: enough for the first reports of an agent with 10,000 apps.
const BURST: Duration = Duration::from_secs(10);

pub struct Throttle {
    /// When all that has been spent is paid off.
    even_at: Instant,
}

impl Throttle {
    pub fn new() -> Self {
        Self { even_at: Instant::now() }
    }

    /// Accounts for a message of `bytes`, and returns when the next may be read.
    pub async fn spend(&mut self, bytes: usize) {
        let (now, cost) = (Instant::now(), PER_BYTE * u32::try_from(bytes).unwrap_or(u32::MAX));
        self.even_at = self.even_at.max(now) + PER_MESSAGE + cost;
        if self.even_at > now + BURST {
            sleep_until(self.even_at - BURST).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_goes_through_and_a_flood_is_slowed_to_the_rate() {
        let (mut throttle, start) = (Throttle::new(), Instant::now());
        for _ in 0..50 {
            throttle.spend(150_000).await;
        }
        assert_eq!(start.elapsed(), Duration::ZERO);

        for _ in 0..100 {
            throttle.spend(990_000).await;
        }
        assert_eq!(start.elapsed().as_secs(), 98);
    }
}
