//! Which revision each cluster is sent while a rollout is under way.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use nomadpaas_shared::names::{ClusterName, ComponentName};

use super::versions::Generations;
use crate::model::rollout::StepsLeft;
use crate::model::{EarlierRevision, Secret, Spread, Wave};
use crate::rules::intents;
use crate::rules::placement::{Outline, Placement, outline};

impl Spread {
    /// The spread at a rollout's start, in which every cluster keeps what it runs now.
    pub fn of(placement: Placement<'_>) -> Self {
        let (app, mut spread) = (placement.app, Self::default());
        let mut known: BTreeMap<Outline, usize> = BTreeMap::new();
        for cluster in placement.clusters() {
            let (parts, earlier) = (placement.parts_on(cluster), placement.earlier(cluster));
            let share = || intents::snapshot(app, &parts);
            let index = match earlier {
                Some(earlier) => spread.intern(earlier),
                None => *known.entry(outline(&parts)).or_insert_with(|| spread.intern(&share())),
            };
            spread.behind.insert(cluster.clone(), index);
        }
        spread
    }

    /// Has every earlier revision keep the secret's `old` values, unless it has older ones.
    pub fn keep_secret(&mut self, old: &Secret) {
        for EarlierRevision { secrets, .. } in &mut self.shares {
            if secrets.iter().all(|kept| kept.encrypted.id != old.encrypted.id) {
                secrets.push(old.clone());
            }
        }
    }

    /// Notes that `cluster` holds `share`, or with `None` the whole of the new revision.
    pub fn set(&mut self, cluster: &ClusterName, share: Option<&EarlierRevision>) {
        if let Some(share) = share {
            let index = self.intern(share);
            self.behind.insert(cluster.clone(), index);
        } else {
            self.behind.remove(cluster);
            self.reached.insert(cluster.clone());
        }
    }

    /// Begins `wave`: each of its clusters gets the new revision, or the components that are due so
    /// far. A cluster that no longer matches the revision keeps what it has.
    pub fn open(&mut self, wave: &Wave, placement: Placement<'_>) {
        for cluster in &wave.clusters {
            if self.has_reached(cluster) || !placement.once_settled().includes(cluster) {
                continue;
            }
            let Some(so_far) = wave.partly.get(cluster) else {
                self.set(cluster, None);
                continue;
            };
            let share = partial_revision(placement, cluster, so_far, wave.steps_left);
            if self.share(cluster).is_none_or(|cached| cached.version < share.version) {
                self.set(cluster, Some(&share));
            }
        }
        self.prune();
    }

    fn intern(&mut self, share: &EarlierRevision) -> usize {
        self.shares.iter().position(|known| known == share).unwrap_or_else(|| {
            self.shares.push(share.clone());
            self.shares.len() - 1
        })
    }

    fn prune(&mut self) {
        let (old, mut moved) = (mem::take(&mut self.shares), BTreeMap::new());
        for index in self.behind.values_mut() {
            *index = *moved.entry(*index).or_insert_with(|| {
                self.shares.push(old[*index].clone());
                self.shares.len() - 1
            });
        }
    }
}

/// The components in `new` as the revision has them, and the others as the cluster runs them.
fn partial_revision(
    placement: Placement<'_>,
    cluster: &ClusterName,
    new: &BTreeSet<ComponentName>,
    step: StepsLeft,
) -> EarlierRevision {
    let (app, earlier) = (placement.app, placement.earlier(cluster));
    let due = placement.due(cluster).into_iter().map(|part| part.component);
    let due: Vec<_> = due.filter(|component| new.contains(&component.name)).collect();
    let kept = earlier.into_iter().flat_map(|share| &share.intent.components);
    let kept = kept.filter(|component| !new.contains(&component.name));
    let secrets = earlier.into_iter().flat_map(|share| &share.secrets);
    let is_unread =
        |it: &&Secret| due.iter().all(|new| !new.secrets().contains(&it.encrypted.id.path));
    let intent = intents::revision(app, due.iter().copied().chain(kept));
    let secrets = secrets.filter(is_unread).cloned().collect();
    EarlierRevision { secrets, ..EarlierRevision::new(Generations::at_step(app, step), intent) }
}
