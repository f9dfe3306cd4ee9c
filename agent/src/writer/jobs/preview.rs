//! A dry run of a revision: this agent's planner, and then Nomad's. Nothing is written.

use std::collections::{BTreeMap, BTreeSet};

use nomadpaas_shared::api::plan::{Change, ChangeAction, InstanceChanges, JobAction, JobPlan};
use nomadpaas_shared::model::app::{Kind, SecretRef};
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::tenant::Tenant;
use nomadpaas_shared::model::{Generation, Hash};
use nomadpaas_shared::names::{AppId, EnvId, EnvName};
use nomadpaas_shared::translate::{Job, JobKind};
use nomadpaas_shared::wire::{PlanReply, PlanRequest};

use super::observe::{self, ObservedJob};
use super::plan::{Decision, Planner, Step};
use super::record::AppRecord;
use super::rotation::Rotations;
use super::{cause, readers, volumes};
use crate::clients::nomad::{Plan, Scoped, Updates};
use crate::model::error::{ApiError, Fault, ReconcileError, Result};
use crate::model::intents::Intents;
use crate::model::local::Replacement;
use crate::store::cluster::Records;
use crate::store::cluster::revisions::Revisions;
use crate::writer::{Context, secrets};

/// More allocations than any job has.
const ALL_AT_ONCE: u32 = 100_000;

pub async fn preview(
    cx: &Context<'_>,
    tenant: &Tenant,
    app: &AppId,
    candidate: &PlanRequest,
) -> Result<PlanReply> {
    let intents = cx.store.intents();
    let (components, has_failed) = match intents.replacement(app) {
        Some(Replacement::Revert(revert)) if !candidate.is_new => (&revert.good.components, true),
        _ => (&candidate.components, false),
    };
    let is_revert = has_failed
        || candidate.is_rollback
            && Revisions::list(cx.store, app).await?.has_any_before(Generation(u64::MAX));
    let components = intents.overlay.adjusted(app, components);
    let record: Option<AppRecord> =
        Records::read_applied(cx.store, &ObjectKey::App(app.clone())).await?;
    let live = cx.settings.load();
    let planner = Planner {
        policy: &live.policy,
        identity: cx.consul.has_acls().await?,
        secrets: secrets::expected_store(cx, &components).await?,
        versions: &BTreeMap::new(),
        app,
        tenant: Some(tenant),
        components: &components,
        is_revert,
        record: &record.unwrap_or_default(),
        seen: &observe::observe(cx, app, &[]).await?,
    };
    let versions = Rotations::forecast(cx, &planner, &candidate.new_values).await?;
    let planner = Planner { versions: &versions, ..planner };
    let env = app.env_id();
    let is_new_env = cx.nomad.namespace(env.namespace().as_str()).await?.is_none();
    let forecaster =
        Forecaster { cx, planner: &planner, is_new_env, new_values: &candidate.new_values };

    let mut jobs = Vec::new();
    for decision in planner.eventual() {
        jobs.extend(forecaster.job(decision).await?);
    }
    let makes_env = is_new_env && !components.is_empty();
    Ok(PlanReply {
        message: caveat(&intents, app, has_failed),
        readers: readers::restarted_by(cx.store, cx.nomad, app, candidate, &jobs).await?,
        jobs,
        access: if makes_env { provisions(&env, planner.identity) } else { Vec::new() },
    })
}

fn caveat(intents: &Intents, app: &AppId, has_failed: bool) -> String {
    match (intents.overlay.hold_on(app), intents.replacement(app)) {
        (Some(hold), _) => format!("held {hold}; nothing changes until that ends"),
        (_, Some(Replacement::Override(it))) => {
            format!("overridden {}; nothing changes until that ends", it.note)
        }
        _ if has_failed => "this revision failed here, and is not tried again until you change it \
                            or run `nomadpaas retry`"
            .to_owned(),
        _ => String::new(),
    }
}

/// What an environment gets with its first app on a cluster.
fn provisions(env: &EnvId, has_acls: bool) -> Vec<Change> {
    let name = env.namespace();
    let all = [
        Some(format!("the Nomad namespace {name}")),
        has_acls.then(|| format!("the Consul policy, role and token {name}")),
        Some(format!("the right of {name} to read the secrets of {env}")),
    ];
    all.into_iter().flatten().map(|what| Change { action: ChangeAction::Add, what }).collect()
}

struct Forecaster<'a> {
    cx: &'a Context<'a>,
    planner: &'a Planner<'a>,
    is_new_env: bool,
    new_values: &'a [SecretRef],
}

