//! The objects that an agent has yet to be sent.

use std::collections::BTreeSet;

use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::names::ClusterName;
use nomadpaas_shared::wire::Digest;

use crate::link::dispatch::Changes;
use crate::model::World;
use crate::rules::intents::{self, Wanted};

/// It holds each object's key once, and no intent, so a slow agent is sent only the newest state.
/// An app comes after what it needs, and removals come last.
#[derive(Default)]
pub struct Backlog {
    updates: BTreeSet<ObjectKey>,
    removals: BTreeSet<ObjectKey>,
}

impl Backlog {
    pub fn add(&mut self, world: &World, cluster: &ClusterName, cached: &Digest, news: &Changes) {
        let Changes::Of(changes) = news else {
            return intents::missing(world, cluster, cached)
                .for_each(|(key, it)| self.push(key, it));
        };
        for key in changes.iter().flat_map(|keys| &**keys) {
            let is_here = |key| intents::wanted(world, cluster, key).is_some();
            let related = if is_here(key) { related(world, key) } else { Vec::new() };
            for key in related.iter().chain([key]) {
                if let Some(wanted) = intents::lacked(world, cluster, cached, key) {
                    self.push(key.clone(), wanted);
                }
            }
        }
    }

    pub fn push(&mut self, key: ObjectKey, wanted: Wanted<'_>) {
        let (own, other) = match wanted {
            Wanted::Removal(_) => (&mut self.removals, &mut self.updates),
            _ => (&mut self.updates, &mut self.removals),
        };
        other.remove(&key);
        own.insert(key);
    }

    /// The next that the agent still lacks.
    pub fn pop<'w>(
        &mut self,
        world: &'w World,
        cluster: &ClusterName,
        cached: &Digest,
    ) -> Option<(ObjectKey, Wanted<'w>)> {
        loop {
            let key = self.updates.pop_first().or_else(|| self.removals.pop_first())?;
            if let Some(wanted) = intents::lacked(world, cluster, cached, &key) {
                return Some((key, wanted));
            }
        }
    }
}

/// What a cluster may come to need through a change to `key`.
fn related(world: &World, key: &ObjectKey) -> Vec<ObjectKey> {
    let tenant = key.tenant();
    let apps = match key {
        ObjectKey::Certificate(_) | ObjectKey::Secret(_) => return Vec::new(),
        ObjectKey::App(_) => None,
        ObjectKey::Tenant(_) => Some(world.apps_of(tenant)),
    };
    let certificates = world.certificates_of(tenant).map(|it| it.encrypted.id.clone());
    let secrets = world.secrets_of(tenant).map(|it| &it.encrypted.id).filter(|secret| match key {
        ObjectKey::App(app) => app.env == secret.env.env,
        _ => true,
    });
    (certificates.map(ObjectKey::Certificate))
        .chain(secrets.cloned().map(ObjectKey::Secret))
        .chain(apps.into_iter().flatten().map(|app| ObjectKey::App(app.id.clone())))
        .collect()
}
