//! Moving apps between clusters. A move has two halves, [`start`] and [`leave`]. Each raises the
//! app's placement generation and makes no revision.
//!
//! First another cluster gains the app, and the old cluster keeps an *old copy*. A deploy or a new
//! label does that, and so does the [`mover`] for a cluster that is draining or lost. Then the
//! mover removes the old copy, once [`check`] finds the app healthy on its new clusters. Start with
//! [`decide::next`].

pub mod absence;
pub mod check;
pub mod decide;
pub mod explain;
pub mod mover;
#[cfg(test)]
mod tests;
pub mod worklist;

use std::collections::BTreeSet;

use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::names::{AppId, ClusterName, SecretId};

use super::placement::update;
use super::recovery::carrier::Payload;
use super::recovery::source::RevisionSource;
use super::tombstones;
use crate::model::{App, Choice, Draft, Keys, Result, World};

/// Sends the app to the cluster of `choice`. The cluster that was chosen before keeps an old copy.
pub fn start(draft: &mut Draft, keys: &Keys, app: &App, choice: Choice) -> Result<()> {
    let chosen = Some(Choice { made: draft.generation(), ..choice });
    let version = app.version.placed_at(draft.generation());
    let leaving = draft.clusters_left_by(&App { chosen: chosen.clone(), ..app.clone() });
    // Both clusters are sent the new source, so a restored hub learns of the move from either.
    let source = RevisionSource::of(keys, &app.id, &app.source)?;
    let source = RevisionSource { chosen: chosen.clone(), leaving, ..source };
    let old = App { version, source: source.encrypt(keys, &app.id), ..app.clone() };
    update::follow_choice(draft, &old, &App { chosen, ..old.clone() });
    Ok(())
}

/// Ends the app's old copies on `clusters`, or takes it off a cluster that is draining. On a
/// cordoned cluster, the stored removal is what keeps a selector from matching again.
pub fn leave(
    draft: &mut Draft,
    keys: &Keys,
    app: &App,
    clusters: &BTreeSet<&ClusterName>,
) -> Result<()> {
    let mut source = RevisionSource::of(keys, &app.id, &app.source)?;
    let mut app = app.clone();
    if clusters.iter().any(|name| source.leaving.contains(*name)) {
        source.leaving.retain(|name| !clusters.contains(name));
        app.source = source.encrypt(keys, &app.id);
    }
    update::take_off(draft, &app, clusters);
    // A deletion budget only waits for an admin's consent, and the drain has given that.
    let is_draining =
        |name: &&ClusterName| draft.clusters.get(*name).is_some_and(|it| it.is_draining());
    let draining: Vec<_> = clusters.iter().copied().filter(is_draining).collect();
    if !draining.is_empty() {
        let own = ObjectKey::App(app.id.clone());
        tombstones::force(draft, |key, name| *key == own && draining.contains(&name));
    }
    Ok(())
}

/// Has the app's old copies keep the values that its inline secrets had `before` a deploy, so that
/// the deploy does not restart them. A cluster holds one value of a secret, so a component that
/// stays there and reads the secret brings the new value with it.
pub(super) fn keep_secrets(draft: &mut Draft, before: &World, id: &AppId) {
    let world = World::clone(draft);
    let Some(app) = world.apps.get(id).filter(|app| !app.old_copies.is_empty()) else { return };
    let mut old_copies = app.old_copies.clone();
    for path in &app.spec.inline_secrets {
        let secret = SecretId { env: id.env_id(), path: path.clone() };
        let old = before.secrets.get(&secret);
        let Some(old) = old.filter(|_| old != world.secrets.get(&secret)) else { continue };
        for copy in &mut old_copies.copies {
            let mut staying = copy.clusters.iter().flat_map(|it| world.placement(app).due(it));
            if copy.share.intent.components.iter().any(|it| it.secrets().contains(path))
                && copy.share.secrets.iter().all(|kept| kept.encrypted.id != secret)
                && !staying.any(|part| part.component.secrets().contains(path))
            {
                copy.share.secrets.push((**old).clone());
            }
        }
    }
    draft.put(App { old_copies, ..App::clone(app) });
}
