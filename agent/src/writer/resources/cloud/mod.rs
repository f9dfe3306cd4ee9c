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
use plan::{Ending, Goal, Verdict};
use runner::{Progress, Runner};
use serde::{Deserialize, Serialize};
use state::State;
use uuid::Uuid;

use super::Pass;
use super::record::Holding;
use crate::model::error::ReconcileError;
use crate::store::cluster::local;
use crate::writer::jobs::{self, Outcome};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cloud {
    state: State,
    /// What a destruction goes by, since a removal has no module: the last that was applied, or
    /// until one has been, the last that was tried.
    basis: Option<Component>,
    run: Option<Run>,
    last: Option<Ending>,
}

impl Cloud {
    /// For the claim that takes it over, which begins by applying its module.
    pub fn at_rest(self) -> Self {
        Self { last: None, ..self }
    }
}

pub async fn reconcile(pass: &Pass<'_>, module: &Module) -> Result<Outcome, ReconcileError> {
    let mut entry = pass.entry().await?;
    let mut holding = pass.holding(&mut entry).await?;
    let state = || State::new(pass.term.cx, pass.tenant, &pass.app.id, &pass.claim.class);
    let blank = || Cloud { state: state(), basis: None, run: None, last: None };
    let cloud = holding.record.cloud.clone().unwrap_or_else(blank);
    let goal = Goal::Have(plan::inputs(pass.component), module);

    let mut keeper = Controller { holding: &mut holding, cloud };
    let condition = if pass.options.on_hold {
        goal.standing(keeper.cloud.last.as_ref())
    } else {
        let condition = keeper.advance(goal, pass.component).await.unwrap_or_else(Into::into);
        keeper.holding.keep_connection().await?;
        condition
    };
    let synced = condition.phase == Phase::Healthy;
    let resource = Some(Readiness { ready: holding.has_connection(), synced });
    // There is no going back: an older module could destroy what the newer one has made.
    Ok(Outcome {
        status: Status { resource, ..Status::new(pass.version, condition) },
        verdict: jobs::Verdict::passed_if(synced),
    })
}

/// Returns a condition until no run is left, and if it `destroys`, no resource and no state.
pub async fn release(
    holding: &mut Holding<'_, '_>,
    destroys: bool,
) -> Result<Option<Condition>, ReconcileError> {
    let Some(cloud) = holding.record.cloud.clone() else { return Ok(None) };
    let (cx, id) = (holding.term.cx, holding.id);
    let mut keeper = Controller { holding, cloud };
    if let Some(condition) = keeper.follow(destroys.then_some(Goal::Gone)).await? {
        return Ok(Some(condition));
    }
    let Cloud { state, basis, last, .. } = keeper.cloud.clone();
    if let Some(basis) = basis.filter(|_| destroys && !last.is_some_and(|it| it.is_destruction()))
        && state.read(cx).await?.has_resources()
    {
        return keeper.start(Goal::Gone, &basis).await.map(Some);
    }
    keeper.holding.fence().await?;
    Runner::new(cx, id, &state).clear().await?;
    if destroys {
        state.delete(cx).await?;
    }
    Ok(None)
}

struct Controller<'k, 'a, 'e> {
    holding: &'k mut Holding<'a, 'e>,
    cloud: Cloud,
}

