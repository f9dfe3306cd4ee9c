//! The time of day, watched for jumps.
//!
//! Generations keep rising whatever the clock does, so a jump reorders nothing. It does move every
//! expiry, and an operator needs to hear of that.

use chrono::{DateTime, TimeDelta, Utc};
use nomadpaas_shared::model::Generation;
use tokio::time::Instant;

/// More than NTP steps a healthy clock by.
const JUMP: TimeDelta = TimeDelta::minutes(1);

pub struct Clock {
    read: fn() -> DateTime<Utc>,
    /// The last reading, beside the same moment on a clock that cannot jump.
    last: (DateTime<Utc>, Instant),
}

impl Clock {
    pub fn new(read: fn() -> DateTime<Utc>) -> Self {
        Self { read, last: (read(), Instant::now()) }
    }

    /// `highest` is the store's last generation, which is never less than the time of its making.
    pub fn start(highest: Generation) -> Self {
        let clock = Self::new(Utc::now);
        let last_change = i64::try_from(highest.0).ok().and_then(DateTime::from_timestamp_micros);
        if let Some(last_change) = last_change.filter(|time| *time - clock.last.0 > JUMP) {
            tracing::error!(
                "the store's last change is dated {last_change}, which is in the future: \
                 the clock is behind now, or was ahead then"
            );
        }
        clock
    }

    pub fn now(&mut self) -> DateTime<Utc> {
        let now = (self.read)();
        if let Some(jump) = self.advance(now, Instant::now()) {
            tracing::error!("{jump}; tokens, keys and certificates expire by the new time");
        }
        now
    }

    fn advance(&mut self, now: DateTime<Utc>, steady: Instant) -> Option<String> {
        let error = now - (self.last.0 + (steady - self.last.1));
        self.last = (now, steady);
        let way = if error > TimeDelta::zero() { "forward" } else { "back" };
        let seconds = error.num_seconds().abs();
        (error.abs() > JUMP).then(|| format!("the clock jumped {way} by {seconds} s, to {now}"))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_jump_either_way_is_reported_once_and_passing_time_never() {
        let (start, hour) = (Instant::now(), Duration::from_hours(1));
        let mut clock = Clock { read: Utc::now, last: (DateTime::UNIX_EPOCH, start) };
        let mut read = |shown: u32, passed: u32| {
            clock.advance(DateTime::UNIX_EPOCH + hour * shown, start + hour * passed)
        };
        assert_eq!(read(1, 1), None);
        assert!(read(4, 2).unwrap().contains("forward by 7200 s"));
        assert_eq!(read(5, 3), None);
        assert!(read(4, 3).unwrap().contains("back by 3600 s"));
    }
}
