//! The versions of a revision, of its steps, and of a rollback or a retry.
//!
//! A rollback or a retry is not new content, so it does not take its rank from the clock. It ranks
//! just above the revision that it replaces. On a restored hub, it then stays below a later revision
//! that only an absent cluster still holds.

use nomadpaas_shared::model::{Generation, Version};
use nomadpaas_shared::names::{AppId, SecretId};
use nomadpaas_shared::oam::Manifest;

use crate::model::rollout::StepsLeft;
use crate::model::{App, Draft, Keys, Result, Secret, World};
use crate::rules::secrets;

/// The generations that one revision takes up. In rising order, they are:
///
/// 1. one for its inline secrets, so that it is newer than the secrets that it gives;
/// 2. one for each step of its workflow. A cluster that gets the revision a step at a time is sent
///    each step under a version of its own, so that it can revert one step and keep the others;
/// 3. the revision's own.
#[derive(Clone, Copy)]
pub struct Generations {
    steps: u64,
}

impl Generations {
    pub fn of(app: &App) -> Self {
        Self { steps: app.spec.delivery.steps.len() as u64 }
    }

    /// Reserves the steps' generations, and returns the revision's. Store the secrets first.
    pub fn reserve(self, draft: &mut Draft) -> Version {
        let own = Generation(draft.generation().0 + self.steps);
        draft.saw(own);
        own.into()
    }

    /// The generation for the secrets of a revision that tries `failed` again.
    pub fn secrets_after(draft: &mut Draft, failed: &App) -> Generation {
        above(draft, failed, 1).content
    }

    /// The version of a revision that tries `failed` again.
    pub fn retry_of(self, draft: &mut Draft, failed: &App) -> Version {
        above(draft, failed, 1 + self.steps + 1)
    }

    /// The version of the baseline when it replaces `failed`. It has no steps.
    pub fn rollback_of(draft: &mut Draft, failed: &App) -> Version {
        above(draft, failed, 1)
    }

    /// The version of the part of `app` that a cluster has at one step.
    pub fn at_step(app: &App, StepsLeft(left): StepsLeft) -> Version {
        Generation(app.version.content.0 - left).into()
    }
}

/// A version for content that is `gap` generations above `app`, and is placed now.
fn above(draft: &mut Draft, app: &App, gap: u64) -> Version {
    let content = Generation(app.version.content.0 + gap);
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
    let has_changed = secrets::inline::store(draft, keys, app, &due)?;
    for id in due.secrets.into_keys().map(id) {
        let given = draft.secrets.get(&id).filter(|it| before.secrets.get(&id) != Some(it));
        if let Some(given) = given.cloned() {
            let version = Version { content, ..given.version };
            draft.put(Secret { version, ..Secret::clone(&given) });
        }
    }
    Ok(has_changed)
}
