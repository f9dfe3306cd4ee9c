//! A resource that an OpenTofu module makes.
//!
//! Each apply, check and destruction is one run of a batch job. A run is recorded before it is
//! registered, and one that has begun is always left to end.

mod access;
mod plan;
mod runner;
mod state;

use chrono::Utc;
use nomadpaas_shared::model::app::{Component, Module};
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::status::{Condition, Phase, Readiness, Status};
use nomadpaas_shared::translate::run::{Action, Run};
use plan::{Goal, LastRun, RunResult};
use runner::{Progress, Runner};
use serde::{Deserialize, Serialize};
use state::State;
use uuid::Uuid;

use super::Pass;
use super::record::ClaimEntry;
use crate::model::event_kind::EventKind;
use crate::store::cluster::local;
use crate::writer::Result;
use crate::writer::jobs::{DesiredApp, Outcome, Verdict};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cloud {
    state: State,
    /// The component to destroy the resource with, since a tombstone has no module. It is the last
    /// one that was applied or, until one has been, the last one that was tried.
    basis: Option<Component>,
    run: Option<Run>,
    last: Option<LastRun>,
}

impl Cloud {
    /// What to retain for a later claim, which must begin by applying its module.
    pub fn without_last_run(self) -> Self {
        Self { last: None, ..self }
    }
}

pub async fn reconcile(pass: &Pass<'_>, module: &Module) -> Result<Outcome> {
    let mut entry = pass.entry().await?;
    let mut claim_entry = pass.claim_entry(&mut entry).await?;
    let DesiredApp { app, tenant, version, options } = pass.desired;
    let state = State::new(pass.term.store, tenant, &app.id, &pass.claim.class);
    let blank = Cloud { state, basis: None, run: None, last: None };
    let cloud = claim_entry.record.cloud.clone().unwrap_or(blank);
    let goal = Goal::Present(plan::inputs(pass.component), module);

    let mut controller = Controller { claim_entry: &mut claim_entry, cloud };
    let condition = if options.on_hold {
        goal.condition(controller.cloud.last.as_ref())
    } else {
        let condition = controller.advance(goal, pass.component).await.unwrap_or_else(Into::into);
        controller.claim_entry.ensure_connection().await?;
        condition
    };
    let synced = condition.phase == Phase::Healthy;
    let resource = Some(Readiness { ready: claim_entry.has_connection(), synced });
    // The verdict is never `Failed`, so there is no revert: an older module could destroy what the
    // newer one has made.
    let status = Status { resource, ..Status::new(version, condition) };
    Ok(Outcome { status, verdict: Verdict::passed_if(synced) })
}

/// Cleans up after a removed claim, and if it `destroys`, destroys the resource and its state.
/// Returns a condition until that is done.
pub async fn release(
    claim_entry: &mut ClaimEntry<'_, '_>,
    destroys: bool,
) -> Result<Option<Condition>> {
    let Some(cloud) = claim_entry.record.cloud.clone() else { return Ok(None) };
    let consul = claim_entry.term.consul;
    let mut controller = Controller { claim_entry, cloud };
    if let Some(condition) = controller.follow(destroys.then_some(Goal::Absent)).await? {
        return Ok(Some(condition));
    }
    let Cloud { state, basis, last, .. } = controller.cloud.clone();
    if let Some(basis) = basis.filter(|_| destroys && !last.is_some_and(|it| it.is_destruction()))
        && state.read(consul).await?.has_resources()
    {
        return controller.start(Goal::Absent, &basis).await.map(Some);
    }
    controller.claim_entry.fence().await?;
    controller.runner().clear().await?;
    if destroys {
        state.delete(consul).await?;
    }
    Ok(None)
}

/// Takes one claim's runs a step further. `cloud` is a working copy of the one in the claim's
/// record.
struct Controller<'k, 'a, 'e> {
    claim_entry: &'k mut ClaimEntry<'a, 'e>,
    cloud: Cloud,
}

