//! Deploying, promoting and deleting apps.

mod history;
pub mod rollouts;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use history::History;
use nomadpaas_shared::api::FieldNote;
use nomadpaas_shared::model::intent::{AppIntent, Cause, ObjectKey};
use nomadpaas_shared::model::signed::Envelope;
use nomadpaas_shared::model::{Blob, Version};
use nomadpaas_shared::names::{AppId, ClusterName, EnvName, Hostname};
use nomadpaas_shared::oam::{self, Location, Manifest};

use super::source::Source;
use super::{classes, hosts, intents, placing, quotas, removals, resources, secrets, tenants};
use crate::error::{Refusal, Result, note};
use crate::pki::Keys;
use crate::placement::{self, Outlook};
use crate::rollout::Rollout;
use crate::state::{About, App, Draft, World};

pub struct Deployed {
    pub app: Arc<App>,
    pub changed: bool,
    pub warnings: Vec<FieldNote>,
}

/// Why a document is deployed.
#[derive(Clone, Copy, PartialEq)]
enum Manner {
    Deploy,
    /// Someone insists, so it goes through its gates even if it has just failed them.
    Retry,
    /// It is that of an earlier revision, which has passed its gates.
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
    outlook: &Outlook,
    scope: (&str, &EnvName),
    file: &Manifest,
) -> Result<Deployed> {
    release(draft, keys, outlook, scope, file, Manner::Deploy)
}

fn release(
    draft: &mut Draft,
    keys: &Keys,
    outlook: &Outlook,
    (tenant, env): (&str, &EnvName),
    file: &Manifest,
    manner: Manner,
) -> Result<Deployed> {
    let tenant = &tenants::live(draft, tenant)?.tenant;
    let id = AppId { tenant: tenant.name.clone(), env: env.clone(), name: file.app.name.clone() };
    let (manifest, previous) = (file.in_env(env), draft.apps.get(&id).cloned());
    resources::check_name(draft, &id, &manifest.app)?;
    removals::check_not_purging(draft, &id)?;

    let (version, before) = (draft.generation().into(), World::clone(draft));
    let mut app = unplaced(draft, id, manifest, &tenant.domain, version)?;
    let live = previous.as_ref().filter(|old| !old.deleting);
    let same = live.filter(|old| old.newest().spec == app.spec);
    let same = same.filter(|old| is_made_from(keys, old.newest(), file));
    if let Some(old) = same.filter(|_| manner == Manner::Deploy)
        && let Some(warning) = failure_of(old)
    {
        return Ok(Deployed { app: Arc::clone(old), changed: false, warnings: vec![warning] });
    }

    let earlier_choice = previous.as_ref().and_then(|previous| previous.chosen.as_ref());
    app.chosen = placement::choose(draft, outlook, &app, earlier_choice)
        .map_err(placing::check::no_choice)?;
    app.withheld = still_withheld(draft, &app);
    placing::check::app(draft, &app, &manifest.origins)?;
    resources::check_home(draft, &app, &manifest.origins)?;
    hosts::check_app(draft, tenant, &app, &manifest.origins)?;
    if let Manner::Rollback(revision) = manner {
        app.restores = Some(revision);
    } else if app.spec.delivery.is_gated() {
        app.rollout = Some(Rollout::new(draft, &app, live.map(|old| &**old), draft.now).into());
    }
    quotas::check(draft, &app)?;

    let has_new_values = secrets::inline::lift(draft, keys, &app.id, manifest)?;
    let own = manifest.warnings.iter().cloned().map(FieldNote::from);
    let unset = secrets::inline::unset(draft, keys, &app.id.env_id(), manifest);
    let warnings = own.chain(unset).chain(resources::unbound(draft, &app.id, manifest)).collect();
    let is_idle = |old: &App| match manner {
        Manner::Deploy => true,
        Manner::Retry => false,
        Manner::Rollback(_) => old.underway().is_none() && failure_of(old).is_none(),
    };
    let same = same.filter(|_| !has_new_values || manner == Manner::Retry);
    if let Some(old) = same.filter(|old| {
        is_idle(old) && old.chosen == app.chosen && intents::is_wanted_everywhere(draft, old)
    }) {
        return Ok(Deployed { app: Arc::clone(old), changed: false, warnings });
    }

    let is_new = same.is_none() || app.restores.is_some();
    app.revision = previous.as_ref().map_or(0, |old| old.newest().revision) + u32::from(is_new);
    // A revision is newer than the secrets that it gives, which tells them from later namesakes.
    // The generations just before its own are for clusters that get it a step at a time.
    for _ in 0..=app.spec.delivery.steps.len() {
        app.version = draft.generation().into();
    }
    app.source = Source::made_of(draft, file, &tenant.domain, &app).seal(keys, &app.id);
    check_size(keys, &app)?;

    let id = app.id.clone();
    let what = app.restores.map(|it| format!(", a rollback to revision {it}")).unwrap_or_default();
    let message = format!("deployed revision {}{what}", app.revision);
    draft.event(&format!("{}.deploy", app.spec.noun()), About::App(&id), message);
    rollouts::launch(draft, &before, app);
    Ok(Deployed { app: draft.app(&id)?, changed: true, warnings })
}

