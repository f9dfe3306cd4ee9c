//! When to read every service again.

use std::time::Duration;

use tokio::time::Instant;

/// A change can hide behind another one that was explained, and is then found within this time.
const LAZY_SWEEP: Duration = Duration::from_secs(30);

/// The longest that an unexplained change waits for the checks to explain it.
const MAX_GRACE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Sweeps {
    /// Consul's index of the latest change to any service.
    listed: u64,
    /// The index of the latest change that has been read.
    explained: u64,
    swept: u64,
    /// As long as the last sweep took: waiting that long for a cheaper way at most doubles the cost.
    grace: Duration,
    soon: Option<Instant>,
    lazily: Option<Instant>,
}

impl Sweeps {
    /// After a restore the index falls, and nothing that was read before counts any more.
    /// Returns whether the index moved.
    pub fn listed(&mut self, index: u64) -> bool {
        if index < self.listed {
            (self.explained, self.swept) = (0, 0);
        }
        std::mem::replace(&mut self.listed, index) != index
    }

    pub fn explained(&mut self, index: u64) {
        self.explained = self.explained.max(index);
    }

    pub fn swept(&mut self, took: Duration) {
        self.explained(self.listed);
        (self.swept, self.grace) = (self.listed, took.min(MAX_GRACE));
    }

    pub fn due(&mut self, now: Instant) -> Option<Instant> {
        self.soon = (self.listed > self.explained).then(|| self.soon.unwrap_or(now + self.grace));
        self.lazily = (self.listed > self.swept).then(|| self.lazily.unwrap_or(now + LAZY_SWEEP));
        self.soon.or(self.lazily)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOOK: Duration = Duration::from_millis(20);

    #[test]
    fn only_a_change_that_nothing_explains_is_swept_for_at_once() {
        let (mut sweeps, now) = (Sweeps::default(), Instant::now());
        sweeps.listed(5);
        sweeps.swept(TOOK);
        assert_eq!(sweeps.due(now), None);
        sweeps.listed(6);
        assert_eq!(sweeps.due(now), Some(now + TOOK));
        sweeps.explained(6);
        assert_eq!(sweeps.due(now), Some(now + LAZY_SWEEP));
    }

    #[test]
    fn an_index_that_fell_is_unexplained() {
        let (mut sweeps, now) = (Sweeps::default(), Instant::now());
        sweeps.listed(50);
        sweeps.swept(TOOK);
        // A cursor that sees the index fall starts over from 0.
        sweeps.listed(0);
        sweeps.listed(7);
        assert_eq!(sweeps.due(now), Some(now + TOOK));
    }
}
