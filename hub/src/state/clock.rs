//! The time of day, watched for jumps.
//!
//! Generations keep rising whatever the clock does, so a jump reorders nothing. It does move every
//! expiry, and an operator needs to hear of that.
//!
//! Deleting cannot be undone, so it goes by the *trusted time*. That follows the time of day, but
//! runs at most twice as fast as a clock that cannot jump, and is stored with every commit. After a
//! day's stop it takes a day to catch up. A clock that is a year ahead for an hour moves it by two hours.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use tokio::time::Instant;

use super::{Head, State};
use crate::model::StoreError;

/// More than NTP steps a healthy clock by.
const JUMP: TimeDelta = TimeDelta::minutes(1);

/// A clock that has not jumped for this long is trusted in full. Otherwise a hub that was first
/// started with its clock in 1970 would never delete anything.
const SETTLED: Duration = Duration::from_hours(30 * 24);

/// How far the stored trusted time may trail on an idle hub, which makes no commits.
const STALE: TimeDelta = TimeDelta::days(1);

pub struct Clock {
    read: fn() -> DateTime<Utc>,
    /// The last reading, beside the same moment on a clock that cannot jump.
    last: (DateTime<Utc>, Instant),
    /// The last jump, or else the start of this process.
    steady_since: Instant,
    /// The trusted time at the last reading. It never goes back, even when the clock does.
    pub trusted: DateTime<Utc>,
}

impl Clock {
    pub fn new(read: fn() -> DateTime<Utc>) -> Self {
        let (now, steady) = (read(), Instant::now());
        Self { read, last: (now, steady), steady_since: steady, trusted: now }
    }

    /// Carries on from the store's last commit, if it has had one.
    pub fn start(head: Option<Head>) -> Self {
        let clock = Self::new(Utc::now);
        let Some(head) = head else { return clock };
        // A generation is at least the time when it was issued, in microseconds.
        let micros = i64::try_from(head.generation.0).ok();
        let (last_change, now) = (micros.and_then(DateTime::from_timestamp_micros), clock.last.0);
        if let Some(last_change) = last_change.filter(|time| *time - now > JUMP) {
            tracing::error!(
                "the store's last change is dated {last_change}, which is in the future: \
                 the clock is behind now, or was ahead then"
            );
        }
        let trusted = head.trusted_time.or(last_change.map(|time| time.min(now)));
        Self { trusted: trusted.unwrap_or(now), ..clock }
    }

    pub fn now(&mut self) -> DateTime<Utc> {
        let now = (self.read)();
        if let Some(jump) = self.advance(now, Instant::now()) {
            tracing::error!("{jump}; tokens, keys and certificates are judged by the new time");
        }
        now
    }

    /// How far the last reading was ahead of the trusted time.
    pub fn lead(&self) -> TimeDelta {
        (self.last.0 - self.trusted).max(TimeDelta::zero())
    }

    fn advance(&mut self, now: DateTime<Utc>, steady: Instant) -> Option<String> {
        let passed = steady - self.last.1;
        let error = now - (self.last.0 + passed);
        self.last = (now, steady);
        if error.abs() > JUMP {
            self.steady_since = steady;
        }
        let is_settled = steady - self.steady_since >= SETTLED;
        let believed = if is_settled { now } else { now.min(self.trusted + passed * 2) };
        self.trusted = self.trusted.max(believed);

        let way = if error > TimeDelta::zero() { "forward" } else { "back" };
        let seconds = error.num_seconds().abs();
        (error.abs() > JUMP).then(|| format!("the clock jumped {way} by {seconds} s, to {now}"))
    }
}

impl State {
    /// The time to delete by: the time of day, unless that has run ahead of the trusted time.
    pub async fn trusted_now(&self) -> DateTime<Utc> {
        let clock = &mut self.0.queue.lock().await.clock;
        clock.now() - clock.lead()
    }

    /// Stores the trusted time, if no commit has done so lately.
    pub async fn save_trusted_time(&self) -> Result<(), StoreError> {
        let save = |queue: &mut super::WriteQueue| {
            let stored = queue.tip.head.and_then(|head| head.trusted_time);
            if stored.is_some_and(|stored| queue.clock.trusted - stored > STALE) {
                queue.add(Vec::new());
            }
        };
        self.submit(save).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads the clock when it shows the first number of hours, and the second have really passed.
    /// Gives the report of a jump, and the hour to delete by.
    fn reader() -> impl FnMut(u32, u32) -> (Option<String>, i64) {
        let (start, hour, zero) = (Instant::now(), Duration::from_hours(1), DateTime::UNIX_EPOCH);
        let mut clock =
            Clock { read: Utc::now, last: (zero, start), steady_since: start, trusted: zero };
        move |shown, passed| {
            let jump = clock.advance(zero + hour * shown, start + hour * passed);
            (jump, i64::from(shown) - clock.lead().num_hours())
        }
    }

    #[test]
    fn a_jump_either_way_is_reported_once_and_passing_time_never() {
        let mut read = reader();
        assert_eq!(read(1, 1).0, None);
        assert!(read(4, 2).0.unwrap().contains("forward by 7200 s"));
        assert_eq!(read(5, 3).0, None);
        assert!(read(4, 3).0.unwrap().contains("back by 3600 s"));
    }

    #[test]
    fn the_trusted_time_follows_a_jump_slowly_and_believes_it_after_a_month() {
        let mut read = reader();
        assert_eq!(read(1000, 1000).1, 1000);
        assert_eq!(read(10_001, 1001).1, 1002, "a long uptime earns no credit");
        assert_eq!(read(1001, 1001).1, 1001);
        assert_eq!(read(5, 1002).1, 5);
        assert_eq!(read(1003, 1003).1, 1003, "a clock that was behind costs nothing");
        assert_eq!(read(10_004, 1004).1, 1005);
        assert_eq!(read(10_724, 1724).1, 10_724);
    }
}
