//! Pings systemd's watchdog while no loop is stuck, so that systemd restarts a hung service.
//!
//! A loop under [`watch`] must call [`progress`] regularly, or wrap a long wait in [`waiting`]. A
//! failed call counts as progress, so an unreachable server causes no restart.
//!
//! A stall is measured in checks, not by the clock. So the time for which the whole process was
//! paused counts against no loop.

use std::convert::Infallible;
use std::future::pending;
use std::pin::pin;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::systemd;

/// How long a loop may make no progress: twice the longest timeout of any call that one makes.
const MAX_STALL: Duration = Duration::from_mins(1);

/// The longest time between two checks, even if the unit's `WatchdogSec` would allow more.
const INTERVAL: Duration = Duration::from_secs(5);

/// The watched loops. Unset if systemd has not enabled the watchdog.
static REGISTRY: OnceLock<Registry> = OnceLock::new();

tokio::task_local! {
    static HEARTBEAT: Arc<Heartbeat>;
}

#[derive(Default)]
struct Registry(Mutex<Vec<Weak<Heartbeat>>>);

#[derive(Default)]
struct Heartbeat {
    name: &'static str,
    missed_checks: AtomicU32,
    waits: AtomicU32,
}

/// Watches `work` for stalls until it ends or is dropped.
pub fn watch<F: Future>(name: &'static str, work: F) -> impl Future<Output = F::Output> {
    Registry::register(REGISTRY.get(), name, work)
}

/// Records progress for the innermost [`watch`] around the caller.
pub fn progress() {
    let _ = HEARTBEAT.try_with(|beat| beat.missed_checks.store(0, Relaxed));
}

/// Awaits `event` without counting the time as a stall. Its arrival counts as progress.
pub async fn waiting<T>(event: impl Future<Output = T>) -> T {
    struct Wait(Arc<Heartbeat>);

    impl Drop for Wait {
        fn drop(&mut self) {
            self.0.missed_checks.store(0, Relaxed);
            self.0.waits.fetch_sub(1, Relaxed);
        }
    }

    let _wait = HEARTBEAT.try_with(|beat| {
        beat.waits.fetch_add(1, Relaxed);
        Wait(Arc::clone(beat))
    });
    event.await
}

/// Like [`waiting`], but the time past `limit` counts as a stall.
pub async fn waiting_up_to<T>(limit: Duration, event: impl Future<Output = T>) -> T {
    let mut event = pin!(event);
    match waiting(timeout(limit, &mut event)).await {
        Ok(outcome) => outcome,
        Err(_) => event.await,
    }
}

/// Runs `service` and pings the watchdog in the same task, so a blocked thread stops the pings.
pub async fn supervise<T>(service: impl Future<Output = T>) -> T {
    let feeding = async {
        let Some(allowed) = sd_notify::watchdog_enabled() else { return pending().await };
        REGISTRY
            .get_or_init(Registry::default)
            .feed(INTERVAL.min(allowed / 3), systemd::alive)
            .await
    };
    tokio::select! {
        biased;
        never = feeding => match never {},
        ended = service => ended,
    }
}

impl Registry {
    fn register<F: Future>(
        registry: Option<&Self>,
        name: &'static str,
        work: F,
    ) -> impl Future<Output = F::Output> + use<F> {
        let beat = Arc::new(Heartbeat { name, ..Heartbeat::default() });
        if let Some(registry) = registry {
            registry.lock().push(Arc::downgrade(&beat));
        }
        HEARTBEAT.scope(beat, work)
    }

    async fn feed(&self, interval: Duration, feed: impl Fn()) -> Infallible {
        let mut logged = Vec::new();
        loop {
            let stuck = self.stuck(interval);
            if stuck.is_empty() {
                feed();
            } else if stuck != logged {
                let names = stuck.join(", ");
                tracing::error!(
                    "no longer notifying the systemd watchdog, so that systemd restarts the \
                     service: no progress for {MAX_STALL:?} in {names}"
                );
            }
            logged = stuck;
            sleep(interval).await;
        }
    }

    /// Counts a missed check for each loop that is not waiting, and returns the stalled ones.
    fn stuck(&self, interval: Duration) -> Vec<&'static str> {
        let mut beats = self.lock();
        beats.retain(|beat| beat.strong_count() > 0);
        (beats.iter().filter_map(Weak::upgrade))
            .filter(|beat| beat.waits.load(Relaxed) == 0)
            .filter(|beat| interval * beat.missed_checks.fetch_add(1, Relaxed) >= MAX_STALL)
            .map(|beat| beat.name)
            .collect()
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Weak<Heartbeat>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use tokio::time::Instant;

    use super::*;

    const LONG: Duration = MAX_STALL.saturating_mul(10);

    /// The longest gap between two pings while `work` runs beside a healthy loop.
    async fn longest_gap(work: impl Future<Output = ()>) -> Duration {
        let registry = Registry::default();
        let (last, longest) = (Cell::new(Instant::now()), Cell::new(Duration::ZERO));
        let feed = || longest.set(longest.get().max(last.replace(Instant::now()).elapsed()));
        let healthy = async {
            loop {
                sleep(MAX_STALL / 2).await;
                progress();
            }
        };
        let work = async {
            Registry::register(Some(&registry), "work", work).await;
            sleep(LONG).await;
        };
        tokio::select! {
            never = registry.feed(INTERVAL, feed) => match never {},
            _ = Registry::register(Some(&registry), "sound", healthy) => unreachable!(),
            () = work => longest.get(),
        }
    }

    #[tokio::test(start_paused = true)]
    async fn one_stuck_loop_starves_it_until_that_ends() {
        let gap = longest_gap(sleep(LONG)).await;
        assert!(gap.abs_diff(MAX_STALL * 9) <= INTERVAL * 2, "{gap:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_wait_excuses_a_loop_only_while_it_lasts() {
        assert_eq!(longest_gap(waiting(sleep(LONG))).await, INTERVAL);

        let overdue = waiting_up_to(LONG, sleep(LONG * 2));
        assert!((LONG / 2..LONG).contains(&longest_gap(overdue).await));
    }
}
