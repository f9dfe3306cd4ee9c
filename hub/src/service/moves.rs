//! The two halves of a move. Each raises the app's placement generation and makes no revision.

use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::names::ClusterName;

use super::source::Source;
use super::{placing, removals};
use crate::error::Result;
use crate::pki::Keys;
use crate::state::{App, Choice, Draft};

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

/// The choice goes into the sealed source too, from which a restored hub takes it back.
fn store(draft: &mut Draft, keys: &Keys, app: &App, choice: Choice) -> Result<()> {
    let (chosen, version) = (Some(choice), app.version.placed_at(draft.generation()));
    let source = Source { chosen: chosen.clone(), ..Source::of(keys, &app.id, &app.source)? };
    let moved =
        draft.put(App { version, chosen, source: source.seal(keys, &app.id), ..app.clone() });
    placing::follow_choice(draft, app, &moved);
    Ok(())
}