impl<'e> Controller<'_, '_, 'e> {
    fn runner(&self) -> Runner<'e> {
        Runner::new(self.claim_entry.term, self.claim_entry.id, self.cloud.state.clone())
    }

    async fn advance(&mut self, goal: Goal<'_>, component: &Component) -> Result<Condition> {
        match self.follow(Some(goal)).await? {
            Some(condition) => Ok(condition),
            None => self.start(goal, component).await,
        }
    }

    /// Checks on the recorded run, and records its result. Returns a condition while it is under
    /// way.
    async fn follow(&mut self, goal: Option<Goal<'_>>) -> Result<Option<Condition>> {
        let Some(run) = self.cloud.run.clone() else { return Ok(None) };

        let runner = self.runner();
        match runner.observe(&run).await? {
            Progress::Running => return Ok(Some(self.during(&run, goal))),
            Progress::Unplaced(why) if goal.is_some_and(|goal| goal.is_served_by(&run)) => {
                let phase =
                    if run.action == Action::Check { Phase::Degraded } else { Phase::Progressing };
                let unplaced = why
                    .map(|why| Condition::new(phase, format!("OpenTofu needs to run, but {why}")));
                return Ok(Some(unplaced.unwrap_or_else(|| self.during(&run, goal))));
            }
            Progress::Unplaced(_) | Progress::Lost => {
                self.claim_entry.fence().await?;
                runner.clear().await?;
                // The run may have changed the resource, so the last result no longer counts.
                if run.action != Action::Check {
                    self.cloud.last = None;
                }
            }
            Progress::Ended(verdict) => {
                self.claim_entry.fence().await?;
                runner.revoke_access().await?;
                self.conclude(run, verdict).await?;
            }
        }
        self.cloud.run = None;
        self.claim_entry.record.cloud = Some(self.cloud.clone());
        self.claim_entry.save().await.map(|()| None)
    }

    /// The claim's condition while `run` is under way.
    fn during(&self, run: &Run, goal: Option<Goal<'_>>) -> Condition {
        let last = self.cloud.last.as_ref();
        let doing = match (run.action, goal) {
            (Action::Check, Some(goal)) if goal.is_served_by(run) => return goal.condition(last),
            (Action::Check, _) => "checking for drift",
            (Action::Apply, _) => "applying the module",
            (Action::Destroy, _) => "destroying the resource",
        };
        let again = last.and_then(LastRun::failure).map(|why| format!(", after a failure: {why}"));
        Condition::new(
            Phase::Progressing,
            format!("OpenTofu is {doing}{}", again.unwrap_or_default()),
        )
    }

    /// Takes in the result of a run that has ended: its outputs, or the drift that it found.
    async fn conclude(&mut self, run: Run, mut verdict: RunResult) -> Result<()> {
        let cx = self.claim_entry.term;
        if (run.action, &verdict) == (Action::Apply, &RunResult::Done) {
            match self.cloud.state.read(cx.consul).await?.outputs() {
                Ok(outputs) => self.claim_entry.set_connection(&outputs),
                Err(why) => verdict = RunResult::Failed(why),
            }
            self.cloud.basis = Some(run.component.clone());
        }
        let before = self.cloud.last.take();
        if verdict == RunResult::Drifted && before.as_ref().is_none_or(|it| it.verdict != verdict) {
            let about = ObjectKey::App(self.claim_entry.id.clone());
            cx.store.journal.record(EventKind::ResourceDrift, Some(&about), plan::DRIFTED).await;
        }
        self.cloud.last = Some(LastRun::new(&run, verdict, before.as_ref(), Utc::now()));
        Ok(())
    }

    /// Starts the run that is due, if one is.
    async fn start(&mut self, goal: Goal<'_>, component: &Component) -> Result<Condition> {
        let Some(action) = goal.due(self.cloud.last.as_ref(), Utc::now()) else {
            return Ok(goal.condition(self.cloud.last.as_ref()));
        };
        let run = Run { id: Uuid::new_v4(), action, component: component.clone() };
        let runner = self.runner();
        let launch = match runner.prepare(&run).await? {
            Ok(launch) => launch,
            Err(lack) => return Ok(Condition::new(Phase::Pending, lack)),
        };
        local::confirm_not_on_hold(self.claim_entry.term.store, self.claim_entry.id).await?;

        if !self.claim_entry.has_connection() {
            self.cloud.basis = Some(component.clone());
        }
        self.cloud.run = Some(run.clone());
        self.claim_entry.record.cloud = Some(self.cloud.clone());
        self.claim_entry.fence().await?;
        runner.launch(launch).await?;
        Ok(self.during(&run, Some(goal)))
    }
}
