//! A rollout's gate: the check of whether it may go on, given how its clusters are doing.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{DateTime, Utc};
use humantime_serde::re::humantime::format_duration;
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::ClusterName;

use crate::model::{App, Rollout, Stage, Wait, Wave, World, some_of};

/// How long a cluster must stay `failed` to count. An agent also reports that for a single refused
/// call, and retries within seconds.
const FAILURE_GRACE: Duration = Duration::from_secs(10);

/// How long a cluster must be silent to count. It is longer than agents take to find another
/// replica, or a cluster to elect another writer.
const SILENCE_GRACE: Duration = Duration::from_secs(40);

/// A soak's progress is stored after each tenth of it, within these limits. A hub that is killed
/// loses at most that much, and a long soak writes once a minute.
const MIN_SOAK_STEP: Duration = Duration::from_secs(5);
const MAX_SOAK_STEP: Duration = Duration::from_mins(1);

/// What the agents report of one rollout's clusters at one moment. None of it is stored.
#[derive(Debug, Clone, Default)]
pub struct Observation {
    /// The clusters of the waves that have begun, less those that the app has left since.
    pub clusters: BTreeMap<ClusterName, ClusterObservation>,
    /// How long this hub has been watching. Time without a hub counts against no cluster.
    pub watched: Duration,
    /// One of the [`liveness_peers`] is connected. If none is, the hub may be the one that is cut
    /// off.
    pub is_in_touch: bool,
    /// How long this hub and those before it have seen the current wave healthy.
    pub soaked: Duration,
}

#[derive(Debug, Clone)]
pub struct ClusterObservation {
    pub condition: Condition,
    /// How long it has been in this phase.
    pub lasted: Duration,
}

#[derive(Debug, PartialEq)]
pub struct Judgement {
    /// The failures that the rollout has not recorded yet.
    pub failures: BTreeMap<ClusterName, String>,
    pub next: Next,
}

#[derive(Debug, PartialEq)]
pub enum Next {
    Stay,
    /// The wave is healthy, and the hub has watched this much of its soak time.
    Soak(Duration),
    Pass,
    Fail(String),
}

impl Rollout {
    pub fn judge(&self, observation: &Observation, now: DateTime<Utc>) -> Judgement {
        let unfailed =
            observation.clusters.iter().filter(|(name, _)| !self.failures.contains_key(*name));
        let (mut failures, mut standing) = (BTreeMap::new(), Vec::new());
        for (cluster, observed) in unfailed {
            match self.fault(cluster, observed, observation, now) {
                Some(fault) => drop(failures.insert(cluster.clone(), fault)),
                None => standing.push((cluster, observed.condition.phase)),
            }
        }
        let all = self.failures.iter().chain(&failures);
        let count = all.clone().count();
        let has_all_failed = count > 0
            && self.waves().all(|wave| {
                let has_failed = |it| self.failures.contains_key(it) || failures.contains_key(it);
                wave.clusters.iter().all(has_failed)
            });
        let next = if count > self.max_failures as usize || has_all_failed {
            Next::Fail(some_of(all.map(|(name, fault)| format!("{name}: {fault}")), "; "))
        } else {
            match self.stage() {
                Some(Stage::Wait(wait)) => self.at_wait(wait, now),
                Some(Stage::Wave(wave)) => self.at_wave(wave, &standing, observation.soaked, now),
                None => Next::Pass,
            }
        };
        // A hub that has just started has yet to hear what happened without it.
        let is_unheard = |phase| {
            matches!(phase, Phase::Unknown | Phase::Pending) && observation.watched < SILENCE_GRACE
        };
        let is_in_doubt = match next {
            Next::Pass => standing.iter().any(|(_, it)| *it == Phase::Failed || is_unheard(*it)),
            // A restored hub's rollback could outrank a revision that it has yet to recover.
            Next::Fail(_) => observation.clusters.values().any(|it| is_unheard(it.condition.phase)),
            Next::Stay | Next::Soak(_) => false,
        };
        Judgement { failures, next: if is_in_doubt { Next::Stay } else { next } }
    }

