//! Keeps one app's Nomad jobs as its intent wants them. [`converge`] is one pass: it takes what
//! [`mod@observe`] has read, has [`plan`] decide, and has [`mod@apply`] make the changes.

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
pub use health::FailingChecks;
pub use lost_tokens::LostTokens;
use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::app::Component;
use nomadpaas_shared::model::intent::{AppIntent, Cause};
use nomadpaas_shared::model::status::{Condition, Phase, Status};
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

use crate::store::cluster::local;
use crate::writer::{Result, Term, resources, secrets};

/// A status is a summary. Beyond this many, the catalog is the place to look.
const MAX_ENDPOINTS: usize = 64;

/// What limits the changes that a pass makes to an app's jobs.
#[derive(Debug, Clone, Copy, Default)]
pub struct ApplyOptions {
    /// The components are those of an earlier revision, so their tasks are not run again.
    pub is_revert: bool,
    /// The app is on hold, so its jobs are observed and not changed.
    pub on_hold: bool,
}

/// An app as it should run on this cluster.
#[derive(Clone, Copy)]
pub struct DesiredApp<'a> {
    pub app: &'a AppIntent,
    pub tenant: &'a Tenant,
    pub version: Version,
    pub options: ApplyOptions,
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
    DesiredApp { app, tenant, version, options }: DesiredApp<'_>,
    seen: Observed,
) -> Result<Outcome> {
    let namespace = app.id.env_id().namespace();
    let mut applier = Applier::open(term, namespace.as_str(), &app.id, version).await?;
    let components = term.store.intents().overlay.adjusted(&app.id, &app.components);
    let (condition, verdict) =
        converge(&mut applier, Some(tenant), &components, options, &seen).await?;
    // A revision that changed no job is recorded too, so that no older one can follow it.
    applier.record.set(applier.current()).await?;
    let endpoints = seen.into_values().flat_map(|it| it.endpoints).take(MAX_ENDPOINTS).collect();
    Ok(Outcome { status: Status { endpoints, ..Status::new(version, condition) }, verdict })
}

/// Takes the next step in removing the app. The condition is `Healthy` once nothing of it is left.
pub async fn remove(
    term: &Term<'_>,
    app: &AppId,
    cause: Cause,
    version: Version,
) -> Result<Condition> {
    let namespace = app.env_id().namespace();
    let mut applier = Applier::open(term, namespace.as_str(), app, version).await?;
    let (options, seen) = (ApplyOptions::default(), observe(term, app, &[]).await?);
    let (condition, _) = converge(&mut applier, None, &[], options, &seen).await?;
    if condition.phase != Phase::Healthy {
        return Ok(condition);
    }
    if matches!(cause, Cause::Purged | Cause::Destroyed) {
        volumes::destroy(term, applier.nomad, app, &mut applier.record).await?;
    }
    if let Some(rest) = resources::release(term, &mut applier.record, app, cause).await? {
        return Ok(rest);
    }
    applier.record.delete().await?;
    Ok(Condition::new(Phase::Healthy, "removed"))
}

/// Takes each of the jobs in `seen` and `components` one step towards its desired state. `tenant`
/// is `None` for an app that is being removed.
async fn converge(
    applier: &mut Applier<'_>,
    tenant: Option<&Tenant>,
    components: &[Component],
    options: ApplyOptions,
    seen: &Observed,
) -> Result<(Condition, Verdict)> {
    let (term, app) = (applier.term, applier.app);
    let live = term.settings.load();

    // Observe the rest of what the plan needs: the record, and the versions of the app's secrets.
    let planner = Planner {
        policy: &live.policy,
        identity: term.tenant_cache.has_logins(&app.env_id()),
        secrets: secrets::store_for(term, components).await?,
        versions: &BTreeMap::new(),
        app,
        tenant,
        components,
        is_revert: options.is_revert,
        record: &applier.current(),
        seen,
    };
    let mut rotations = Box::pin(Rotations::observe(term, &planner)).await?;

    // Record which versions passed or failed before planning. Under a hold, each job keeps its own.
    if options.on_hold {
        rotations.suspend(planner.record);
    } else {
        Box::pin(rotations.save(applier)).await?;
    }
    let planner = Planner { versions: &rotations.versions(), ..planner };

    // Plan. Only where a route moves to another job does `defer` read that job's health.
    let mut decisions = planner.plan();
    Handover { app, components, seen }.defer(term, &mut decisions).await?;
    let has_failed = decisions.iter().any(|it| planner.is_failure(it));
    if options.on_hold {
        decisions.iter_mut().for_each(Decision::suspend);
    }

    let (condition, is_healthy) = apply(applier, decisions, components, &rotations).await?;
    if !options.on_hold {
        Box::pin(rotations.clean_up(applier, seen, tenant.is_none())).await?;
        for instance in seen.values().flat_map(|it| &it.stale) {
            if let Err(error) = term.consul.deregister(instance).await {
                tracing::debug!(instance.id, "cannot remove an ended instance: {error}");
            }
        }
    }
    Ok((condition, if has_failed { Verdict::Failed } else { Verdict::passed_if(is_healthy) }))
}

/// Applies each job's step, and returns the worst condition and whether every job is healthy. A job
/// that fails does not hold up the others.
async fn apply(
    applier: &mut Applier<'_>,
    decisions: Vec<Decision>,
    components: &[Component],
    rotations: &Rotations,
) -> Result<(Condition, bool)> {
    if decisions.iter().any(Decision::changes_nomad) {
        // A hold counts from the moment that it is placed, on any node, so Consul is asked again.
        local::confirm_not_on_hold(applier.term.store, applier.app).await?;
    }
    let (prefix, mut conditions, mut is_healthy) = (applier.app.job_prefix(), Vec::new(), true);
    for decision in decisions {
        let id = decision.job.clone();
        let name = id.strip_prefix(&prefix).unwrap_or(&id).to_owned();
        if matches!(decision.step, Some(Step::Register(_)))
            && let Some(component) = components.iter().find(|it| it.name.as_str() == name)
            && let Err(lack) = Box::pin(rotations.require(applier, component)).await
        {
            is_healthy = false;
            conditions.push((name, lack));
            continue;
        }
        let condition = applier.apply(decision).await.unwrap_or_else(Into::into);
        is_healthy &= condition.phase == Phase::Healthy;
        conditions.push((name, rotations.annotate(applier.app, &id, condition)));
    }
    let nothing = || Condition::new(Phase::Healthy, "nothing to run");
    Ok((Condition::worst(conditions).unwrap_or_else(nothing), is_healthy))
}