/// A revision that has failed is not tried again just because it is posted again.
fn failure_of(app: &App) -> Option<FieldNote> {
    let what = app.rollout.as_ref().filter(|it| it.has_failed())?.message(&[]);
    Some(note(Location::default(), format!("{what}; change it, or resume its rollout to retry")))
}

/// Deploys the very document of `from`'s newest revision, which `revision` may pin, to `env`.
pub fn promote(
    draft: &mut Draft,
    keys: &Keys,
    outlook: &Outlook,
    (from, revision): (&AppId, Option<u32>),
    env: &EnvName,
) -> Result<Deployed> {
    let origin = draft.app(from)?;
    resources::check_is_app(&origin)?;
    let newest = origin.revision;
    if from.env == *env {
        return Err(Refusal::Invalid.because(format!("{from} is in {env} already")));
    } else if origin.deleting {
        return Err(Refusal::Conflict.because(format!("{from} is being deleted")));
    } else if let Some(other) = revision.filter(|revision| *revision != newest) {
        return Err(
            Refusal::Conflict.because(format!("{from} is at revision {newest}, not {other}"))
        );
    }
    let file = read(Source::of(keys, from, &origin.source)?.document.as_bytes())?;
    let deployed = deploy(draft, keys, outlook, (from.tenant.as_str(), env), &file)?;
    if deployed.changed {
        let message =
            format!("revision {} is revision {newest} of {}", deployed.app.revision, from.env);
        draft.event("app.promote", About::App(&deployed.app.id), message);
    }
    Ok(deployed)
}

/// A revision with no number, no source and no choices yet.
fn unplaced(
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
        source: Blob::default(),
        rollout: None,
        restores: None,
        author: draft.author().to_owned(),
        request_id: draft.request_id(),
        updated_at: draft.now,
        deleting: false,
    })
}

/// A cluster that waits for quota does not stand in the way of a new revision for the others.
fn still_withheld(world: &World, app: &App) -> BTreeSet<ClusterName> {
    let previous = world.apps.get(&app.id).filter(|old| !old.deleting);
    let withheld = previous.into_iter().flat_map(|old| &old.withheld);
    withheld.filter(|name| !world.placement(app).due(name).is_empty()).cloned().collect()
}

/// A change for another environment is a revision here too, or there would be none to promote.
fn is_made_from(keys: &Keys, app: &App, file: &Manifest) -> bool {
    Source::of(keys, &app.id, &app.source).is_ok_and(|source| {
        source.document == file.source() || source.file().is_ok_and(|old| old.means(file))
    })
}

fn clusters_left(world: &World, old: &App, new: &App) -> Vec<ClusterName> {
    let clusters = world.placement(old).clusters().into_iter();
    clusters.filter(|name| !world.placement(new).includes(name)).cloned().collect()
}

/// Makes `app` the newest revision, and removes it from the clusters that it has `left`.
fn install(draft: &mut Draft, app: App, left: &[ClusterName]) {
    let (key, env) = (ObjectKey::App(app.id.clone()), app.id.env_id());
    let previous = draft.apps.get(&app.id).cloned();
    let (app, world) = (draft.put(app), World::clone(draft));
    removals::supersede(draft, &key, &world.placement(&app).clusters(), app.version);
    removals::remove(draft, &key, left, app.version, Cause::Moved);
    if let Some(previous) = previous {
        let dropped = &previous.inline_secrets() - &app.inline_secrets();
        secrets::inline::discard(draft, &previous, dropped, app.version);
    }
    secrets::reach::recall(draft, &env);
}

