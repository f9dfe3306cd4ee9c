//! Feeds systemd's watchdog for as long as no loop is stuck.
//!
//! A loop under [`watch`] has to show [`progress`], or be [`waiting`] for what is not its own
//! affair. A call that failed is progress too, so a server that is away starves nothing.
//!
//! Silence is counted in the feeder's own rounds. So the loops read no clock, and time for which
//! the whole process was paused is held against none of them.

use std::convert::Infallible;
use std::future::pending;
use std::pin::pin;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::systemd;

/// Twice the longest deadline of any one call that a loop makes.
const PATIENCE: Duration = Duration::from_mins(1);

/// The longest between two rounds, whatever the unit would allow.
const ROUND: Duration = Duration::from_secs(5);

/// Unset unless there is a watchdog to feed.
static WATCHED: OnceLock<Watched> = OnceLock::new();

tokio::task_local! {
    static PULSE: Arc<Pulse>;
}

#[derive(Default)]
struct Watched(Mutex<Vec<Weak<Pulse>>>);

#[derive(Default)]
struct Pulse {
    name: &'static str,
    silent_rounds: AtomicU32,
    waits: AtomicU32,
}

/// Holds `work` to account from now until it ends or is dropped.
pub fn watch<F: Future>(name: &'static str, work: F) -> impl Future<Output = F::Output> {
    Watched::enrol(WATCHED.get(), name, work)
}

/// Says that the innermost work under [`watch`] has got a step further.
pub fn progress() {
    let _ = PULSE.try_with(|pulse| pulse.silent_rounds.store(0, Relaxed));
}

/// Lets `event` take as long as it does. That it has come is progress.
pub async fn waiting<T>(event: impl Future<Output = T>) -> T {
    struct Wait(Arc<Pulse>);

    impl Drop for Wait {
        fn drop(&mut self) {
            self.0.silent_rounds.store(0, Relaxed);
            self.0.waits.fetch_sub(1, Relaxed);
        }
    }

    let _wait = PULSE.try_with(|pulse| {
        pulse.waits.fetch_add(1, Relaxed);
        Wait(Arc::clone(pulse))
    });
    event.await
}

/// [`waiting`] for what has to come in the end. Past `limit`, the silence counts again.
pub async fn waiting_up_to<T>(limit: Duration, event: impl Future<Output = T>) -> T {
    let mut event = pin!(event);
    match waiting(timeout(limit, &mut event)).await {
        Ok(outcome) => outcome,
        Err(_) => event.await,
    }
}

/// Runs `service` with the watchdog fed beside it, in the same task: what blocks one stops both.
pub async fn supervise<T>(service: impl Future<Output = T>) -> T {
    let feeding = async {
        let Some(allowed) = sd_notify::watchdog_enabled() else { return pending().await };
        WATCHED.get_or_init(Watched::default).feed(ROUND.min(allowed / 3), systemd::alive).await
    };
    tokio::select! {
        biased;
        never = feeding => match never {},
        ended = service => ended,
    }
}

impl Watched {
    fn enrol<F: Future>(
        among: Option<&Self>,
        name: &'static str,
        work: F,
    ) -> impl Future<Output = F::Output> + use<F> {
        let pulse = Arc::new(Pulse { name, ..Pulse::default() });
        if let Some(watched) = among {
            watched.lock().push(Arc::downgrade(&pulse));
        }
        PULSE.scope(pulse, work)
    }

    async fn feed(&self, round: Duration, feed: impl Fn()) -> Infallible {
        let mut logged = Vec::new();
        loop {
            let stuck = self.stuck(round);
            if stuck.is_empty() {
                feed();
            } else if stuck != logged {
                let names = stuck.join(", ");
                tracing::error!("starving the watchdog: no progress for {PATIENCE:?} in {names}");
            }
            logged = stuck;
            sleep(round).await;
        }
    }

    /// Counts one more round.
    fn stuck(&self, round: Duration) -> Vec<&'static str> {
        let mut pulses = self.lock();
        pulses.retain(|pulse| pulse.strong_count() > 0);
        (pulses.iter().filter_map(Weak::upgrade))
            .filter(|pulse| pulse.waits.load(Relaxed) == 0)
            .filter(|pulse| round * pulse.silent_rounds.fetch_add(1, Relaxed) >= PATIENCE)
            .map(|pulse| pulse.name)
            .collect()
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Weak<Pulse>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use tokio::time::Instant;

    use super::*;

    const LONG: Duration = PATIENCE.saturating_mul(10);

    /// The longest that the watchdog goes unfed while `work` runs beside a sound loop.
    async fn longest_fast(work: impl Future<Output = ()>) -> Duration {
        let watched = Watched::default();
        let (last, longest) = (Cell::new(Instant::now()), Cell::new(Duration::ZERO));
        let feed = || longest.set(longest.get().max(last.replace(Instant::now()).elapsed()));
        let sound = async {
            loop {
                sleep(PATIENCE / 2).await;
                progress();
            }
        };
        let work = async {
            Watched::enrol(Some(&watched), "work", work).await;
            sleep(LONG).await;
        };
        tokio::select! {
            never = watched.feed(ROUND, feed) => match never {},
            _ = Watched::enrol(Some(&watched), "sound", sound) => unreachable!(),
            () = work => longest.get(),
        }
    }

    #[tokio::test(start_paused = true)]
    async fn one_stuck_loop_starves_it_until_that_ends() {
        let fast = longest_fast(sleep(LONG)).await;
        assert!(fast.abs_diff(PATIENCE * 9) <= ROUND * 2, "{fast:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_wait_excuses_a_loop_only_while_it_lasts() {
        assert_eq!(longest_fast(waiting(sleep(LONG))).await, ROUND);

        let overdue = waiting_up_to(LONG, sleep(LONG * 2));
        assert!((LONG / 2..LONG).contains(&longest_fast(overdue).await));
    }
}