impl Forecaster<'_> {
    /// `None` for a job of which only a record is left.
    async fn job(&self, Decision { job: id, step, .. }: Decision) -> Result<Option<JobPlan>> {
        let Planner { app, components, seen, .. } = self.planner;
        let name = id.strip_prefix(&app.job_prefix()).unwrap_or(&id);
        let (is_live, running) = (seen.contains_key(&id), seen.get(&id).map_or(0, running));
        let mut plan = JobPlan {
            component: name.to_owned(),
            action: JobAction::Unchanged,
            instances: InstanceChanges::default(),
            fields: Vec::new(),
            message: String::new(),
        };
        let Some(component) = components.iter().find(|it| it.name.as_str() == name) else {
            (plan.action, plan.instances.stop) = (JobAction::Remove, running);
            return Ok((!matches!(step, Some(Step::Forget))).then_some(plan));
        };
        if let Some(message) = self.planner.refusal(component) {
            return Ok(Some(JobPlan { action: JobAction::Refused, message, ..plan }));
        }
        let is_spent = self.planner.is_revert && matches!(component.kind, Kind::Task(_));
        let asked = match step {
            Some(Step::Register(it)) => self.ask_nomad(it.job, self.is_new_env, &mut plan).await,
            // A job cannot change its type, so this one would be torn down first.
            Some(Step::Stop(_) | Step::StopRuns(_) | Step::Purge(_)) if !is_spent => {
                plan.instances.stop = running;
                self.ask_nomad(self.planner.job(component), true, &mut plan).await
            }
            _ => Ok(()),
        };
        match asked {
            Err(ReconcileError::Api(ApiError { fault: Fault::Refused { reason, .. }, .. })) => {
                (plan.action, plan.message) = (JobAction::Refused, reason);
            }
            Err(error) => return Err(error),
            Ok(()) if !is_live && plan.action == JobAction::Update => {
                (plan.action, plan.fields) = (JobAction::Create, Vec::new());
            }
            Ok(())
                if readers::first_read(component, self.new_values).is_some()
                    && !component.kind.is_batch() =>
            {
                plan.restart_for_secret(running);
            }
            Ok(()) => {}
        }
        Ok(Some(plan))
    }

    async fn ask_nomad(&self, mut job: Job, from_scratch: bool, plan: &mut JobPlan) -> Result<()> {
        volumes::resolve_names(self.cx.store, self.planner.app, &mut job).await?;
        if from_scratch {
            self.disguise(&mut job);
        }
        let namespace = job.namespace.clone();
        let nomad = self.cx.nomad.within(namespace.as_str());
        assume_volumes(nomad, &mut job).await?;
        let first_step = nomad.plan(&job).await?;
        let fields = first_step.changes();
        if fields.is_empty() {
            return Ok(());
        }
        plan.action = JobAction::Update;
        plan.fields = if from_scratch { vec!["Type".to_owned()] } else { fields };

        // Nomad counts only an update's first step. Without its limits, that step is the whole.
        let [group] = &mut job.task_groups;
        if let Some(update) = &mut group.update {
            (update.canary, update.auto_promote, update.max_parallel) = (0, false, ALL_AT_ONCE);
        }
        let whole = nomad.plan(&job).await?;
        count(&job, &whole, &mut plan.instances);
        // A canary needs room beside the instances that it replaces.
        if let Some(failure) = whole.unplaced().or(first_step.unplaced()) {
            plan.instances.unplaced = failure.coalesced_failures + 1;
            plan.message = cause::of_placement(failure);
        }
        Ok(())
    }

    /// Nomad plans nothing for a namespace that it lacks, nor against a job of another type. So the
    /// job is planned in the tenant's default namespace, which is always there, under an unused ID.
    fn disguise(&self, job: &mut Job) {
        let app = self.planner.app;
        let name = format!("plan-{:.12}", Hash::of(app)).parse().expect("it is a short DNS label");
        let stand_in = AppId { tenant: app.tenant.clone(), env: EnvName::default(), name };
        let component = job.group().name.parse().expect("a group has its component's name");
        (job.id, job.namespace) = (stand_in.job(&component), stand_in.env_id().namespace());
    }
}

/// Leaves out the host volumes that a deploy would make first, for which Nomad would find no node.
async fn assume_volumes(nomad: Scoped<'_>, job: &mut Job) -> Result<(), ApiError> {
    let [group] = &mut job.task_groups;
    if group.volumes.is_empty() {
        return Ok(());
    }
    let made: BTreeSet<_> = nomad.host_volumes().await?.into_iter().map(|it| it.name).collect();
    let before = group.volumes.len();
    group.volumes.retain(|_, it| it.r#type != "host" || made.contains(&it.source));
    for task in &mut group.tasks {
        task.volume_mounts.retain(|mount| group.volumes.contains_key(&mount.volume));
    }
    // A new volume would replace the instances. A change of `meta` makes Nomad plan the same.
    if group.volumes.len() < before {
        group.meta.insert("volumes".to_owned(), "new".to_owned());
    }
    Ok(())
}

fn count(job: &Job, plan: &Plan, instances: &mut InstanceChanges) {
    let Updates { place, stop, in_place_update, destructive_update } =
        plan.updates(&job.group().name);
    // For a system job, Nomad counts every node that is to have it as a placement.
    let kept = if job.kind() == JobKind::System { in_place_update + destructive_update } else { 0 };
    instances.start = place.saturating_sub(kept);
    (instances.restart, instances.in_place) = (destructive_update, in_place_update);
    instances.stop += stop;
}

fn running(seen: &ObservedJob) -> u32 {
    let all = seen.allocations.iter().chain(seen.runs.iter().flat_map(|run| &run.allocations));
    all.map(|it| u32::from(it.is_active() && it.is_wanted())).sum()
}
