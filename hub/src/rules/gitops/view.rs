//! A source as the API shows it.

use nomadpaas_shared::api::source::{SourceState, SourceView, SyncState, SyncedObject};

use super::ownership;
use crate::model::git::{GitSource, Notes};
use crate::model::{Keys, World};

/// The source without its objects, problems and warnings.
pub fn brief(world: &World, source: &GitSource) -> SourceView {
    let GitSource { id, remote, status, .. } = source;
    let states: Vec<_> = ownership::of(world, id).map(|it| it.provenance(world).state).collect();
    let (state, message) = if let Some(why) = &source.suspended {
        (SourceState::Suspended, why.clone())
    } else if source.is_syncing() {
        (SourceState::Syncing, String::new())
    } else if let Some(failure) = &status.failure {
        (SourceState::Unreachable, failure.clone())
    } else if status.has_problems {
        (SourceState::Failed, "some files have problems".to_owned())
    } else if states.iter().any(|state| *state != SyncState::Synced) {
        (SourceState::OutOfSync, "some objects differ from Git".to_owned())
    } else if states.is_empty() {
        (SourceState::Synced, "the source's folder holds no document".to_owned())
    } else {
        (SourceState::Synced, String::new())
    };
    SourceView {
        name: id.name.clone(),
        tenant: id.tenant.clone(),
        url: remote.url.to_string(),
        branch: Some(remote.branch.clone()).filter(|it| !it.is_empty()),
        path: remote.path.clone(),
        interval: source.interval,
        prune: source.prune,
        has_credential: source.has_credential,
        webhook_path: format!("/hooks/git/{}", source.hook),
        webhook_secret: None,
        state,
        message,
        commit: status.commit.clone(),
        synced_at: status.synced_at,
        object_count: states.len(),
        objects: Vec::new(),
        problems: Vec::new(),
        warnings: Vec::new(),
        created_at: source.created_at,
    }
}

/// The source in full. A problem may quote a secret from its file, so a caller sees only its
/// location unless they `may_deploy`.
pub fn full(world: &World, keys: &Keys, source: &GitSource, may_deploy: bool) -> SourceView {
    let objects = ownership::of(world, &source.id).map(|owned| {
        let (kind, env, name) = owned.object.parts();
        let provenance = owned.provenance(world);
        SyncedObject { kind, env: env.cloned(), name: name.into(), provenance }
    });
    let Notes { mut problems, mut warnings } = source.notes(keys);
    for problem in problems.iter_mut().chain(&mut warnings).filter(|_| !may_deploy) {
        problem.note.detail = "the details are shown only to the role deployer and above".into();
    }
    SourceView { objects: objects.collect(), problems, warnings, ..brief(world, source) }
}
