//! Leaves other replicas room to commit.
//!
//! One that has lost a race must catch up before it tries again. Against a replica that commits
//! without a break, it would lose every time.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

/// How long a replica may keep the store to itself.
const RUN: Duration = Duration::from_millis(200);

/// A failed commit, two reads and a new commit, with time to spare.
const COMMITS_IN_A_BREAK: u32 = 6;

const SHORTEST_BREAK: Duration = Duration::from_millis(10);

pub struct Backoff {
    busy_since: Instant,
    /// When a break that began after the last commit would be over.
    rested_at: Instant,
}

impl Backoff {
    pub fn new() -> Self {
        Self { busy_since: Instant::now(), rested_at: Instant::now() }
    }

    /// Changes gather meanwhile, so a break costs little throughput.
    pub async fn give_way(&mut self) {
        if Instant::now() < self.rested_at {
            if self.busy_since.elapsed() < RUN {
                return;
            }
            sleep_until(self.rested_at).await;
        }
        self.busy_since = Instant::now();
    }

    pub fn committed(&mut self, started: Instant) {
        let pause = (started.elapsed() * COMMITS_IN_A_BREAK).clamp(SHORTEST_BREAK, RUN);
        self.rested_at = Instant::now() + pause;
    }
}
