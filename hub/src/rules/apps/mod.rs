//! Deploying, promoting, rolling back and deleting apps.
//!
//! Start with [`release`], which checks a document and makes it an app's newest revision.

mod history;
mod images;
mod install;
pub mod outcomes;
mod promote;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use history::RevisionHistory;
pub use install::{
    begin_deletion, clusters_left, delete, delete_at, force_removals, install, still_withheld,
};
use nomadpaas_shared::api::FieldNote;
use nomadpaas_shared::api::rollout::Outcome;
use nomadpaas_shared::model::signed::Envelope;
use nomadpaas_shared::model::{Blob, Version};
use nomadpaas_shared::names::{AppId, EnvName, Hostname};
use nomadpaas_shared::oam::{self, Manifest, SourceMap};
pub use promote::promote;

use super::placement::{self, FleetStatus};
use super::recovery::carrier::Payload;
use super::recovery::source::RevisionSource;
use super::rollouts;
use super::rollouts::versions::{self, Generations};
use super::{hosts, intents, quotas, resources, secrets, tenants, tombstones};
use crate::model::{
    App, Draft, EventKind, Keys, OldCopies, Refusal, Result, Rollout, World, remark,
};

pub struct Deployed {
    pub app: Arc<App>,
    pub changed: bool,
    pub warnings: Vec<FieldNote>,
    /// Where each part of the app is in its document, for the locations of errors.
    pub origins: SourceMap,
}

/// What kind of deploy this is. It decides whether an unchanged document makes a new version, and
/// whether the revision goes through its rollout.
#[derive(Clone, Copy, PartialEq)]
pub enum DeployMode {
    Deploy,
    /// As `Deploy`, in a transaction with other apps that may yet give up its routes. Once all are
    /// deployed, the caller must pass each to [`Guard::deploy`](super::guards::Guard::deploy).
    WithOthers,
    /// An explicit retry. The revision goes through its rollout even if it has just failed that.
    Retry,
    /// As `Retry`, of the revision whose rollout has just failed.
    Resume,
    /// A rollback to this earlier revision, which has passed its rollout and so gets none now.
    Rollback(u32),
}

/// Reads a document that holds exactly one Application.
pub fn read(document: &[u8]) -> Result<Manifest> {
    let manifests = oam::parse(document)?;
    let [manifest] = <[Manifest; 1]>::try_from(manifests).map_err(|all| {
        let count = all.len();
        Refusal::Invalid
            .because(format!("the body holds {count} Applications; post each on its own"))
    })?;
    Ok(manifest)
}

pub fn deploy(
    draft: &mut Draft,
    keys: &Keys,
    fleet_status: &FleetStatus,
    scope: (&str, &EnvName),
    file: &Manifest,
) -> Result<Deployed> {
    release(draft, keys, fleet_status, scope, file, DeployMode::Deploy)
}

