//! The real hub and the real agents, on virtual time, under seeded faults.
//!
//! A seed gives a script of changes and faults, of [`upkeep`], [`delivery`] or [`disasters`]. The hub's rules,
//! duties, sync and merge, and the agents' ledgers, locks, planners and writers are the product's own
//! code. Only the [`network`], [`consul`] and [`nomad`] are models, and each script's oracle judges
//! what happens to Nomad's jobs.
//!
//! `SEEDS=100000` runs more seeds, and `SEEDS=417..418` one, with its history. `RUST_LOG` adds the
//! product's own logs.

#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking, as the test does")]

mod consul;
mod delivery;
mod disasters;
mod history;
mod hub;
mod image;
mod network;
mod node;
mod nomad;
mod process;
mod scene;
mod upkeep;

use std::cell::Cell;
use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::{Mutex, Once};
use std::{env, panic, thread};

use anyhow::anyhow;
use fastrand::Rng;
use history::History;
use tokio::runtime::Builder;
use tokio::task::LocalSet;
use tracing_subscriber::EnvFilter;

/// What happened, a line for each step and each write to Nomad, and the first rule that was broken.
struct Run {
    history: Vec<String>,
    verdict: anyhow::Result<()>,
}

thread_local! {
    /// Tokio keeps a task's panic to itself.
    static HAS_PANICKED: Cell<bool> = const { Cell::new(false) };
}

fn simulate(seed: u64) -> Run {
    run(seed, async |history| play(seed, history).await)
}

fn run(seed: u64, script: impl AsyncFnOnce(&History) -> anyhow::Result<()>) -> Run {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            HAS_PANICKED.set(true);
            print(info);
        }));
    });
    // The product's own jitter draws on this.
    fastrand::seed(seed);
    let runtime = Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let _clock = runtime.enter();
    let history = History::new();
    let played = AssertUnwindSafe(|| LocalSet::new().block_on(&runtime, script(&history)));
    let converged = panic::catch_unwind(played);
    let converged = match (converged, HAS_PANICKED.take()) {
        (Ok(converged), false) => converged,
        _ => Err(anyhow!("it panicked")),
    };
    Run { verdict: history.verdict().and(converged), history: history.lines() }
}

/// The other scripts run for several times as long as upkeep, so each gets one seed in five.
async fn play(seed: u64, history: &History) -> anyhow::Result<()> {
    let mut dice = Rng::with_seed(seed);
    if seed % 5 == 4 {
        Box::pin(delivery::play(history, &mut dice)).await
    } else if seed % 5 == 2 {
        Box::pin(disasters::play(history, &mut dice)).await
    } else {
        Box::pin(upkeep::play(history, &mut dice)).await
    }
}

fn seeds() -> Range<u64> {
    let text = env::var("SEEDS").unwrap_or_else(|_| "1000".into());
    let (first, end) = text.split_once("..").unwrap_or(("0", &text));
    let number = |text: &str| text.parse().expect("SEEDS is COUNT or FIRST..END");
    number(first)..number(end)
}

#[test]
fn nothing_acknowledged_is_lost_or_undone_or_deleted_unasked_and_all_converges() {
    if let Ok(filter) = EnvFilter::try_from_default_env() {
        tracing_subscriber::fmt().with_env_filter(filter).without_time().with_ansi(false).init();
    }
    // It runs on virtual time, so it can make do with the CPU that the other tests leave idle.
    rustix::process::nice(19).unwrap();
    let (seeds, failures) = (Mutex::new(seeds()), Mutex::new(Vec::new()));
    let next = || seeds.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while let Some(seed) = next() {
                    if let Run { history, verdict: Err(fault) } = simulate(seed) {
                        eprintln!("seed {seed}: {fault:#}");
                        failures.lock().unwrap().push((history.len(), seed, history));
                    }
                }
            });
        }
    });

    let failures = failures.into_inner().unwrap();
    if let Some((_, seed, history)) = failures.iter().min() {
        panic!("{} seeds failed; the shortest is {seed}:\n{}", failures.len(), history.join("\n"));
    }
}

#[test]
fn a_seed_always_plays_out_the_same() {
    for seed in 0..10 {
        let history = simulate(seed).history;
        assert!(history.iter().any(|line| line.contains(" runs ")), "{history:#?}");
        assert_eq!(history, simulate(seed).history, "seed {seed}");
    }
}

#[test]
fn scripts_too_rare_for_the_first_thousand_seeds_pass() {
    let cases = [
        (10_511, "a slow writer's stop that Nomad refuses"),
        (34_023, "two restores that bring a tenant back before its apps are removed"),
        (61_681, "two restores that bring a tenant back before its apps are removed"),
        (58_804, "a resume on a restored hub"),
        (3_850, "two restores after an app came back to its old copy"),
        (11_141, "two restores after an app came back to its old copy"),
        (5_797, "a volume that a replaced writer made"),
        (9_927, "a restore of Consul in the middle of an eviction"),
    ];
    for (seed, case) in cases {
        let Run { history, verdict } = simulate(seed);
        assert!(verdict.is_ok(), "seed {seed}, {case}: {verdict:?}\n{}", history.join("\n"));
    }
}
