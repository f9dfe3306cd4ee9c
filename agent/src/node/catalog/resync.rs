//! Schedules a resync, which reads every service again.
//!
//! Consul's services index shows that some service changed, but not which. A change is *explained*
//! once a service is read that has that index. Two changes close together move the index only once
//! for a blocking query, so the earlier one can be missed until a resync.

use std::time::Duration;

use tokio::time::Instant;

/// How long after a burst of changes to resync, since one of them may have been missed.
const AFTER_BURST: Duration = Duration::from_secs(30);

/// How long after a single change to resync. It rarely masks another, which would have to land
/// while Consul is waking the query.
const AUDIT: Duration = Duration::from_mins(10);

/// The longest that an unexplained change waits for a service read to explain it, before a resync.
const MAX_GRACE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct ResyncSchedule {
    /// Consul's index of the latest change to any service.
    listed: u64,
    /// The index of the latest change that has been read.
    explained: u64,
    resynced: u64,
    /// Whether, since the last resync, changes came in a burst or one was never read at its index.
    may_have_missed: bool,
    /// How long an unexplained change waits: as long as the last resync took, up to `MAX_GRACE`.
    grace: Duration,
    soon: Option<Instant>,
    after_burst: Option<Instant>,
    audit: Option<Instant>,
}

impl ResyncSchedule {
    /// Records the services index, and returns whether it moved. A lower index means that Consul
    /// was restored, so earlier reads no longer count.
    pub fn listed(&mut self, index: u64, is_isolated: bool) -> bool {
        if index == self.listed {
            return false;
        }
        if index < self.listed {
            (self.explained, self.resynced) = (0, 0);
        }
        self.may_have_missed |= !is_isolated || self.explained < self.listed;
        self.listed = index;
        self.may_have_missed |= self.explained > index;
        true
    }

    pub fn explained(&mut self, index: u64) {
        self.may_have_missed |= self.explained < self.listed && index > self.listed;
        self.explained = self.explained.max(index);
    }

    pub fn resynced(&mut self, took: Duration) {
        self.explained = self.explained.max(self.listed);
        (self.resynced, self.may_have_missed, self.grace) =
            (self.listed, false, took.min(MAX_GRACE));
    }

    pub fn due(&mut self, now: Instant) -> Option<Instant> {
        let timers = [
            (&mut self.soon, self.listed > self.explained, self.grace),
            (&mut self.after_burst, self.may_have_missed, AFTER_BURST),
            (&mut self.audit, self.listed > self.resynced, AUDIT),
        ];
        let running = timers.into_iter().filter_map(|(timer, is_running, period)| {
            *timer = is_running.then(|| timer.unwrap_or(now + period));
            *timer
        });
        running.min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GRACE: Duration = Duration::from_millis(70);

    /// How soon a resync is due after the changes, each an index, whether it was isolated, and the
    /// index of the read that followed.
    fn due_after(changes: &[(u64, bool, Option<u64>)]) -> Option<Duration> {
        let (mut schedule, now) = (ResyncSchedule::default(), Instant::now());
        schedule.listed(10, false);
        schedule.resynced(GRACE);
        for (index, is_isolated, read) in changes {
            schedule.listed(*index, *is_isolated);
            read.inspect(|index| schedule.explained(*index));
        }
        schedule.due(now).map(|due| due - now)
    }

    #[test]
    fn a_resync_is_due_as_soon_as_a_change_may_have_been_missed() {
        assert_eq!(due_after(&[(10, true, None)]), None);
        assert_eq!(due_after(&[(11, true, Some(11)), (15, true, Some(15))]), Some(AUDIT));
        assert_eq!(due_after(&[(11, false, Some(11))]), Some(AFTER_BURST));
        assert_eq!(due_after(&[(11, true, Some(12))]), Some(AFTER_BURST));
        assert_eq!(due_after(&[(11, true, None), (15, true, Some(15))]), Some(AFTER_BURST));
        assert_eq!(due_after(&[(11, true, None)]), Some(GRACE));
        assert_eq!(due_after(&[(3, false, None)]), Some(GRACE));
    }
}