    /// When the stage's clock runs out, if it has one.
    pub fn until(&self) -> Option<DateTime<Utc>> {
        match (self.stage()?, self.soaking_since) {
            (Stage::Wave(_), Some(since)) => Some(since + self.soak),
            (Stage::Wave(wave), None) => Some(self.since + wave.deadline),
            (Stage::Wait(wait), _) => {
                Some(self.since + wait.duration.into_iter().chain(wait.timeout).min()?)
            }
        }
    }

    /// Why `cluster` counts as failed, if it does. Deadlines apply only to the current wave, so a
    /// cluster of an earlier one fails only by reporting a failure.
    fn fault(
        &self,
        cluster: &ClusterName,
        ClusterObservation { condition: Condition { phase, message }, lasted }: &ClusterObservation,
        observation: &Observation,
        now: DateTime<Utc>,
    ) -> Option<String> {
        if *phase == Phase::RolledBack || (*phase == Phase::Failed && *lasted >= FAILURE_GRACE) {
            return Some(message.clone());
        }
        let wave = self.stage()?.wave().filter(|wave| wave.clusters.contains(cluster))?;
        let is_settled = match phase {
            Phase::Healthy => return None,
            Phase::Degraded if self.soaking_since.is_some() => {
                return Some(format!("degraded during the soak: {message}"));
            }
            Phase::Unknown => observation.is_in_touch && *lasted >= SILENCE_GRACE,
            _ => *lasted >= FAILURE_GRACE.min(wave.deadline),
        };
        let start = self.soaking_since.map_or(self.since, |since| since + self.soak);
        let is_overdue = now >= start + wave.deadline && observation.watched >= wave.deadline;
        (is_settled && is_overdue)
            .then(|| format!("not healthy within {}: {message}", format_duration(wave.deadline)))
    }

    fn at_wave(
        &self,
        wave: &Wave,
        standing: &[(&ClusterName, Phase)],
        soaked: Duration,
        now: DateTime<Utc>,
    ) -> Next {
        let mut members = standing.iter().filter(|(name, _)| wave.clusters.contains(*name));
        let has_soak = !self.soak.is_zero() && members.clone().next().is_some();
        match self.soaking_since {
            _ if members.any(|(_, phase)| *phase != Phase::Healthy) => Next::Stay,
            None if has_soak => Next::Soak(Duration::ZERO),
            None => Next::Pass,
            Some(since) => self.in_soak((now - since).to_std().unwrap_or_default(), soaked),
        }
    }

    /// Of the `elapsed` time since the soak began, only the `watched` part counts.
    fn in_soak(&self, elapsed: Duration, watched: Duration) -> Next {
        let soaked = watched.min(elapsed);
        let step = (self.soak / 10).clamp(MIN_SOAK_STEP, MAX_SOAK_STEP);
        if soaked >= self.soak {
            Next::Pass
        } else if elapsed >= self.soaked + step {
            Next::Soak(soaked)
        } else {
            Next::Stay
        }
    }

    fn at_wait(&self, wait: &Wait, now: DateTime<Utc>) -> Next {
        let timeout = wait.timeout.filter(|limit| wait.duration.is_none_or(|it| it > *limit));
        match timeout {
            _ if self.until().is_none_or(|until| now < until) => Next::Stay,
            Some(limit) => Next::Fail(format!(
                "nobody resumed {} within {}",
                wait.place,
                format_duration(limit)
            )),
            None => Next::Pass,
        }
    }
}

/// The clusters that show whether the hub is cut off: it is not if any of them is connected.
///
/// For an app with failover that is the whole fleet. A failover waits for the rollout's end, and
/// the app may have no cluster but the lost one.
pub fn liveness_peers<'a>(
    world: &'a World,
    app: &'a App,
    rollout: &'a Rollout,
) -> impl Iterator<Item = &'a ClusterName> {
    let planned =
        rollout.waves().flat_map(|wave| &wave.clusters).chain(rollout.spread.behind.keys());
    let fleet = app.spec.delivery.failover.is_some().then(|| world.clusters.keys());
    planned.chain(fleet.into_iter().flatten())
}

/// The soak time of one rollout's current wave.
///
/// It runs only between two observations that both found the wave healthy. It starts from the time
/// that the rollout has stored, so a hub that takes over carries on from there.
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
