//! The two halves of a move. Each raises the app's placement generation and makes no revision.

use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::names::{AppId, ClusterName, SecretId};

use super::source::Source;
use super::{placing, removals};
use crate::error::Result;
use crate::pki::Keys;
use crate::state::{App, Choice, Draft, World};

/// Sends the app to the cluster of `choice`.
pub fn start(draft: &mut Draft, keys: &Keys, app: &App, choice: Choice) -> Result<()> {
    let made = draft.generation();
    store(draft, keys, app, Choice { made, ..choice })
}

/// Takes the app off a cluster that it is moving away from, or that is draining.
pub fn leave(draft: &mut Draft, keys: &Keys, app: &App, cluster: &ClusterName) -> Result<()> {
    match app.chosen.clone().filter(|_| app.is_leaving(cluster)) {
        Some(mut choice) => {
            choice.leaving.remove(cluster);
            store(draft, keys, app, choice)?;
        }
        // On a cordoned cluster, the stored removal is what keeps the selector from matching.
        None => placing::lose(draft, app, cluster),
    }
    // An admin asked for a drain, which is all that a deletion budget waits for.
    if draft.clusters.get(cluster).is_some_and(|cluster| cluster.is_draining()) {
        let own = ObjectKey::App(app.id.clone());
        removals::force(draft, |key, name| *key == own && name == cluster);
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
                && copy.share.secrets.iter().all(|kept| kept.sealed.id != secret)
                && !staying.any(|part| part.component.secrets().contains(path))
            {
                copy.share.secrets.push((**old).clone());
            }
        }
    }
    draft.put(App { old_copies, ..App::clone(app) });
}

/// The choice goes into the sealed source too, from which a restored hub takes it back.
fn store(draft: &mut Draft, keys: &Keys, app: &App, choice: Choice) -> Result<()> {
    let (chosen, version) = (Some(choice), app.version.placed_at(draft.generation()));
    let source = Source { chosen: chosen.clone(), ..Source::of(keys, &app.id, &app.source)? };
    let moved =
        draft.put(App { version, chosen, source: source.seal(keys, &app.id), ..app.clone() });
    placing::follow_choice(draft, app, &moved);
    Ok(())
}
