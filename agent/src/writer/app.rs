//! Reconciles one app: its jobs, and the revert to its last good revision when a new one fails.
//!
//! [`plan`] has the decisions. [`jobs`] then takes the same three steps for each Nomad job.

mod failure;
pub mod plan;

use std::time::Duration;

use failure::Attempt;
use nomadpaas_daemon::snapshot::Snapshot;
use nomadpaas_shared::model::intent::{AppIntent, Cause, ObjectKey};
use nomadpaas_shared::model::signed::Verified;
use nomadpaas_shared::model::status::{Condition, Phase, Status};
use nomadpaas_shared::model::{Blob, Generation, Version};
use nomadpaas_shared::names::AppId;
use plan::{Action, FollowUp, Plan, Run};
use tokio::time::Instant;
use tracing::Instrument;

use super::jobs::{self, ApplyOptions, DesiredApp, LostTokens, Observed, Outcome, Verdict};
use super::mesh::Mesh;
use super::{Term, resources, tenants};
use crate::model::certificates::Certificates;
use crate::model::error::{ApiError, ReconcileError, Result};
use crate::model::event_kind::EventKind;
use crate::model::intents::{ClaimApp, DesiredState, Intents};
use crate::model::local::{Adjustments, Revert};
use crate::store::Store;
use crate::store::cluster::failures::LastFailure;
use crate::store::cluster::job_history::{JobHistory, JobVersion};
use crate::store::cluster::mirror::{self, Outdated};
use crate::store::cluster::revisions::Revisions;
use crate::store::cluster::{Records, local};

/// An observation that is older than this when the jobs are planned is made again.
const FRESH: Duration = Duration::from_secs(1);

/// The app's jobs, and when they were read.
type Observation = (Result<Observed, ApiError>, Instant);

/// Reconciles apps for one term.
pub struct Apps<'a> {
    pub term: &'a Term<'a>,
    pub mesh: &'a Mesh<'a>,
    pub certificates: &'a Snapshot<Certificates>,
    pub lost_tokens: LostTokens,
}

