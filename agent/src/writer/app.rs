//! One pass over an app: its jobs, and going back to its last good revision when a new one fails.

mod failure;

use std::time::Duration;

use failure::Attempt;
use nomadpaas_daemon::snapshot::Snapshot;
use nomadpaas_shared::model::app::{Component, Kind};
use nomadpaas_shared::model::intent::{AppIntent, Cause, ObjectKey};
use nomadpaas_shared::model::signed::Verified;
use nomadpaas_shared::model::status::{Condition, Phase, Status};
use nomadpaas_shared::model::{Blob, Generation};
use nomadpaas_shared::names::{AppId, SecretId};
use tokio::time::Instant;
use tracing::Instrument;

use super::mesh::Mesh;
use crate::model::certificates::Certificates;
use crate::model::error::{ApiError, ReconcileError};
use crate::model::intents::{DesiredState, Intents};
use crate::model::local::{Adjustments, Replacement, Revert};
use crate::store::cluster::failures::LastFailure;
use crate::store::cluster::job_history::{JobHistory, JobVersion};
use crate::store::cluster::local;
use crate::store::cluster::mirror::{self, Outdated};
use crate::store::cluster::revisions::Revisions;
use crate::writer::jobs::{self, ApplyOptions, Observed, Outcome, Verdict};
use crate::writer::tenants::Tenants;
use crate::writer::{Context, Term, resources};

/// A pass that has waited longer than this since it looked at the jobs looks again.
const FRESH: Duration = Duration::from_secs(1);

