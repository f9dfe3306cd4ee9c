//! One pass over a source: apply each object, prune if all is well, and record how it went.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nomadpaas_shared::api::FieldNote;
use nomadpaas_shared::api::source::FileNote;

use crate::model::git::{Fault, GitSource, KeepReason, Notes, Object, Owned};
use crate::model::{Actor, AppKind, Draft, Error, Keys, Result, World};
use crate::rules::apps::Deployed;
use crate::rules::clusters;
use crate::rules::gitops::apply::{self, Applier};
use crate::rules::gitops::layout::{self, Tree};
use crate::rules::gitops::prune::Pruner;
use crate::rules::gitops::{outcome, ownership, sources, transactions};
use crate::rules::guards::{Force, Guard};
use crate::rules::placement::FleetStatus;
use crate::state::State;

/// The objects that the hub refused, and why.
type Refused<'a> = BTreeMap<&'a Object, Vec<FieldNote>>;

struct Pass<'a> {
    state: &'a State,
    actor: Actor,
    tree: &'a Tree,
    /// The world as the pass found it. The guards judge the commit against this, so that apps which
    /// arrive together may share a host in any order.
    before: &'a World,
    applier: Applier<'a>,
    pruner: Pruner<'a>,
    /// The files that cannot be read. With any, there is no telling what has left Git.
    broken: Vec<FileNote>,
}

/// Returns whether nothing is left to try again. If nothing is new, it writes nothing.
pub async fn run(
    state: &State,
    keys: &Keys,
    fleet_status: &FleetStatus,
    source: &Arc<GitSource>,
    tree: &Tree,
) -> Result<bool> {
    let world = state.world();
    let applier = Applier { keys, fleet_status, source, commit: &tree.commit };
    let (pruner, actor) = (Pruner { source, tree }, outcome::actor(source, Some(&tree.commit)));
    let broken = tree.problems.iter().cloned().chain(emptied(&world, pruner)).collect();
    let pass = Pass { state, actor, tree, before: &world, applier, pruner, broken };

    let due = tree.wanted.iter().filter(|(it, wanted)| !applier.is_settled(&world, it, wanted));
    let mut refused = pass.apply(due.map(|(object, _)| object).collect()).await?;
    let world = state.world();
    let may_prune = pruner.left(&world).any(|it| pruner.reason_to_keep(&world, it).is_none());
    let mut not_pruned = Vec::new();
    // A renamed app needs the old app's host, so prune and retry the refused in one transaction.
    if may_prune && pass.broken.is_empty() {
        let waiting: Vec<_> = refused.keys().copied().collect();
        match pass.transact(|draft| pruner.prune(draft, AppKind::App), &waiting).await? {
            None => {
                refused.clear();
                pass.transact(|draft| pruner.prune(draft, AppKind::Claim), &[]).await?;
            }
            Some((None, _)) => {}
            Some((Some(culprit), notes)) => match world.owned.get(culprit) {
                Some(left) if !tree.wanted.contains_key(culprit) => {
                    not_pruned.extend(layout::about(&left.file, notes));
                }
                // This is why it would be refused even with the old app gone.
                _ => _ = refused.insert(culprit, notes),
            },
        }
    }

    let of_refused =
        refused.iter().flat_map(|(it, notes)| layout::about(&tree.wanted[*it].file, notes.clone()));
    let is_done = refused.is_empty() && not_pruned.is_empty();
    let problems = pass.broken.iter().cloned().chain(of_refused).chain(not_pruned);
    let notes = Notes::new(problems.collect(), &tree.warnings);
    let record = state.change(pass.actor.clone(), |draft| {
        pass.claim(draft, &refused);
        let is_waiting = pass.mark(draft, &refused);
        outcome::conclude(draft, keys, source, &tree.commit, &notes);
        Ok(is_done && !is_waiting)
    });
    record.await
}

/// Reports each file that used to hold an object and now holds no document for the hub. It was more
/// likely truncated than given to another tool.
fn emptied(world: &World, pruner: Pruner<'_>) -> Vec<FileNote> {
    let files: BTreeSet<_> = pruner.left(world).map(|owned| &owned.file).collect();
    let emptied = files.into_iter().filter(|file| pruner.tree.foreign.contains(*file));
    emptied.flat_map(|file| layout::about(file, layout::whole(layout::NO_DOCUMENT))).collect()
}

