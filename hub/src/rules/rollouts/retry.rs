//! Versions for going back from a failed revision, and for trying it again.
//!
//! Neither is new content, so neither takes its rank from the clock. Each ranks just above the
//! revision that it replaces. On a restored hub, it then stays below a later revision that only an
//! absent cluster still holds.

use nomadpaas_shared::model::{Generation, Version};
use nomadpaas_shared::names::{AppId, SecretId};
use nomadpaas_shared::oam::Manifest;

use crate::model::{App, Draft, Keys, Result, Secret, World};
use crate::rules::secrets;

/// The version that is `steps` above that of `app`, and is placed now.
pub fn above(draft: &mut Draft, app: &App, steps: u64) -> Version {
    let content = Generation(app.version.content.0 + steps);
    draft.saw(content);
    Version { content, placement: draft.generation() }
}

/// Stores the inline secrets of `manifest` under the generation `content`, and says whether any
/// changed. A secret with newer values than that keeps them.
pub fn give_secrets(
    draft: &mut Draft,
    keys: &Keys,
    (app, manifest): (&AppId, &Manifest),
    content: Generation,
) -> Result<bool> {
    let (before, mut due) = (World::clone(draft), manifest.clone());
    let id = |path| SecretId { env: app.env_id(), path };
    due.secrets.retain(|path, _| {
        before.secrets.get(&id(path.clone())).is_none_or(|it| it.version.content <= content)
    });
    let has_changed = secrets::inline::lift(draft, keys, app, &due)?;
    for id in due.secrets.into_keys().map(id) {
        let given = draft.secrets.get(&id).filter(|it| before.secrets.get(&id) != Some(it));
        if let Some(given) = given.cloned() {
            let version = Version { content, ..given.version };
            draft.put(Secret { version, ..Secret::clone(&given) });
        }
    }
    Ok(has_changed)
}