/// `None` for an app that nothing is wanted of.
pub async fn reconcile(
    term: &Term<'_>,
    tenants: &Tenants<'_>,
    (mesh, certificates): (&Mesh<'_>, &Snapshot<Certificates>),
    intents: &Intents,
    id: &AppId,
) -> Result<Option<Status>, ReconcileError> {
    let cx = term.cx;
    let copy = async {
        match intents.in_effect.get(&ObjectKey::App(id.clone())) {
            Some(intent) => mirror::add(cx.store, intent).await,
            None => Ok(Outdated::default()),
        }
    };
    let look = async {
        let DesiredState::Run(app, _) = intents.desired_state(id).1 else { return None };
        Some((jobs::observe(cx, id, &app.components).await, Instant::now()))
    };
    // A deploy waits for as few of Consul's writes as it can: looking changes nothing, and the
    // older copy can go afterwards.
    let (outdated, observation) = tokio::join!(copy, look);
    let (outdated, is_to_run) = (outdated?, observation.is_some());
    let status = carry_out(term, tenants, (mesh, certificates), intents, id, observation).await;
    match outdated.delete(cx.store).await {
        // Only an app that runs is sure of another pass, and a copy left over could bring one back.
        Err(error) if !is_to_run => status.and(Err(error.into())),
        _ => status,
    }
}

async fn carry_out(
    term: &Term<'_>,
    tenants: &Tenants<'_>,
    (mesh, certificates): (&Mesh<'_>, &Snapshot<Certificates>),
    intents: &Intents,
    id: &AppId,
    observation: Option<(Result<Observed, ApiError>, Instant)>,
) -> Result<Option<Status>, ReconcileError> {
    let (cx, intent, replacement) = (term.cx, intents.app(id), intents.replacement(id));
    let on_hold = intents.overlay.hold_on(id).is_some();
    if let (Some(decisions), Some(intent)) = (intents.overlay.get(Some(id)), intent)
        && decisions.outlived_by(intent).is_some()
    {
        local::amend(cx.store, Some(id), |decisions| {
            *decisions = decisions.outlived_by(intent).unwrap_or_else(|| decisions.clone());
        })
        .await?;
    }

    let (version, desired_state) = intents.desired_state(id);
    let condition = match desired_state {
        DesiredState::Run(app, tenant) => {
            // On hold it repairs nothing, but still finds out whether jobs log in to Consul.
            if let Err(error) = tenants.require(&id.env_id()).await {
                // The earlier tenant may have had an app of this name, which nothing else would end.
                if !on_hold && tenants.has_previous_owner(intents, &id.tenant).await? {
                    let cause = tenants.permitted_cause(intents, id, Cause::Purged).await?;
                    jobs::remove(term, id, cause, version).await?;
                    forget_instances(term, id).await?;
                }
                return Err(error);
            }
            if !on_hold {
                mesh.require(app).await?;
            }
            let is_revert = match (replacement, intent) {
                (Some(replacement), _) => matches!(replacement, Replacement::Revert(_)),
                // A cluster that the app comes to afterwards has yet to run its tasks.
                (None, Some(intent)) if intent.is_rollback => {
                    Revisions::list(cx.store, id).await?.has_any_before(intent.version.content)
                }
                (None, _) => false,
            };
            let seen = match observation {
                Some((seen, at)) if at.elapsed() < FRESH => seen,
                _ => jobs::observe(cx, id, &app.components).await,
            };
            let seen = seen?;
            if !on_hold && Box::pin(tenants.logins.replace_instances(cx, app, &seen)).await? {
                return Err(ReconcileError::retry(
                    "waiting for new instances, as Consul has lost their tokens",
                ));
            }
            let mut attempt = Attempt::new(term, app, tenant.id, version.content, &seen);
            let versions = job_versions(&seen);
            let options = ApplyOptions { is_revert, on_hold };
            let request_id =
                intent.filter(|_| replacement.is_none()).and_then(|it| it.request_id.as_ref());
            let span = tracing::error_span!("request", request_id, app = %id);
            let Outcome { status, verdict } =
                resources::reconcile(term, app, tenant, version, options, seen)
                    .instrument(span)
                    .await?;
            let mut condition = status.condition;
            if !on_hold {
                let is_healthy = verdict == Verdict::Passed;
                JobHistory::note(&term.records, id, &versions, app.revision, is_healthy).await?;
                if let Some(intent) = intent.filter(|_| replacement.is_none()) {
                    condition = judge(term, id, intent, &mut attempt, condition, verdict).await?;
                }
                if verdict == Verdict::Failed {
                    attempt.retry().await;
                }
            }
            let condition = certificates.load().qualify(app, condition);
            return Ok(Some(Status { condition, ..status }));
        }
        DesiredState::Remove(_) if on_hold => Condition::new(Phase::Pending, "it is to be removed"),
        DesiredState::Remove(cause) => {
            let version = version.max(intents.end_of_tenant(&id.tenant).unwrap_or(version));
            let cause = tenants.permitted_cause(intents, id, cause).await?;
            let condition = jobs::remove(term, id, cause, version).await?;
            mesh.clean_up().await;
            if condition.phase == Phase::Healthy {
                forget(term, intents, id).await?;
            }
            condition
        }
        DesiredState::Leave if intent.is_none() && replacement.is_none() => return Ok(None),
        DesiredState::Leave => Condition::new(Phase::Pending, "waiting for its tenant"),
    };
    Ok(Some(Status::new(version, condition)))
}

fn job_versions(seen: &Observed) -> Vec<JobVersion> {
    let jobs = seen.values().filter_map(|it| it.job.as_ref()).map(|job| JobVersion {
        id: job.stub.id.clone(),
        index: job.stub.job_modify_index,
        is_task: job.r#type == "batch" && job.periodic.is_none(),
    });
    jobs.collect()
}

/// Acts on how the hub's revision is doing, and returns the condition to report.
async fn judge(
    term: &Term<'_>,
    id: &AppId,
    intent: &Verified,
    attempt: &mut Attempt<'_>,
    condition: Condition,
    verdict: Verdict,
) -> Result<Condition, ReconcileError> {
    let cx = term.cx;
    if verdict == Verdict::Undecided {
        let is_starting = condition.phase == Phase::Progressing;
        return if is_starting { attempt.qualify(condition).await } else { Ok(condition) };
    }
    let (revisions, content) = (Revisions::list(cx.store, id).await?, intent.version.content);
    if verdict == Verdict::Passed {
        if !revisions.reach(content) {
            attempt.succeed(intent).await?;
        }
        revisions.add(&term.records, intent).await?;
        return Ok(condition);
    }
    // A revision that has once been healthy is not to blame for what goes wrong later.
    if revisions.reach(content) {
        return Ok(condition);
    }
    // A task does not run again, so a revision of nothing else has nothing to restore.
    let restores =
        |good: &AppIntent| good.components.iter().any(|it| !matches!(it.kind, Kind::Task(_)));
    let Some(good) = revisions.fallback(content).await?.filter(restores) else {
        attempt.keep_once(&condition.message).await?;
        return Ok(condition);
    };
    attempt.keep(&condition.message).await?;
    revert(cx, id, content, good, &condition).await?;
    Err(ReconcileError::retry("waiting for the last good revision to be restored"))
}

/// Has every node go back to the `good` revision.
async fn revert(
    cx: &Context<'_>,
    id: &AppId,
    failed: Generation,
    good: AppIntent,
    failure: &Condition,
) -> Result<(), ReconcileError> {
    let message = format!("went back to revision {}: {}", good.revision, failure.message);
    let good = AppIntent { source: Blob::default(), ..good };
    let revert = Revert { failed, reason: failure.message.clone(), good };
    let is_news = local::amend(cx.store, Some(id), |decisions| {
        let is_news = decisions.revert.as_ref().is_none_or(|it| it.failed < failed);
        if is_news {
            decisions.revert = Some(revert.clone().into());
        }
        is_news
    });
    if is_news.await? {
        cx.store.journal.record("app.revert", Some(&ObjectKey::App(id.clone())), &message).await;
    }
    Ok(())
}

/// Leaves nothing in the cluster that could bring a removed app back.
async fn forget(term: &Term<'_>, intents: &Intents, id: &AppId) -> Result<(), ReconcileError> {
    let cx = term.cx;
    forget_instances(term, id).await?;
    Revisions::list(cx.store, id).await?.clear(&term.records).await?;
    if let Some(seen) = intents.overlay.get(Some(id)) {
        local::amend(cx.store, Some(id), |decisions| {
            if decisions.serial == seen.serial {
                (decisions.r#override, decisions.revert, decisions.abandoned) = (None, None, false);
                decisions.adjustments = Adjustments::default();
            }
        })
        .await?;
    }
    Ok(())
}

async fn forget_instances(term: &Term<'_>, id: &AppId) -> Result<(), ReconcileError> {
    LastFailure::delete(&term.records, id).await?;
    JobHistory::delete(&term.records, id).await
}

/// Adds which revision and which secrets the status is of, and what the site has decided about the app.
pub fn annotate(intents: &Intents, id: &AppId, status: &mut Status) {
    let replacement = intents.replacement(id);
    if let (_, DesiredState::Run(app, _)) = intents.desired_state(id) {
        status.revision = Some(app.revision).filter(|revision| *revision > 0);
        let read = app.components.iter().flat_map(Component::secrets).filter_map(|path| {
            let key = ObjectKey::Secret(SecretId { env: id.env_id(), path: path.clone() });
            Some((path.clone(), intents.version(&key)?.content))
        });
        status.secrets = read.collect();
    }
    // The hub's revision is not what runs, however well the other one does.
    let Condition { phase, message } = &status.condition;
    let (phase, message) = match replacement {
        Some(Replacement::Override(it)) => (
            Phase::Degraded.max(*phase),
            format!("overridden {}, until an admin accepts or reverts that; {message}", it.note),
        ),
        Some(Replacement::Revert(Revert { reason, good, .. })) => (
            Phase::RolledBack.max(*phase),
            format!("back on revision {} ({message}) after a failure: {reason}", good.revision),
        ),
        None => (*phase, message.clone()),
    };
    let hold = intents.overlay.hold_on(id).map(|hold| format!("held {hold}; ")).unwrap_or_default();
    status.condition = Condition::new(phase, hold + &message);
}
