//! Submitting and deleting claims. A claim is deployed as an app, so these are only its own rules.

use std::collections::BTreeSet;
use std::sync::Arc;

use nomadpaas_shared::api::FieldNote;
use nomadpaas_shared::model::app::{Application, Provider, Task, Value};
use nomadpaas_shared::model::intent::Cause;
use nomadpaas_shared::names::{AppId, EnvName, TenantName};
use nomadpaas_shared::oam::resource::{ClaimFile, Class};
use nomadpaas_shared::oam::{Manifest, SourceMap};

use super::apps::{self, Deployed};
use super::placement::FleetStatus;
use super::{classes, tenants};
use crate::model::{
    App, AppKind, ClaimRecord, Draft, Error, Keys, Refusal, Result, Retained, World, note, remark,
};

/// Creates or updates a claim, with its class as that is now.
pub fn submit(
    draft: &mut Draft,
    keys: &Keys,
    fleet_status: &FleetStatus,
    (tenant, env): (&str, &EnvName),
    file: &ClaimFile,
) -> Result<Deployed> {
    let owner = tenants::live(draft, tenant)?.tenant.name.clone();
    let id = AppId { tenant: owner, env: env.clone(), name: file.name.clone() };
    let manifest = file.manifest(&class_of(draft, file)?)?;
    let data = draft.data_of(&id).zip(manifest.app.claim());
    Refusal::Conflict.if_any(data.and_then(|((_, data_origin), claim)| {
        let (key, how) = data_origin.mismatch(claim)?;
        Some(note(file.location(key), format!("{how}; keep that, or give the claim another name")))
    }))?;
    apps::deploy(draft, keys, fleet_status, (tenant, env), &manifest)
}

fn class_of(world: &World, file: &ClaimFile) -> Result<Class> {
    let Some(class) = classes::find(world, &file.class) else {
        let known: Vec<_> = classes::all(world).into_keys().map(ToString::to_string).collect();
        let detail = format!("there is no class {}; there are {}", file.class, known.join(", "));
        return Err(Error::Refused(Refusal::Invalid, vec![note(file.location("class"), detail)]));
    };
    class.read()
}

/// Deletes a claim. Its `deletionPolicy` decides what becomes of its data.
pub fn delete(draft: &mut Draft, id: &AppId) -> Result<Arc<App>> {
    let claim = draft.claim(id)?;
    if claim.deleting {
        return Ok(claim);
    }
    Refusal::Conflict.if_any(draft.bound_to(id).map(|app| {
        remark(format!(
            "the app {} is bound to the resource {}; delete the app or its binding first",
            app.id.name, id.name
        ))
    }))?;
    let is_retained = claim.as_claim().is_some_and(ClaimRecord::retains_data);
    let data = if is_retained { "and retaining" } else { "with" };
    let message = format!("deleting the resource {data} its data");
    Ok(apps::begin_deletion(draft, &claim, Cause::Purged, &message))
}

/// Refuses a claim, for an action that applies only to apps.
pub(super) fn check_is_app(app: &App) -> Result<()> {
    if app.kind() == AppKind::Claim {
        let id = &app.id;
        let remedy = "deploy its file to change it, or run `nomadpaas resource delete`";
        return Err(Refusal::Conflict.because(format!("{id} is a resource; {remedy}")));
    }
    Ok(())
}

/// Checks that the name is free, since apps and claims share their names. Neither may replace the
/// other or take its data. Nor may a deploy overtake a claim's deletion, which its cluster has to
/// finish.
pub(super) fn check_name(world: &World, id: &AppId, spec: &Application) -> Result<()> {
    let kind = AppKind::of(spec);
    let problem = match (world.apps.get(id), world.data_of(id)) {
        (Some(old), _) if old.deleting && [kind, old.kind()].contains(&AppKind::Claim) => {
            format!("the {} {id} is being deleted; try again when that is done", old.kind())
        }
        (Some(old), _) if kind != old.kind() => {
            format!("the {} {id} has that name; choose another", old.kind())
        }
        (None, Some((cluster, _))) if kind == AppKind::App => {
            format!(
                "the cluster {cluster} retains the data of a resource of that name; choose another"
            )
        }
        _ => return Ok(()),
    };
    Err(Refusal::Conflict.at("/metadata/name", problem))
}

/// Keeps track of a deleted claim's data, and returns the cause for its removal. Where an app
/// would lose its volumes, a claim goes by its policy.
pub(super) fn record_claim_data(draft: &mut Draft, app: &App, cause: Cause) -> Cause {
    let Some(claim @ ClaimRecord { home: Some(home), spec }) = app.as_claim() else { return cause };
    let data =
        Retained { id: app.id.clone(), cluster: home.clone(), data_origin: spec.data_origin() };
    if cause == Cause::Destroyed || cause == Cause::Purged && !claim.retains_data() {
        draft.remove(&data);
        return Cause::Destroyed;
    }
    draft.put(data);
    Cause::Deleted
}

/// Forgets a tenant's retained data, so that the next tenant of its name inherits none.
pub(super) fn forget_data_of(draft: &mut Draft, tenant: &TenantName) {
    for data in draft.retained.clone().values().filter(|it| it.id.tenant == *tenant) {
        draft.remove(&**data);
    }
}

pub(super) fn check_home(world: &World, app: &App, origins: &SourceMap) -> Result<()> {
    Refusal::Conflict.if_any(app.as_claim().and_then(|claim| {
        let home = claim.home?;
        let detail = format!(
            "it cannot be on the cluster {home}: {}",
            world.placement(app).claim_obstacle(home)?
        );
        Some(note(origins.cluster(home), detail))
    }))
}

/// Warns of bindings to a missing claim or key. They are no errors, since a claim may be submitted
/// after the app that is bound to it.
pub(super) fn unbound(world: &World, app: &AppId, manifest: &Manifest) -> Vec<FieldNote> {
    let mut warnings = BTreeSet::new();
    for component in manifest.app.every_component() {
        for secret in component.tasks.iter().flat_map(Task::values).filter_map(Value::secret) {
            let (Some(name), key) = (secret.path.claim(), &secret.key) else { continue };
            let claim = world.live_claim(&app.env_id().app(name.clone()));
            let detail = match claim.map(|it| &it.spec.provider) {
                None => format!("there is no resource {name} in {}, so this waits", app.env_id()),
                Some(Provider::Job(connection)) if !connection.contains_key(key) => {
                    format!("the resource {name} has no key {key}, so this cannot start")
                }
                Some(_) => continue,
            };
            warnings.insert((manifest.origins.component(&component.name), detail));
        }
    }
    warnings.into_iter().map(|(location, detail)| note(location, detail)).collect()
}

#[cfg(test)]
mod tests;
