//! A queue of objects, ordered by when each is due.

use std::collections::{BTreeMap, BTreeSet};

use nomadpaas_shared::model::intent::ObjectKey;
use tokio::time::Instant;

/// Holds each object once, at the earliest time that was asked for, and hands none out twice at a
/// time. So a burst of wake-ups costs one pass, and a wake-up during a pass is not lost.
#[derive(Default)]
pub struct Queue {
    due: BTreeMap<ObjectKey, Instant>,
    /// The entries of `due` that are not busy.
    by_time: BTreeSet<(Instant, ObjectKey)>,
    busy: BTreeSet<ObjectKey>,
}

impl Queue {
    pub fn schedule(&mut self, key: ObjectKey, at: Instant) {
        if self.due.get(&key).is_some_and(|due| *due <= at) {
            return;
        }
        if let Some(later) = self.due.insert(key.clone(), at) {
            self.by_time.remove(&(later, key.clone()));
        }
        if !self.busy.contains(&key) {
            self.by_time.insert((at, key));
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.by_time.first().map(|(at, _)| *at)
    }

    /// The object that is due first, which is then busy until it is [`done`](Self::done).
    pub fn take(&mut self) -> Option<ObjectKey> {
        let (_, key) = self.by_time.pop_first()?;
        self.due.remove(&key);
        self.busy.insert(key.clone());
        Some(key)
    }

    pub fn done(&mut self, key: &ObjectKey) {
        self.busy.remove(key);
        if let Some(at) = self.due.get(key) {
            self.by_time.insert((*at, key.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn key(name: &str) -> ObjectKey {
        ObjectKey::Tenant(name.parse().unwrap())
    }

    #[test]
    fn wake_ups_merge_into_the_earliest() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        for (name, seconds) in [("a", 9), ("b", 5), ("a", 1), ("a", 7)] {
            queue.schedule(key(name), now + Duration::from_secs(seconds));
        }
        assert_eq!(
            [queue.take(), queue.take(), queue.take()],
            [Some(key("a")), Some(key("b")), None]
        );
    }

    #[test]
    fn a_wake_up_during_a_pass_waits_for_its_end() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        queue.schedule(key("a"), now);
        queue.take();
        queue.schedule(key("a"), now);
        assert_eq!(queue.next_due(), None);
        queue.done(&key("a"));
        assert_eq!(queue.take(), Some(key("a")));
    }
}
