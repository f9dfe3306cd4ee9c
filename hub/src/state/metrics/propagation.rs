//! How long changes take to reach agents.

use chrono::Utc;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::{Generation, Version};

use super::METRICS;

/// A change that is this much older than a link's last rest may still have been on its way to disk.
const COMMIT_MICROS: u64 = 1_000_000;

/// Times one link's intents from their generation, which is the clock at their change.
///
/// It leaves out those that are older than the link's last rest. They waited for something else:
/// for the agent to connect, or for their wave.
#[derive(Default)]
pub struct Stopwatch {
    rested: Option<u64>,
    sent: u64,
    timed: Vec<Generation>,
}

impl Stopwatch {
    /// The agent has all that there is.
    pub fn rest(&mut self) {
        self.rested = Some(now());
    }

    pub fn start(&mut self, batch: &[(ObjectKey, Version)]) {
        let since = self.rested.map_or(u64::MAX, |it| it.saturating_sub(COMMIT_MICROS));
        let changes = batch.iter().map(|(_, version)| version.latest());
        self.timed = changes.filter(|change| change.0 >= since).collect();
        self.sent = batch.len() as u64;
    }

    pub fn stop(&mut self) {
        METRICS.intents.inc_by(self.sent);
        let now = now();
        for change in std::mem::take(&mut self.timed) {
            let took = std::time::Duration::from_micros(now.saturating_sub(change.0));
            METRICS.propagation_seconds.observe(took.as_secs_f64());
        }
    }
}

fn now() -> u64 {
    Generation::at(Utc::now()).0
}
