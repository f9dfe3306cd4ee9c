//! An object that a Git source owns can be changed only in Git, unless the edit is forced.

use std::sync::Arc;

use nomadpaas_shared::api::source::{Provenance, SyncState};

use crate::model::git::{Fault, Object, Owned, SourceId};
use crate::model::{Draft, EventKind, Refusal, Result, World};

pub fn of<'a>(
    world: &'a World,
    source: &'a SourceId,
) -> impl DoubleEndedIterator<Item = &'a Arc<Owned>> {
    world.owned.values().filter(move |owned| owned.source == *source)
}

/// Refuses an edit of an object that a source owns, or with `force` records it as drift. Call it in
/// every transaction in which anyone but a source changes or deletes `object`.
pub fn note_edit(draft: &mut Draft, object: &Object, force: bool) -> Result<()> {
    let Some(owned) = draft.owned.get(object).cloned() else { return Ok(()) };
    let Owned { source: SourceId { name, .. }, file, .. } = &*owned;
    if owned.is_orphan() {
        draft.remove(&*owned);
    } else if force {
        let message = format!("forced an edit of the {object}, which the source {name} owns");
        draft.event(EventKind::SourceDrift, object.about(), message);
        let how = format!("{} forced an edit", draft.author());
        draft.put(Owned { drift: Some(how), stamp: None, ..Owned::clone(&owned) });
    } else {
        return Err(Refusal::Conflict.because(format!(
            "the {object} belongs to the Git source {name}; change {file} there, or use --force"
        )));
    }
    Ok(())
}

/// Where in Git `object` is declared, if a source owns it.
pub fn provenance(world: &World, object: &Object) -> Option<Provenance> {
    world.owned.get(object).map(|owned| owned.provenance(world))
}

impl Owned {
    pub(super) fn is_orphan(&self) -> bool {
        matches!(self.fault, Some(Fault::Orphaned(_)))
    }

    /// How the rollout of Git's revision ended, if it did not end well.
    fn rollout_failure(&self, world: &World) -> Option<String> {
        let Object::App(id) = &self.object else { return None };
        let rollout = world.apps.get(id)?.rollout.as_ref();
        rollout.filter(|it| it.has_failed()).map(|it| it.message(&[]))
    }

    pub(super) fn provenance(&self, world: &World) -> Provenance {
        let is_unreachable =
            world.sources.get(&self.source).is_some_and(|it| it.status.failure.is_some());
        let (state, message) =
            match (self.fault, self.drift.clone().or_else(|| self.rollout_failure(world))) {
                (Some(Fault::Broken), _) => {
                    (SyncState::Failed, "a file has a problem, so it stays as it was".into())
                }
                (Some(Fault::Orphaned(why)), _) => {
                    (SyncState::Orphaned, format!("it is no longer in Git, and {why}"))
                }
                (None, Some(how)) => (SyncState::OutOfSync, how),
                (None, None) if is_unreachable => {
                    (SyncState::Unknown, "the repository cannot be read".into())
                }
                (None, None) => (SyncState::Synced, String::new()),
            };
        let (source, file) = (self.source.name.clone(), self.file.clone());
        Provenance { source, file, commit: self.commit.clone(), state, message }
    }
}
