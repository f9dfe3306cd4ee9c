//! Decides which run is due, from how the last one ended.

use std::time::Duration;

use chrono::{DateTime, Utc};
use nomadpaas_shared::model::Hash;
use nomadpaas_shared::model::app::{Component, Module};
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::translate::run::{Action, Run};
use serde::{Deserialize, Serialize};

pub const DRIFTED: &str = "the resource has drifted: it no longer matches its OpenTofu module";

/// A cloud's errors often pass, so a failed run is tried again: after this, and then after twice
/// as long each time.
const FIRST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_mins(30);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RunResult {
    Done,
    Drifted,
    Failed(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LastRun {
    action: Action,
    inputs: Hash,
    pub verdict: RunResult,
    at: DateTime<Utc>,
    /// How many equal runs had failed just before.
    retries: u32,
}

/// What the runs of OpenTofu are to bring about.
#[derive(Clone, Copy)]
pub enum Goal<'a> {
    /// The resource, made from these [`inputs`].
    Present(Hash, &'a Module),
    /// The resource is to be destroyed.
    Absent,
}

/// A hash of all that calls for a new apply when it changes. The drift interval is not part of it.
pub fn inputs(component: &Component) -> Hash {
    let claim = component.claim();
    let module = claim.and_then(|claim| claim.module()).map(|it| (&it.files, &it.credentials));
    Hash::of(&(&component.tasks, claim.map(|it| (&it.parameters, it.deletion_policy)), module))
}

impl LastRun {
    pub fn new(run: &Run, verdict: RunResult, before: Option<&Self>, at: DateTime<Utc>) -> Self {
        let (action, inputs) = (run.action, inputs(&run.component));
        let failed = before
            .filter(|it| (it.action, it.inputs) == (action, inputs) && it.failure().is_some());
        let retries = failed.map_or(0, |it| it.retries.saturating_add(1));
        Self { action, inputs, verdict, at, retries }
    }

    pub fn is_destruction(&self) -> bool {
        self.action == Action::Destroy && self.verdict == RunResult::Done
    }

    pub fn failure(&self) -> Option<&str> {
        match &self.verdict {
            RunResult::Failed(why) => Some(why),
            RunResult::Done | RunResult::Drifted => None,
        }
    }

    /// A clock that is behind the last writer's must not put the next run off for long.
    fn was_longer_ago(&self, pause: Duration, now: DateTime<Utc>) -> bool {
        (now - self.at).abs().to_std().is_ok_and(|elapsed| elapsed >= pause)
    }
}

impl Goal<'_> {
    pub fn is_served_by(self, run: &Run) -> bool {
        self.wants(run.action, inputs(&run.component))
    }

    pub fn due(self, last: Option<&LastRun>, now: DateTime<Utc>) -> Option<Action> {
        let first = if matches!(self, Self::Absent) { Action::Destroy } else { Action::Apply };
        let Some(last) = self.own(last) else { return Some(first) };
        let (action, pause) = match (&last.verdict, self) {
            (RunResult::Failed(_), _) => {
                let pause = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(last.retries));
                (last.action, pause.min(LONGEST_PAUSE))
            }
            (_, Self::Absent) => return None,
            (RunResult::Drifted, Self::Present(_, module)) if module.repairs_drift => {
                return Some(Action::Apply);
            }
            (_, Self::Present(_, module)) => (Action::Check, module.drift_interval),
        };
        last.was_longer_ago(pause, now).then_some(action)
    }

    /// The claim's condition between runs.
    pub fn condition(self, last: Option<&LastRun>) -> Condition {
        let Some(LastRun { action, verdict, .. }) = self.own(last) else {
            return Condition::new(Phase::Pending, "OpenTofu has yet to run");
        };
        let (phase, what, why) = match (verdict, action) {
            (RunResult::Done, _) => {
                return Condition::new(Phase::Healthy, "the resource matches its OpenTofu module");
            }
            (RunResult::Drifted, _) => return Condition::new(Phase::Degraded, DRIFTED),
            (RunResult::Failed(why), Action::Check) => (Phase::Degraded, "check for drift", why),
            (RunResult::Failed(why), Action::Apply) => (Phase::Failed, "apply the module", why),
            (RunResult::Failed(why), Action::Destroy) => {
                (Phase::Failed, "destroy the resource", why)
            }
        };
        Condition::new(phase, format!("OpenTofu could not {what}, and will try again: {why}"))
    }

    /// `last`, if it was a run towards this goal.
    fn own(self, last: Option<&LastRun>) -> Option<&LastRun> {
        last.filter(|last| self.wants(last.action, last.inputs))
    }

    fn wants(self, action: Action, inputs: Hash) -> bool {
        match self {
            Self::Present(wanted, _) => action != Action::Destroy && inputs == wanted,
            Self::Absent => action == Action::Destroy,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn module(repairs_drift: bool) -> Module {
        let (credentials, drift_interval) = ("aws".parse().unwrap(), Duration::from_hours(1));
        Module { files: BTreeMap::new(), credentials, drift_interval, repairs_drift }
    }

    fn ending(action: Action, verdict: RunResult, retries: u32) -> LastRun {
        LastRun { action, inputs: Hash::of(&1), verdict, at: DateTime::UNIX_EPOCH, retries }
    }

    fn due(goal: Goal<'_>, last: &LastRun, seconds: i64) -> Option<Action> {
        goal.due(Some(last), DateTime::from_timestamp(seconds, 0).unwrap())
    }

    #[test]
    fn an_applied_module_is_checked_on_its_timer_and_applied_again_only_for_other_inputs() {
        let (module, applied) = (module(true), ending(Action::Apply, RunResult::Done, 0));
        let [same, other] = [1, 2].map(|inputs| Goal::Present(Hash::of(&inputs), &module));
        assert_eq!(due(same, &applied, 3599), None);
        assert_eq!(due(same, &applied, 3600), Some(Action::Check));
        assert_eq!(due(other, &applied, 0), Some(Action::Apply));
        assert_eq!(due(Goal::Absent, &applied, 0), Some(Action::Destroy));
        let phases = [same, other].map(|goal| goal.condition(Some(&applied)).phase);
        assert_eq!(phases, [Phase::Healthy, Phase::Pending]);
    }

    #[test]
    fn drift_is_repaired_at_once_unless_the_class_says_not_to() {
        let drifted = ending(Action::Check, RunResult::Drifted, 0);
        let (repairing, reporting) = (module(true), module(false));
        let goal = Goal::Present(Hash::of(&1), &reporting);
        assert_eq!(due(Goal::Present(Hash::of(&1), &repairing), &drifted, 0), Some(Action::Apply));
        assert_eq!([0, 3600].map(|it| due(goal, &drifted, it)), [None, Some(Action::Check)]);
        assert_eq!(goal.condition(Some(&drifted)).phase, Phase::Degraded);
    }

    #[test]
    fn a_failed_run_is_tried_again_after_a_pause_that_grows_to_a_limit() {
        for (retries, pause) in [(0, 30), (2, 120), (u32::MAX, 1800)] {
            let failed = ending(Action::Destroy, RunResult::Failed("no".into()), retries);
            let around = [pause - 1, pause].map(|it| due(Goal::Absent, &failed, it));
            assert_eq!(around, [None, Some(Action::Destroy)]);
        }
    }
}