impl Apps<'_> {
    /// Returns the app's status, or `None` if there is no intent or override for it.
    pub async fn reconcile(&self, intents: &Intents, id: &AppId) -> Result<Option<Status>> {
        let store = self.term.store;
        // The intent is copied to Consul before anything is changed. To keep a deploy fast, the
        // jobs are read meanwhile, and the older copy is deleted only at the end.
        let copy = async {
            match intents.in_effect.get(&ObjectKey::App(id.clone())) {
                Some(intent) => mirror::add(store, intent).await,
                None => Ok(Outdated::default()),
            }
        };
        let (outdated, observation) = tokio::join!(copy, self.observe(intents, id));
        let (outdated, is_to_run) = (outdated?, observation.is_some());
        let plan = plan::plan(intents, id);
        let status = self.apply(intents, id, plan, observation).await;

        match outdated.delete(store).await {
            // Only a running app is sure to get another pass, and an old copy could revive any
            // other.
            Err(error) if !is_to_run => status.and(Err(error.into())),
            _ => status,
        }
    }

    async fn observe(&self, intents: &Intents, id: &AppId) -> Option<Observation> {
        let DesiredState::Run(app, _) = intents.desired_state(id).1 else { return None };
        Some((jobs::observe(self.term, id, &app.components).await, Instant::now()))
    }

    async fn apply(
        &self,
        intents: &Intents,
        id: &AppId,
        Plan { version, supersedes, action }: Plan<'_>,
        observation: Option<Observation>,
    ) -> Result<Option<Status>> {
        if let Some(intent) = supersedes {
            local::update(self.term.store, Some(id), |decisions| {
                *decisions = decisions.pruned_for(intent).unwrap_or_else(|| decisions.clone());
            })
            .await?;
        }
        let condition = match action {
            Action::Run(run) => {
                self.prepare(intents, run, version).await?;
                return self.run(run, version, observation).await.map(Some);
            }
            Action::Remove(cause, version) => self.remove(intents, id, cause, version).await?,
            Action::Wait(reason) => Condition::new(Phase::Pending, reason),
            Action::Ignore => return Ok(None),
        };
        Ok(Some(Status::new(version, condition)))
    }

    /// Provisions what the app's jobs need first: its environment, and its mesh intentions.
    async fn prepare(
        &self,
        intents: &Intents,
        Run { app, on_hold, .. }: Run<'_>,
        version: Version,
    ) -> Result<()> {
        let (term, id) = (self.term, &app.id);
        // Under a hold this repairs nothing, but still finds out whether jobs log in to Consul.
        if let Err(error) = tenants::require(term, &id.env_id()).await {
            // A deleted tenant may have had an app of this name, which nothing else would remove.
            if !on_hold && tenants::has_previous_owner(term, intents, &id.tenant).await? {
                let cause = tenants::permitted_cause(term, intents, id, Cause::Purged).await?;
                jobs::remove(term, id, cause, version).await?;
                forget_instances(&term.records, id).await?;
            }
            return Err(error);
        }
        if on_hold { Ok(()) } else { self.mesh.require(app).await }
    }

    async fn run(
        &self,
        run: Run<'_>,
        version: Version,
        observation: Option<Observation>,
    ) -> Result<Status> {
        let Run { app, tenant, intent, is_reverted, on_hold } = run;
        let (term, id) = (self.term, &app.id);
        let is_revert = match intent.filter(|it| it.is_rollback) {
            // A cluster that had no earlier revision has yet to run the tasks of this one.
            Some(it) => Revisions::list(term.store, id).await?.has_any_before(it.version.content),
            None => is_reverted,
        };
        let seen = match observation {
            Some((seen, at)) if at.elapsed() < FRESH => seen?,
            _ => jobs::observe(term, id, &app.components).await?,
        };
        if !on_hold && Box::pin(self.lost_tokens.replace_instances(term, app, &seen)).await? {
            return Err(ReconcileError::retry(
                "waiting for new instances, because Consul has lost the tokens of the running ones",
            ));
        }
        let mut attempt = Attempt::new(term, app, tenant.id, version.content, &seen);
        let versions = job_versions(&seen);

        let desired =
            DesiredApp { app, tenant, version, options: ApplyOptions { is_revert, on_hold } };
        let converge = async {
            match ClaimApp::of(app) {
                Some(claim) => resources::reconcile(term, desired, claim, seen).await,
                None => jobs::reconcile(term, desired, seen).await,
            }
        };
        let request_id = intent.and_then(|it| it.request_id.as_ref());
        let span = tracing::error_span!("request", request_id, app = %id);
        let Outcome { status, verdict } = converge.instrument(span).await?;

        let mut condition = status.condition;
        if !on_hold {
            let is_healthy = verdict == Verdict::Passed;
            JobHistory::record(&term.records, id, &versions, app.revision, is_healthy).await?;
            if let Some(intent) = intent {
                condition = self.follow_up(id, intent, &mut attempt, condition, verdict).await?;
            }
            if verdict == Verdict::Failed {
                attempt.retry().await;
            }
        }
        Ok(Status { condition: self.certificates.load().annotate(app, condition), ..status })
    }

    /// Acts on the verdict on the hub's revision, and returns the condition to report.
    async fn follow_up(
        &self,
        id: &AppId,
        intent: &Verified,
        attempt: &mut Attempt<'_>,
        condition: Condition,
        verdict: Verdict,
    ) -> Result<Condition> {
        if verdict == Verdict::Undecided {
            return attempt.annotate(condition).await;
        }
        let (store, content) = (self.term.store, intent.version.content);
        let (revisions, has_passed) =
            (Revisions::list(store, id).await?, verdict == Verdict::Passed);
        let fallback = if has_passed { None } else { revisions.fallback(content).await? };

        match plan::follow_up(has_passed, revisions.has_been_healthy(content), fallback) {
            FollowUp::RecordHealthy { is_first_time } => {
                if is_first_time {
                    attempt.clear_failure(intent).await?;
                }
                revisions.add(&self.term.records, intent).await?;
            }
            FollowUp::Nothing => {}
            FollowUp::SaveFailure => attempt.save_once(&condition.message).await?,
            FollowUp::Revert(good) => {
                attempt.save(&condition.message).await?;
                revert(store, id, content, good, &condition).await?;
                return Err(ReconcileError::retry(
                    "waiting for the last good revision to be restored",
                ));
            }
        }
        Ok(condition)
    }

    async fn remove(
        &self,
        intents: &Intents,
        id: &AppId,
        cause: Cause,
        version: Version,
    ) -> Result<Condition> {
        let cause = tenants::permitted_cause(self.term, intents, id, cause).await?;
        let condition = jobs::remove(self.term, id, cause, version).await?;
        self.mesh.clean_up().await;
        if condition.phase == Phase::Healthy {
            forget(&self.term.records, intents, id).await?;
        }
        Ok(condition)
    }
}

fn job_versions(seen: &Observed) -> Vec<JobVersion> {
    let jobs = seen.values().filter_map(|it| it.job.as_ref()).map(|job| JobVersion {
        id: job.stub.id.clone(),
        index: job.stub.job_modify_index,
        is_task: job.r#type == "batch" && job.periodic.is_none(),
    });
    jobs.collect()
}

/// Records the revert as a local decision, so that every node goes back to the `good` revision.
async fn revert(
    store: &Store,
    id: &AppId,
    failed: Generation,
    good: AppIntent,
    failure: &Condition,
) -> Result<()> {
    let message = format!("went back to revision {}: {}", good.revision, failure.message);
    let good = AppIntent { source: Blob::default(), ..good };
    let revert = Revert { failed, reason: failure.message.clone(), good };
    let is_new = local::update(store, Some(id), |decisions| {
        let is_new = decisions.revert.as_ref().is_none_or(|it| it.failed < failed);
        if is_new {
            decisions.revert = Some(revert.clone().into());
        }
        is_new
    });
    if is_new.await? {
        let about = ObjectKey::App(id.clone());
        store.journal.record(EventKind::AppRevert, Some(&about), &message).await;
    }
    Ok(())
}

/// Deletes the records and local decisions that could bring a removed app back.
async fn forget(records: &Records<'_>, intents: &Intents, id: &AppId) -> Result<()> {
    let store = records.store;
    forget_instances(records, id).await?;
    Revisions::list(store, id).await?.clear(records).await?;
    if let Some(seen) = intents.overlay.get(Some(id)) {
        local::update(store, Some(id), |decisions| {
            if decisions.serial == seen.serial {
                (decisions.r#override, decisions.revert, decisions.abandoned) = (None, None, false);
                decisions.adjustments = Adjustments::default();
            }
        })
        .await?;
    }
    Ok(())
}

async fn forget_instances(records: &Records<'_>, id: &AppId) -> Result<()> {
    LastFailure::delete(records, id).await?;
    JobHistory::delete(records, id).await
}
