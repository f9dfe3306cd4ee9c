//! Leaves other replicas room to commit.
//!
//! A replica whose commit conflicts must catch up before it tries again. Against one that commits
//! without a break, it would lose every time.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

/// How long a replica may keep the store to itself.
const RUN: Duration = Duration::from_millis(200);

/// A break lasts this many commits: enough for a failed one, two reads and a new one, and to spare.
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

    /// Takes a break if this replica has been committing for [`RUN`]. Changes are batched
    /// meanwhile, so that costs little throughput.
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