/// Deploys `file` in the given `mode`. Every kind of deploy goes through here.
pub fn release(
    draft: &mut Draft,
    keys: &Keys,
    fleet_status: &FleetStatus,
    (tenant, env): (&str, &EnvName),
    file: &Manifest,
    mode: DeployMode,
) -> Result<Deployed> {
    let tenant = &tenants::live(draft, tenant)?.tenant;
    let id = AppId { tenant: tenant.name.clone(), env: env.clone(), name: file.app.name.clone() };
    let (manifest, previous) = (file.in_env(env), draft.apps.get(&id).cloned());
    resources::check_name(draft, &id, &manifest.app)?;
    tombstones::check_not_purging(draft, &id)?;

    let (version, before) = (draft.generation().into(), World::clone(draft));
    let mut app = unplaced(draft, id, manifest, &tenant.domain, version)?;
    let live = previous.as_ref().filter(|old| !old.deleting);
    let same = live.filter(|old| old.newest().spec == app.spec);
    let same = same.filter(|old| is_made_from(keys, old.newest(), file));
    let outcome = |app: &Arc<App>, changed, warnings| {
        let (app, origins) = (Arc::clone(app), manifest.origins.clone());
        Deployed { app, changed, warnings, origins }
    };
    if let Some(old) = same.filter(|_| matches!(mode, DeployMode::Deploy | DeployMode::WithOthers))
        && let Some(warning) = failure_of(old)
    {
        return Ok(outcome(old, false, vec![warning]));
    }

    let earlier_choice = previous.as_ref().and_then(|previous| previous.chosen.as_ref());
    app.chosen = placement::choose(draft, fleet_status, &app, earlier_choice)
        .map_err(placement::check::no_choice)?;
    app.withheld = still_withheld(draft, &app);
    placement::check::app(draft, &app, &manifest.origins)?;
    resources::check_home(draft, &app, &manifest.origins)?;
    super::volumes::check_choice(draft, &app)?;
    let check_hosts =
        if mode == DeployMode::WithOthers { hosts::check_alone } else { hosts::check_app };
    check_hosts(draft, tenant, &app, &manifest.origins)?;
    if let DeployMode::Rollback(revision) = mode {
        app.restores = Some(revision);
    } else if app.spec.delivery.is_gated() {
        app.rollout = Some(Rollout::new(draft, &app, live.map(|old| &**old), draft.now).into());
    }
    quotas::check(draft, &app)?;

    let resumed = live.filter(|_| mode == DeployMode::Resume);
    let has_new_values = match resumed {
        Some(old) => {
            let content = Generations::secrets_after(draft, old);
            versions::give_secrets(draft, keys, (&app.id, manifest), content)?
        }
        None => secrets::inline::store(draft, keys, &app.id, manifest)?,
    };
    let own = manifest.warnings.iter().cloned().map(FieldNote::from);
    let unset = secrets::inline::unset(draft, keys, &app.id.env_id(), manifest);
    let mut warnings: Vec<_> = own.chain(unset).collect();
    warnings.extend(resources::unbound(draft, &app.id, manifest));
    warnings.extend(super::tenant_names::stale_grant_warnings(draft, &app));
    warnings.extend(quotas::cron_warnings(tenant, manifest));
    if let Some(old) = live.filter(|_| !has_new_values) {
        warnings.extend(images::not_pulled(old, &app, &manifest.origins));
    }
    let is_idle = |old: &App| match mode {
        DeployMode::Deploy | DeployMode::WithOthers => true,
        DeployMode::Retry | DeployMode::Resume => false,
        DeployMode::Rollback(_) => old.active_rollout().is_none() && failure_of(old).is_none(),
    };
    let same =
        same.filter(|_| !has_new_values || matches!(mode, DeployMode::Retry | DeployMode::Resume));
    if let Some(old) = same.filter(|old| {
        is_idle(old) && old.chosen == app.chosen && intents::is_wanted_everywhere(draft, old)
    }) {
        warnings.extend(not_retried(draft, old));
        return Ok(outcome(old, false, warnings));
    }

    let is_new = same.is_none() || app.restores.is_some();
    app.revision = previous.as_ref().map_or(0, |old| old.newest().revision) + u32::from(is_new);
    let generations = Generations::of(&app);
    app.version = generations.reserve(draft);
    if let Some(old) = resumed {
        app.version = generations.retry_of(draft, old);
    }
    app.source = RevisionSource::made_of(draft, file, &tenant.domain, &app).encrypt(keys, &app.id);
    check_size(keys, &app)?;

    let id = app.id.clone();
    let what = app.restores.map(|it| format!(", a rollback to revision {it}")).unwrap_or_default();
    let message = format!("deployed revision {}{what}", app.revision);
    draft.event(EventKind::Deploy(app.kind()), &id, message);
    rollouts::launch(draft, &before, app);
    Ok(outcome(&draft.app(&id)?, true, warnings))
}

/// The warning for an app whose rollout has failed. Deploying the same document does not retry it.
fn failure_of(app: &App) -> Option<FieldNote> {
    let what = app.rollout.as_ref().filter(|it| it.has_failed())?.message(&[]);
    Some(remark(format!("{what}; change it, or resume its rollout to retry")))
}

/// The warning for a revision that its clusters reverted. Deploying it again does not retry it.
fn not_retried(world: &World, app: &App) -> Option<FieldNote> {
    let is_reverted = app.rollout.is_none() && world.outcome(app) == Some(Outcome::RolledBack);
    let (id, revision) = (&app.id, app.revision);
    let advice = format!(
        "revision {revision} failed and was reverted; to try it again as it is, run \
         `nomadpaas retry {id} --cluster NAME`"
    );
    is_reverted.then(|| remark(advice))
}

/// A revision with no number, no source and no choices yet.
pub fn unplaced(
    draft: &Draft,
    id: AppId,
    manifest: &Manifest,
    domain: &Hostname,
    version: Version,
) -> Result<App> {
    let mut spec = manifest.app.clone();
    hosts::fill_in(&mut spec, &id, domain)?;
    Ok(App {
        id,
        revision: 0,
        version,
        spec,
        chosen: None,
        withheld: BTreeSet::new(),
        old_copies: OldCopies::default(),
        source: Blob::default(),
        rollout: None,
        restores: None,
        author: draft.author().to_owned(),
        request_id: draft.request_id(),
        updated_at: draft.now,
        deleting: false,
    })
}

/// Whether the revision was made from an equivalent file. A change that is only for another
/// environment counts too, or there would be no revision of it to promote.
fn is_made_from(keys: &Keys, app: &App, file: &Manifest) -> bool {
    RevisionSource::of(keys, &app.id, &app.source).is_ok_and(|source| {
        source.document == file.source() || source.file().is_ok_and(|old| old.means(file))
    })
}

fn check_size(keys: &Keys, app: &App) -> Result<()> {
    let size = keys.intents.sign(&intents::of_app(app, app.spec.every_component())).size();
    if size > Envelope::MAX_BYTES {
        let (size, limit) = (size / 1024, Envelope::MAX_BYTES / 1024);
        return Err(Refusal::TooLarge.because(format!(
            "the app and its document come to {size} KiB, and a cluster can keep {limit} KiB; split the app"
        )));
    }
    Ok(())
}

#[cfg(test)]
mod tests;
