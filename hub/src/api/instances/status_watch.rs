//! Holds back the answer to a restart or a scale until the app's status shows it.
//!
//! Neither makes a new revision, so nothing else tells the old `healthy` from the new one. Without
//! this, `nomadpaas restart && nomadpaas wait` would return before any instance was replaced.

use std::collections::BTreeMap;
use std::time::Duration;

use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::{AppId, ClusterName};
use tokio::time::{Instant, timeout_at};

use crate::state::Hub;

/// A writer usually reports within a second, but a scale to the same number may never change the
/// status. This counts from before the action is sent, so that it adds nothing to a slow answer.
const MAX_WAIT: Duration = Duration::from_secs(5);

pub struct StatusWatch<'a> {
    hub: &'a Hub,
    key: ObjectKey,
    /// The app's condition on each cluster where it was not already changing.
    before: BTreeMap<ClusterName, Condition>,
    deadline: Instant,
}

impl<'a> StatusWatch<'a> {
    /// Notes the app's present condition on each of `clusters`.
    pub fn new<'c>(
        hub: &'a Hub,
        app: &AppId,
        clusters: impl Iterator<Item = &'c ClusterName>,
    ) -> Self {
        let key = ObjectKey::App(app.clone());
        let all = clusters.filter_map(|name| Some((name.clone(), condition(hub, &key, name)?)));
        let before = all.filter(|(_, it)| it.phase != Phase::Progressing).collect();
        Self { hub, key, before, deadline: Instant::now() + MAX_WAIT }
    }

    /// Waits until each of `clusters` has reported another condition, or [`MAX_WAIT`] is over.
    pub async fn changed(&self, clusters: impl Iterator<Item = &ClusterName>) {
        let mut stale: Vec<_> = clusters.filter_map(|it| self.before.get_key_value(it)).collect();
        let mut reports = self.hub.fleet.watch();
        let all_changed = async {
            loop {
                stale.retain(|(name, old)| {
                    condition(self.hub, &self.key, name).as_ref() == Some(old)
                });
                if stale.is_empty() || reports.changed().await.is_err() {
                    break;
                }
            }
        };
        let _ = timeout_at(self.deadline, all_changed).await;
    }
}

fn condition(hub: &Hub, key: &ObjectKey, cluster: &ClusterName) -> Option<Condition> {
    let world = hub.state.world();
    hub.fleet.view(&world, |view| view.condition(world.clusters.get(cluster)?, key))
}