/// Takes back a revision, or a placement of one, that `holder` has and the hub has lost.
///
/// The hub's labels may be as old as its backup. So a cluster that a selector no longer picks loses
/// the app only if someone saw to that after this revision was placed.
pub(super) fn take_back(
    draft: &mut Draft,
    keys: &Keys,
    holder: &ClusterName,
    intent: &AppIntent,
    version: Version,
) -> Result<()> {
    let (id, world) = (&intent.id, World::clone(draft));
    let source = Source::of(keys, id, &intent.source)?;
    let (file, Source { domain, chosen, gated, restores, class, .. }) = (source.file()?, source);
    if let Some(class) = class {
        classes::take_back(draft, &class);
    }
    let (previous, held) = (world.apps.get(id), version);
    // A cluster that has only some of a revision's components has them under a lower version.
    let version = gated.map_or(held, |whole| held.max(whole.into()));
    draft.saw(version.content);
    let mut app = unplaced(draft, id.clone(), file.in_env(&id.env), &domain, version)?;
    (app.chosen, app.source, app.restores) = (chosen, intent.source.clone(), restores);
    let next = previous.map(|old| old.newest());
    let next = next.map_or(1, |old| old.revision + u32::from(old.spec != app.spec));
    app.revision = intent.revision.max(next);
    app.withheld = still_withheld(&world, &app);
    app.withheld.remove(holder);
    rollouts::take_back(draft, &mut app, gated.is_some(), (holder, intent, held));

    let mut left = Vec::new();
    if let Some(old) = previous.filter(|old| !old.deleting) {
        app.version = version.placed_at(version.placement.max(old.version.placement));
        let new = world.placement(&app);
        left = clusters_left(&world, old, &app);
        left.retain(|name| !new.could_include(name));
        let tombstone = world.tombstones.get(&ObjectKey::App(id.clone()));
        let later = tombstone.into_iter().flat_map(|it| &it.clusters).filter(|(name, removed)| {
            removed.version.placement > version.placement && !new.includes(name)
        });
        left.extend(later.map(|(name, _)| name.clone()));
    }
    install(draft, app, &left);
    Ok(())
}

pub fn delete(draft: &mut Draft, id: &AppId, with_volumes: bool) -> Result<Arc<App>> {
    let app = draft.app(id)?;
    resources::check_is_app(&app)?;
    if app.deleting && (!with_volumes || removals::is_purging(draft, id)) {
        return Ok(app);
    }
    let (cause, message) = if with_volumes {
        (Cause::Purged, "deleting the app and its volumes")
    } else {
        (Cause::Deleted, "deleting the app")
    };
    draft.event("app.delete", About::App(id), message);
    let version = draft.generation().into();
    let deleting = delete_at(draft, &app, version, cause);
    placing::admit(draft, &id.tenant);
    Ok(deleting)
}

/// Lets the app's removals go past their clusters' deletion budgets.
pub fn force_removals(draft: &mut Draft, id: &AppId) {
    let app = ObjectKey::App(id.clone());
    if !removals::force(draft, |key, _| *key == app).is_empty() {
        let message = "the app's removal goes ahead whatever the deletion budgets";
        draft.event("removals.force", About::App(id), message);
    }
}

pub(super) fn delete_at(draft: &mut Draft, app: &App, version: Version, cause: Cause) -> Arc<App> {
    let (key, world) = (ObjectKey::App(app.id.clone()), World::clone(draft));
    let cause = resources::settle_data(draft, app, cause);
    let mut clusters = world.placement(app).clusters();
    // A cluster that the app is still leaving learns of its end too. Volumes stay behind for good.
    let left = world.tombstones.get(&key).into_iter().flat_map(|it| &it.clusters);
    let left = left.filter(|(_, removed)| cause == Cause::Purged || !removed.confirmed);
    clusters.extend(left.map(|(name, _)| name));
    let deleting = draft.put(App { deleting: true, withheld: BTreeSet::new(), ..app.clone() });
    removals::remove(draft, &key, clusters, version, cause);
    deleting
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
