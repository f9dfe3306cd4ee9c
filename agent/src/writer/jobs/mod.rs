//! Keeps one app's Nomad jobs as its intent wants them: observe, plan, apply.

mod apply;
mod attempts;
pub mod cause;
mod handover;
mod health;
mod lost_tokens;
mod observe;
mod plan;
mod preview;
mod readers;
mod record;
mod rotation;
mod volumes;

use std::collections::BTreeMap;

use apply::Applier;
use handover::Handover;
pub use lost_tokens::LostTokens;
use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::app::Component;
use nomadpaas_shared::model::intent::{AppIntent, Cause, ObjectKey};
use nomadpaas_shared::model::status::{Condition, Endpoint, Phase, Status};
use nomadpaas_shared::model::tenant::Tenant;
use nomadpaas_shared::names::AppId;
pub use observe::{Observed, ObservedJob, observe, observe_job};
use plan::{Decision, Planner, Step};
pub use preview::preview;
pub use readers::readers;
pub use record::AppRecord;
use rotation::Rotations;
pub use rotation::watcher;
pub use volumes::{
    PendingReservations, delete as delete_volume, forget as forget_volumes, inventory,
};

use crate::model::error::ReconcileError;
use crate::store::cluster::local;
use crate::writer::{Term, secrets};

/// A status is a summary. Beyond this many, the catalog is the place to look.
const MAX_ENDPOINTS: usize = 64;

/// How an app is treated.
#[derive(Debug, Clone, Copy, Default)]
pub struct ApplyOptions {
    /// Its components are those of its last good revision.
    pub is_revert: bool,
    /// Its jobs are looked at, and not changed.
    pub on_hold: bool,
}

pub struct Outcome {
    pub status: Status,
    pub verdict: Verdict,
}

/// What an app's jobs say of its revision.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Verdict {
    /// Every job is healthy, if only with the earlier values of a secret.
    Passed,
    /// Nomad has given up on one of the jobs.
    Failed,
    Undecided,
}

impl Verdict {
    pub fn passed_if(is_healthy: bool) -> Self {
        if is_healthy { Self::Passed } else { Self::Undecided }
    }
}

pub async fn reconcile(
    term: &Term<'_>,
    app: &AppIntent,
    tenant: &Tenant,
    version: Version,
    options: ApplyOptions,
    seen: Observed,
) -> Result<Outcome, ReconcileError> {
    let namespace = app.id.env_id().namespace();
    let mut applier = applier(term, namespace.as_str(), &app.id, version).await?;
    let components = term.cx.store.ledger.intents.load().overlay.adjusted(&app.id, &app.components);
    let (condition, mut endpoints, verdict) =
        converge(term, &mut applier, &app.id, Some(tenant), &components, options, seen).await?;
    // A revision that changed no job is recorded too, so that no older one can follow it.
    applier.record.set(applier.current()).await?;
    endpoints.truncate(MAX_ENDPOINTS);
    Ok(Outcome { status: Status { endpoints, ..Status::new(version, condition) }, verdict })
}

/// Healthy once nothing of the app is left.
pub async fn remove(
    term: &Term<'_>,
    app: &AppId,
    cause: Cause,
    version: Version,
) -> Result<Condition, ReconcileError> {
    let namespace = app.env_id().namespace();
    let mut applier = applier(term, namespace.as_str(), app, version).await?;
    let (options, seen) = (ApplyOptions::default(), observe(term.cx, app, &[]).await?);
    let (condition, ..) = converge(term, &mut applier, app, None, &[], options, seen).await?;
    if condition.phase != Phase::Healthy {
        return Ok(condition);
    }
    if matches!(cause, Cause::Purged | Cause::Destroyed) {
        volumes::destroy(term, applier.nomad, app, &mut applier.record).await?;
    }
    if let Some(rest) =
        crate::writer::resources::release(term, &mut applier.record, app, cause).await?
    {
        return Ok(rest);
    }
    applier.record.delete().await?;
    Ok(Condition::new(Phase::Healthy, "removed"))
}

async fn applier<'a>(
    term: &'a Term<'a>,
    namespace: &'a str,
    app: &AppId,
    version: Version,
) -> Result<Applier<'a>, ReconcileError> {
    let record = term.records.open(&ObjectKey::App(app.clone()), version).await?;
    Ok(Applier { term, nomad: term.cx.nomad.within(namespace), record, app: app.clone() })
}

/// Takes each job one step on. A job that fails does not hold up the others.
async fn converge(
    term: &Term<'_>,
    applier: &mut Applier<'_>,
    app: &AppId,
    tenant: Option<&Tenant>,
    components: &[Component],
    options: ApplyOptions,
    seen: Observed,
) -> Result<(Condition, Vec<Endpoint>, Verdict), ReconcileError> {
    let cx = term.cx;
    let live = cx.settings.load();
    let planner = Planner {
        policy: &live.policy,
        identity: cx.tenant_cache.has_logins(&app.env_id()),
        secrets: secrets::store_for(term, components).await?,
        versions: &BTreeMap::new(),
        app,
        tenant,
        components,
        is_revert: options.is_revert,
        record: &applier.current(),
        seen: &seen,
    };
    let rotations = Box::pin(Rotations::advance(applier, cx, &planner, options.on_hold)).await?;
    let planner = Planner { versions: &rotations.versions, ..planner };

    let mut decisions = planner.plan();
    Handover { app, components, seen: &seen }.defer(cx, &mut decisions).await?;
    let has_failed = decisions
        .iter()
        .any(|it| it.condition.phase == Phase::Failed && planner.has_failed(&it.job));
    if options.on_hold {
        for decision in decisions.iter_mut().filter(|it| changes_nomad(it)) {
            let condition = Condition::new(Phase::Degraded, "the job is not as it was deployed");
            (decision.step, decision.condition) = (None, condition);
        }
    } else if decisions.iter().any(changes_nomad) {
        // Whoever has just placed a hold, on any node, counts on it from that moment.
        local::confirm_not_on_hold(cx.store, app).await?;
    }

    let (mut conditions, mut is_healthy) = (Vec::new(), true);
    for decision in decisions {
        let name = decision.job.strip_prefix(&app.job_prefix()).unwrap_or(&decision.job).to_owned();
        if matches!(decision.step, Some(plan::Step::Register(_)))
            && let Some(component) = components.iter().find(|it| it.name.as_str() == name)
            && let Err(lack) = Box::pin(rotations.require(term, applier, component)).await
        {
            is_healthy = false;
            conditions.push((name, lack));
            continue;
        }
        let id = decision.job.clone();
        let condition = applier.apply(decision).await.unwrap_or_else(Into::into);
        is_healthy &= condition.phase == Phase::Healthy;
        conditions.push((name, rotations.annotate(&id, condition)));
    }
    if !options.on_hold {
        Box::pin(rotations.clean_up(applier, cx, &seen, tenant.is_none())).await?;
        for instance in seen.values().flat_map(|it| &it.stale) {
            if let Err(error) = cx.consul.deregister(instance).await {
                tracing::debug!(instance.id, "cannot remove an ended instance: {error}");
            }
        }
    }
    let condition = Condition::worst(conditions)
        .unwrap_or_else(|| Condition::new(Phase::Healthy, "nothing to run"));
    let verdict = if has_failed { Verdict::Failed } else { Verdict::passed_if(is_healthy) };
    Ok((condition, seen.into_values().flat_map(|seen| seen.endpoints).collect(), verdict))
}

fn changes_nomad(decision: &Decision) -> bool {
    !matches!(decision.step, None | Some(Step::Conclude | Step::Forget))
}
