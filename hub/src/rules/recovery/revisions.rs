//! Recovering an app's revision from a cluster that runs it, with its rollout and its class.

use std::sync::Arc;

use nomadpaas_shared::model::intent::{AppIntent, Body, Intent, ObjectKey};
use nomadpaas_shared::model::{Generation, Version};
use nomadpaas_shared::names::ClusterName;
use tracing::Level;

use super::old_copies;
use super::source::RevisionSource;
use crate::model::rollout::State;
use crate::model::{
    About, App, ClassRecord, Draft, EarlierRevision, EventKind, Keys, Result, Rollout, World,
};
use crate::rules::apps::{clusters_left, install, still_withheld, unplaced};
use crate::rules::rollouts::{versions, with};

/// Recovers a revision, or a placement of one, that the cluster `holder` has and the hub has lost.
///
/// The hub's labels may be as old as its backup. So a cluster that a selector no longer picks loses
/// the app only if the revision lists it as leaving, or it has a removal from after the revision
/// was placed.
pub fn recover(
    draft: &mut Draft,
    keys: &Keys,
    holder: &ClusterName,
    intent: &AppIntent,
    version: Version,
) -> Result<()> {
    let (id, world) = (&intent.id, World::clone(draft));
    let source = RevisionSource::of(keys, id, &intent.source)?;
    let (file, RevisionSource { domain, chosen, gated, restores, class, mut leaving, .. }) =
        (source.file()?, source);
    leaving.extend(chosen.iter().flat_map(|choice| choice.leaving.clone()));
    let chosen = chosen.map(|choice| choice.moved_to(&choice.cluster));
    if let Some(class) = class {
        recover_class(draft, &class);
    }
    let (previous, cached) = (world.apps.get(id), version);
    // A cluster that has only some of a revision's components has them under a lower version.
    let version = gated.map_or(cached, |whole| cached.max(whole.into()));
    draft.saw(version.content);
    let mut app = unplaced(draft, id.clone(), file.in_env(&id.env), &domain, version)?;
    (app.chosen, app.source, app.restores) = (chosen, intent.source.clone(), restores);
    let next = previous.map(|old| old.newest());
    let next = next.map_or(1, |old| old.revision + u32::from(old.spec != app.spec));
    app.revision = intent.revision.max(next);
    app.withheld = still_withheld(&world, &app);
    app.withheld.remove(holder);
    recover_rollout(draft, &mut app, gated.is_some(), (holder, intent, cached));

    let mut left = Vec::new();
    if let Some(old) = previous.filter(|old| !old.deleting) {
        app.version = version.placed_at(version.placement.max(old.version.placement));
        let new = world.placement(&app);
        left = clusters_left(&world, old, &app);
        left.retain(|name| !new.could_include(name) || leaving.contains(name));
        let tombstone = world.tombstones.get(&ObjectKey::App(id.clone()));
        let later = tombstone.into_iter().flat_map(|it| &it.clusters).filter(|(name, removed)| {
            removed.version.placement > version.placement && !new.includes(name)
        });
        left.extend(later.map(|(name, _)| name.clone()));
    }
    // A rollback on the restored hub may have reverted inline secrets. If this revision did not
    // change them, no cluster has a newer version, so they are set again from its file.
    let has_gone_back =
        |old: &Arc<App>| old.restores.is_some() && old.version.content < version.content;
    if previous.is_some_and(has_gone_back) {
        let content = Generation(version.content.0 - 1);
        if let Err(error) = versions::give_secrets(draft, keys, (id, file.in_env(&id.env)), content)
        {
            draft
                .log
                .push((Level::WARN, format!("cannot give {id} its inline secrets again: {error}")));
        }
    }
    install(draft, app, &left);
    old_copies::restore_partial_copies(draft, &leaving, (holder, intent));
    Ok(())
}

/// Records that a rollout has got further on `cluster` than a restored hub thought. False if no
/// rollout explains what the cluster has.
pub fn recover_progress(draft: &mut Draft, cluster: &ClusterName, cached: &Intent) -> bool {
    let Intent { version, body: Body::App(cached), .. } = cached else { return false };
    let Some(app) = draft.live_app(&cached.id).cloned() else { return false };
    let Some(rollout) = app.active_rollout().filter(|it| !it.spread.has_reached(cluster)) else {
        return false;
    };
    let mut rollout = rollout.clone();
    note_holder(&mut rollout, &app, (cluster, cached, *version));
    let app = with(&app, rollout);
    let is_accounted_for = draft.placement(&app).includes(cluster);
    if is_accounted_for {
        install(draft, app, &[]);
    }
    is_accounted_for
}

/// Gives a recovered revision its rollout, and its entry in the app's history.
///
/// The rollout has no baseline, since the revision before this one may have been lost too.
fn recover_rollout(
    draft: &mut Draft,
    app: &mut App,
    is_gated: bool,
    holder: (&ClusterName, &AppIntent, Version),
) {
    let previous = draft.live_app(&app.id).cloned();
    let same = previous.as_ref().filter(|old| old.version.content == app.version.content);
    let mut rollout = same.and_then(|old| old.rollout.as_deref().cloned());
    if let Some(old) = same {
        (app.revision, app.author) = (old.revision, old.author.clone());
    } else if is_gated {
        let new = Rollout::new(draft, app, previous.as_deref(), draft.now);
        let new = Rollout { state: State::Recovered, baseline: None, stages: Vec::new(), ..new };
        draft.event(EventKind::RolloutPause, &app.id, new.message(&[]));
        rollout = Some(new);
    }
    if let Some(rollout) = &mut rollout {
        note_holder(rollout, app, holder);
    }
    app.rollout = rollout.map(Arc::new);
    if same.is_none() {
        draft.record_revision(app);
    }
}

fn note_holder(
    rollout: &mut Rollout,
    app: &App,
    (cluster, cached, version): (&ClusterName, &AppIntent, Version),
) {
    // A removal carries the revision that moved the app, without its components.
    if cached.components.is_empty() {
        return;
    }
    let share = EarlierRevision::new(version, cached.clone());
    rollout.spread.set(cluster, (version.content < app.version.content).then_some(&share));
}

/// Recovers a claim's class, so that submitting the claim again does not use an older one.
fn recover_class(draft: &mut Draft, class: &ClassRecord) {
    if class.generation > draft.classes.get(&class.name).and_then(|it| it.generation) {
        draft.put(class.clone());
        let message = format!("recovered the class {} from one of its claims", class.name);
        draft.event(EventKind::HubMerge, About::Hub, message);
    }
}