impl<'a> Pass<'a> {
    /// Applies the `due` objects. Removing or changing a cluster's label may take apps off it,
    /// unless their selectors change in the same transaction, so that is applied with everything
    /// else or not at all.
    async fn apply(&self, due: Vec<&'a Object>) -> Result<Refused<'a>> {
        const BLOCKED: &str = "labels are changed or removed only while no file has a problem";

        let world = self.before;
        let (relabelled, mut due): (Vec<_>, Vec<_>) =
            due.into_iter().partition(|it| apply::drops_labels(world, it, &self.tree.wanted[*it]));
        let all: BTreeSet<_> = relabelled.iter().chain(&due).copied().collect();
        if !relabelled.is_empty()
            && self.broken.is_empty()
            && self.transact(|_| Ok(()), &Vec::from_iter(all)).await?.is_none()
        {
            return Ok(Refused::new());
        }
        let mut refused = self.each(&due).await?;
        // Try once more: a later object may have freed what an earlier one needed, such as quota.
        if refused.len() < due.len() {
            due.retain(|object| refused.contains_key(object));
            refused = self.each(&due).await?;
        }
        for object in relabelled {
            let reviewed = |draft: &mut Draft| {
                let start = World::clone(draft);
                self.one(draft, object)?;
                clusters::review(draft, &start, false)
            };
            let notes = match self.state.preview(reviewed) {
                Err(Error::Refused(_, notes)) => notes,
                _ => layout::whole(BLOCKED),
            };
            refused.insert(object, notes);
        }
        Ok(refused)
    }

    fn one(&self, draft: &mut Draft, object: &Object) -> Result<Option<Deployed>> {
        self.applier.apply(draft, object, &self.tree.wanted[object])
    }

    async fn each(&self, due: &[&'a Object]) -> Result<Refused<'a>> {
        let mut refused = Refused::new();
        for objects in transactions::split(self.before, self.tree, due) {
            if let Some((culprit, notes)) = self.transact(|_| Ok(()), &objects).await? {
                for object in objects {
                    let notes = match culprit.filter(|it| *it != object) {
                        Some(other) => layout::whole(format!(
                            "this commit moves a host between apps, so this waits for the \
                             {other}, which was refused"
                        )),
                        None => notes.clone(),
                    };
                    refused.insert(object, notes);
                }
            }
            // A refusal awaits nothing, so a thousand of them would otherwise hold up the API.
            tokio::task::yield_now().await;
        }
        Ok(refused)
    }

    /// Does `first` and applies `objects`, all or nothing. If that is refused, returns the object
    /// that was at fault, if one was, and the reasons. An error ends the pass.
    async fn transact(
        &self,
        first: impl Fn(&mut Draft) -> Result<()>,
        objects: &[&'a Object],
    ) -> Result<Option<(Option<&'a Object>, Vec<FieldNote>)>> {
        let mut culprit = None;
        let change = |draft: &mut Draft| {
            culprit = None;
            let start = World::clone(draft);
            first(draft)?;
            let mut deploys = Vec::new();
            for &object in objects {
                culprit = Some(object);
                deploys.extend(self.one(draft, object)?.map(|deployed| (object, deployed)));
            }
            culprit = None;
            clusters::review(draft, &start, false)?;
            let guard = Guard {
                keys: self.applier.keys,
                before: self.before,
                after: draft,
                force: Force::Unavailable("deploy"),
            };
            for (object, deployed) in deploys {
                culprit = Some(object);
                guard.deploy(&deployed)?;
                guard.renaming(&deployed, self.pruner.apps_to_prune(self.before).map(|it| it.1))?;
            }
            let guard = Guard { force: Force::Unavailable("delete"), ..guard };
            for (object, app) in self.pruner.apps_to_prune(self.before) {
                if apply::is_live(&start, object) && !apply::is_live(draft, object) {
                    culprit = Some(object);
                    guard.app_deletion(&app.id)?;
                }
            }
            Ok(())
        };
        let outcome = self.state.change(self.actor.clone(), change).await;
        match outcome {
            Err(error) if error.is_retryable() => Err(error),
            Err(Error::Refused(_, notes)) => Ok(Some((culprit, notes))),
            outcome => outcome.map(|()| None),
        }
    }

    /// Marks the objects that this source waits to take over, so that no other prunes them.
    fn claim(&self, draft: &mut Draft, refused: &Refused) {
        let (world, id) = (World::clone(draft), &self.pruner.source.id);
        for owned in world.owned.values().filter(|owned| owned.source != *id) {
            let is_wanted = refused.contains_key(&owned.object);
            let is_over = !is_wanted && self.broken.is_empty();
            let claimed_by = match &owned.claimed_by {
                Some(claimant) if claimant == id && is_over => None,
                Some(claimant) if world.sources.contains_key(claimant) => continue,
                _ if is_wanted => Some(id.clone()),
                _ => continue,
            };
            draft.put(Owned { claimed_by, ..Owned::clone(owned) });
        }
    }

    /// Records why each of the source's objects differs from Git. Returns whether any waits for
    /// another source to sync, and if so asks that source to.
    fn mark(&self, draft: &mut Draft, refused: &Refused) -> bool {
        let (world, mut is_waiting) = (World::clone(draft), false);
        for owned in ownership::of(&world, &self.pruner.source.id) {
            let fault = if refused.contains_key(&owned.object) {
                Fault::Broken
            } else if self.tree.wanted.contains_key(&owned.object) {
                continue;
            } else if !self.broken.is_empty() {
                owned.fault.unwrap_or(Fault::Broken)
            } else if apply::is_live(&world, &owned.object) {
                Fault::Orphaned(
                    self.pruner.reason_to_keep(&world, owned).unwrap_or(KeepReason::Problems),
                )
            } else {
                draft.remove(&**owned);
                continue;
            };
            is_waiting |= fault == Fault::Orphaned(KeepReason::Waiting);
            draft.put(Owned { fault: Some(fault), ..Owned::clone(owned) });
        }
        let behind = self.pruner.sources_behind(&world).filter(|it| is_waiting && !it.is_syncing());
        for source in behind {
            sources::request_sync(draft, source, false);
        }
        is_waiting
    }
}
