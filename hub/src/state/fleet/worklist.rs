//! What the monitor has to look at: only what has changed, and what it still waits for.

use std::collections::BTreeSet;

use imbl::OrdMap;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::status::Subject;
use nomadpaas_shared::names::{AppId, ClusterName};

use crate::model::{World, differences};
use crate::state::fleet::{ClusterSessions, FleetSessions, View};

/// It starts from an empty world, so the first [`Self::catch_up`] lists everything.
#[derive(Default)]
pub struct Worklist {
    world: World,
    presences: FleetSessions,
    pub clusters: BTreeSet<ClusterName>,
    pub apps: BTreeSet<AppId>,
    /// The objects that some cluster has yet to confirm the removal of.
    pub removals: BTreeSet<ObjectKey>,
}

impl Worklist {
    pub fn catch_up(&mut self, View { world, presences, .. }: View<'_>) {
        let clusters = differences(&self.world.clusters, &world.clusters);
        self.clusters.extend(clusters.map(|(name, ..)| name.clone()));
        // The end of a rollout changes an app's phase with no word from any agent. A replica may
        // also hear a report on a revision before it has read that revision from the store.
        let apps = differences(&self.world.apps, &world.apps);
        self.apps.extend(apps.map(|(id, ..)| id.clone()));
        for (key, _, tombstone) in differences(&self.world.tombstones, &world.tombstones) {
            if tombstone.is_some_and(|it| !it.is_confirmed()) {
                self.removals.insert(key.clone());
            } else {
                self.removals.remove(key);
            }
        }
        for (_, old, new) in differences(&self.presences.0, &presences.0) {
            let Some(new) = new else { continue };
            self.clusters.insert(new.name.clone());
            note_apps(&mut self.apps, old.map(AsRef::as_ref), new);
        }
        (self.world, self.presences) = (world.clone(), presences.clone());
    }
}

/// Adds the apps that one of the cluster's agents has said something new of.
fn note_apps(apps: &mut BTreeSet<AppId>, old: Option<&ClusterSessions>, new: &ClusterSessions) {
    let none = OrdMap::new();
    for (key, agent) in &new.agents {
        let earlier =
            old.and_then(|old| old.agents.get(key)).filter(|it| it.session == agent.session);
        for (subject, ..) in differences(earlier.map_or(&none, |it| &it.statuses), &agent.statuses)
        {
            if let Subject::Object(ObjectKey::App(id)) | Subject::Routes(id) = subject
                && !apps.contains(id)
            {
                apps.insert(id.clone());
            }
        }
    }
}
