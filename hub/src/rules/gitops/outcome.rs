//! Records the result of a source's poll, if it differs from the last one.

use std::sync::Arc;

use nomadpaas_shared::api::source::FileNote;

use crate::model::git::{GitSource, Notes, Status};
use crate::model::{Actor, ChangeHook, Draft, EventKind, Keys, Refusal, Result, World};

/// Refuses a poll's changes once its source has been changed, suspended or deleted. `self` is the
/// source as it was when the poll began.
impl ChangeHook for GitSource {
    fn before(&self, world: &World) -> Result<()> {
        let current = world.sources.get(&self.id);
        if current.is_some_and(|it| it.version == self.version && it.suspended.is_none()) {
            return Ok(());
        }
        Err(Refusal::Stale.because(format!("the source {} has changed", self.id)))
    }
}

pub fn actor(source: &Arc<GitSource>, commit: Option<&str>) -> Actor {
    let at = commit.map(|commit| format!("@{commit:.7}")).unwrap_or_default();
    let mut actor = Actor::named(format!("git:{}{at}", source.id.name));
    actor.hooks.push(Arc::clone(source) as Arc<dyn ChangeHook>);
    actor
}

pub fn conclude(draft: &mut Draft, keys: &Keys, began: &GitSource, commit: &str, notes: &Notes) {
    let Some(source) = draft.sources.get(&began.id).cloned() else { return };
    let mut status = Status { failure: None, ..source.status.clone() };
    if status.commit.as_deref() != Some(commit) {
        (status.commit, status.synced_at) = (Some(commit.to_owned()), Some(draft.now));
    }
    if source.notes(keys) != *notes {
        status.notes = keys.at_rest.encrypt(source.hook, notes);
        status.has_problems = !notes.problems.is_empty();
    }
    if status != source.status {
        let synced = format!("synced the source {} at {commit:.7}", source.id.name);
        match notes.problems.first() {
            None => draft.event(EventKind::SourceSync, source.id.about(), synced),
            Some(FileNote { file, .. }) => {
                let message = format!("{synced}, with problems, the first in {file:?}");
                draft.event(EventKind::SourceProblem, source.id.about(), message);
            }
        }
    }
    status.answered = began.requested;
    draft.put(GitSource { status, ..GitSource::clone(&source) });
}

/// Records why the repository could not be read, and touches nothing that the source owns.
pub fn fail(draft: &mut Draft, began: &GitSource, failure: &str) {
    let Some(source) = draft.sources.get(&began.id).cloned() else { return };
    if source.status.failure.as_deref() != Some(failure) {
        let message = format!("cannot read the source {}: {failure}", source.id.name);
        draft.event(EventKind::SourceUnreachable, source.id.about(), message);
    }
    let (answered, failure) = (began.requested, Some(failure.to_owned()));
    let status = Status { answered, failure, ..source.status.clone() };
    draft.put(GitSource { status, ..GitSource::clone(&source) });
}
