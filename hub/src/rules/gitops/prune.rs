//! Deletes the objects that are no longer in Git. In any doubt, an object stays.

use std::sync::Arc;

use nomadpaas_shared::names::AppId;

use super::layout::Tree;
use super::{apply, ownership, sources};
use crate::model::git::{GitSource, KeepReason, Object, Owned};
use crate::model::{App, AppKind, Draft, Result, World};
use crate::rules::{apps, resources};

/// Prunes for one source, given a commit whose files could all be read.
#[derive(Clone, Copy)]
pub struct Pruner<'a> {
    pub source: &'a GitSource,
    pub tree: &'a Tree,
}

impl<'a> Pruner<'a> {
    /// What the source owns and the tree does not declare.
    pub fn left(self, world: &'a World) -> impl Iterator<Item = &'a Arc<Owned>> {
        let owned = ownership::of(world, &self.source.id);
        owned.filter(move |owned| !self.tree.wanted.contains_key(&owned.object))
    }

    /// The apps that this tree prunes, now or once the other sources have read its commit.
    pub fn apps_to_prune(self, world: &'a World) -> impl Iterator<Item = (&'a Object, &'a App)> {
        let is_due = move |owned: &&Arc<Owned>| {
            matches!(self.reason_to_keep(world, owned), None | Some(KeepReason::Waiting))
        };
        self.left(world).filter(is_due).filter_map(|owned| {
            let Object::App(id) = &owned.object else { return None };
            Some((&owned.object, &**world.live_app(id)?))
        })
    }

    /// Why an object that has left Git must stay. `None` if it may be deleted.
    pub fn reason_to_keep(self, world: &World, owned: &Owned) -> Option<KeepReason> {
        let is_claimed = owned.claimed_by.as_ref().is_some_and(|it| world.sources.contains_key(it));
        Some(match &owned.object {
            Object::Cluster(_) | Object::Tenant(_) => KeepReason::NeverPruned,
            _ if is_claimed => KeepReason::Claimed,
            _ if !self.source.prune => KeepReason::NoPruning,
            _ if self.tree.wanted.is_empty() => KeepReason::EmptyTree,
            _ if owned.place != self.source.remote.place() => KeepReason::Moved,
            _ if apply::has_drifted(world, owned) => KeepReason::Drifted,
            _ if self.sources_behind(world).next().is_some() => KeepReason::Waiting,
            Object::Resource(id) if world.bound_to(id).next().is_some() => KeepReason::Bound,
            // An app may yet go back to a revision that is bound to the claim.
            Object::Resource(id) if destroys_its_data(world, id) => KeepReason::Destructive,
            Object::Resource(_) | Object::App(_) => return None,
        })
    }

    /// The other sources on the same branch that have yet to read this commit, in which a file may
    /// have moved to one of them.
    pub fn sources_behind(self, world: &'a World) -> impl Iterator<Item = &'a Arc<GitSource>> {
        let GitSource { id, remote, .. } = self.source;
        sources::of(world, id.tenant.as_ref()).filter(move |other| {
            other.id != *id
                && (&other.remote.url, &other.remote.branch) == (&remote.url, &remote.branch)
                && other.status.failure.is_none()
                && other.suspended.is_none()
                && other.status.commit.as_ref() != Some(&self.tree.commit)
        })
    }

    /// Prunes the apps or the claims. Claims come last, since any app may be bound to one. No data
    /// is deleted, and each removal keeps to its cluster's deletion budget.
    pub fn prune(self, draft: &mut Draft, kind: AppKind) -> Result<()> {
        for owned in self.left(&World::clone(draft)) {
            if self.reason_to_keep(draft, owned).is_some() || !apply::is_live(draft, &owned.object)
            {
                continue;
            }
            match (&owned.object, kind) {
                (Object::Resource(id), AppKind::Claim) => resources::delete(draft, id)?,
                (Object::App(id), AppKind::App) => apps::delete(draft, id, false)?,
                _ => continue,
            };
            draft.remove(&**owned);
        }
        Ok(())
    }
}

fn destroys_its_data(world: &World, id: &AppId) -> bool {
    world.live_claim(id).is_some_and(|claim| !claim.retains_data())
}
