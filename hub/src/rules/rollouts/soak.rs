//! Counting the time for which a hub has seen a wave healthy.

use std::time::Duration;

use nomadpaas_shared::model::status::Phase;

use super::gate::Observation;
use crate::model::{Rollout, Stage};

/// The soak time of one rollout's current wave.
///
/// It runs only between two observations that both found the wave healthy. It starts from the time that
/// the rollout has stored, so a hub that takes over carries on from there.
pub struct SoakClock {
    soaked: Duration,
    /// When the last observation was, if it found the wave healthy.
    last_healthy: Option<Duration>,
}

impl SoakClock {
    pub fn new(rollout: &Rollout) -> Self {
        Self { soaked: rollout.soaked, last_healthy: None }
    }

    /// Takes in an observation made at `now`, which counts from any fixed moment, and returns the
    /// soak time so far. One that comes more than `max_gap` after the last adds nothing, since the
    /// hub was frozen or stuck in between.
    pub fn tick(
        &mut self,
        rollout: &Rollout,
        observation: &Observation,
        now: Duration,
        max_gap: Duration,
    ) -> Duration {
        let is_healthy = rollout.stage().and_then(Stage::wave).is_some_and(|wave| {
            let members = wave.clusters.iter().filter(|it| !rollout.failures.contains_key(*it));
            let mut members = members.filter_map(|name| observation.clusters.get(name));
            members.all(|observed| observed.condition.phase == Phase::Healthy)
        });
        let gap = self.last_healthy.map(|it| now.saturating_sub(it));
        self.last_healthy = is_healthy.then_some(now);
        if rollout.soaking_since.is_none() {
            self.soaked = Duration::ZERO;
        } else if let Some(gap) = gap.filter(|gap| is_healthy && *gap <= max_gap) {
            self.soaked += gap;
        }
        self.soaked
    }
}