impl Controller<'_, '_, '_> {
    async fn advance(
        &mut self,
        goal: Goal<'_>,
        component: &Component,
    ) -> Result<Condition, ReconcileError> {
        match self.follow(Some(goal)).await? {
            Some(condition) => Ok(condition),
            None => self.start(goal, component).await,
        }
    }

    /// Sees to the recorded run. Returns a condition while that goes on.
    async fn follow(
        &mut self,
        goal: Option<Goal<'_>>,
    ) -> Result<Option<Condition>, ReconcileError> {
        let Some(run) = self.cloud.run.clone() else { return Ok(None) };
        let (cx, id, state) = (self.holding.term.cx, self.holding.id, self.cloud.state.clone());
        let runner = Runner::new(cx, id, &state);
        match runner.observe(&run).await? {
            Progress::Running => return Ok(Some(self.during(&run, goal))),
            Progress::Unplaced(why) if goal.is_some_and(|goal| goal.is_served_by(&run)) => {
                let phase =
                    if run.action == Action::Check { Phase::Degraded } else { Phase::Progressing };
                let unplaced =
                    why.map(|why| Condition::new(phase, format!("OpenTofu is due, and {why}")));
                return Ok(Some(unplaced.unwrap_or_else(|| self.during(&run, goal))));
            }
            Progress::Unplaced(_) | Progress::Lost => {
                self.holding.fence().await?;
                runner.clear().await?;
                // It may have done anything, so what came before it no longer counts.
                if run.action != Action::Check {
                    self.cloud.last = None;
                }
            }
            Progress::Ended(verdict) => {
                self.holding.fence().await?;
                runner.withdraw_access().await?;
                self.conclude(run, verdict).await?;
            }
        }
        self.cloud.run = None;
        self.save().await.map(|()| None)
    }

    fn during(&self, run: &Run, goal: Option<Goal<'_>>) -> Condition {
        let last = self.cloud.last.as_ref();
        let doing = match (run.action, goal) {
            (Action::Check, Some(goal)) if goal.is_served_by(run) => return goal.standing(last),
            (Action::Check, _) => "checking for drift",
            (Action::Apply, _) => "applying the module",
            (Action::Destroy, _) => "destroying the resource",
        };
        let again = last.and_then(Ending::failure).map(|why| format!(", after a failure: {why}"));
        Condition::new(
            Phase::Progressing,
            format!("OpenTofu is {doing}{}", again.unwrap_or_default()),
        )
    }

    async fn conclude(&mut self, run: Run, mut verdict: Verdict) -> Result<(), ReconcileError> {
        let cx = self.holding.term.cx;
        if (run.action, &verdict) == (Action::Apply, &Verdict::Done) {
            match self.cloud.state.read(cx).await?.outputs() {
                Ok(outputs) => self.holding.set_connection(&outputs),
                Err(why) => verdict = Verdict::Failed(why),
            }
            self.cloud.basis = Some(run.component.clone());
        }
        let before = self.cloud.last.take();
        if verdict == Verdict::Drifted && before.as_ref().is_none_or(|it| it.verdict != verdict) {
            let about = ObjectKey::App(self.holding.id.clone());
            cx.store.journal.record("resource.drift", Some(&about), plan::DRIFTED).await;
        }
        self.cloud.last = Some(Ending::new(&run, verdict, before.as_ref(), Utc::now()));
        Ok(())
    }

    /// Starts the run that is due, if one is.
    async fn start(
        &mut self,
        goal: Goal<'_>,
        component: &Component,
    ) -> Result<Condition, ReconcileError> {
        let (cx, id, state) = (self.holding.term.cx, self.holding.id, self.cloud.state.clone());
        let Some(action) = goal.due(self.cloud.last.as_ref(), Utc::now()) else {
            return Ok(goal.standing(self.cloud.last.as_ref()));
        };
        let run = Run { id: Uuid::new_v4(), action, component: component.clone() };
        let runner = Runner::new(cx, id, &state);
        let launch = match runner.prepare(&run).await? {
            Ok(launch) => launch,
            Err(lack) => return Ok(Condition::new(Phase::Pending, lack)),
        };
        local::confirm_not_on_hold(cx.store, id).await?;

        if !self.holding.has_connection() {
            self.cloud.basis = Some(component.clone());
        }
        self.cloud.run = Some(run.clone());
        self.holding.record.cloud = Some(self.cloud.clone());
        self.holding.fence().await?;
        runner.launch(launch).await?;
        Ok(self.during(&run, Some(goal)))
    }

    async fn save(&mut self) -> Result<(), ReconcileError> {
        self.holding.record.cloud = Some(self.cloud.clone());
        self.holding.save().await
    }
}
