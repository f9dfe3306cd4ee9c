//! Computes a cluster's intents from the world. An intent is the wanted state of one object on one
//! cluster. Start with [`wanted`].

use std::sync::Arc;

use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::app::Component;
use nomadpaas_shared::model::intent::{
    AppIntent, Body, Cause, Intent, ObjectKey, Removal, Successor,
};
use nomadpaas_shared::names::ClusterName;
use nomadpaas_shared::wire::Digest;

use super::placement::Part;
use super::{rekey, secrets};
use crate::model::{
    App, Certificate, EarlierRevision, Keys, RemovalRecord, Secret, TenantRecord, World,
};

/// How many of its other clusters a removal names, so that a restored hub learns of them from any
/// one. With no limit, the total size would grow with the square of the fleet.
const NAMED_CLUSTERS: usize = 256;

/// What the hub wants of one object on one cluster.
#[derive(Debug, Clone, Copy)]
pub enum Wanted<'a> {
    Tenant(&'a TenantRecord),
    Certificate(&'a Certificate),
    Secret(&'a Secret),
    App(&'a Arc<App>),
    /// What the cluster runs of an app until the app's rollout reaches it, or its move ends.
    Earlier(&'a EarlierRevision),
    Removal(RemovalRecord),
}

impl Wanted<'_> {
    pub fn version(self) -> Version {
        match self {
            Self::Tenant(record) => record.version,
            Self::Certificate(certificate) => certificate.version,
            Self::Secret(secret) => secret.version,
            Self::App(app) => app.version,
            Self::Earlier(share) => share.version,
            Self::Removal(removed) => removed.version,
        }
    }

    pub fn intent(
        self,
        keys: &Keys,
        world: &World,
        key: &ObjectKey,
        cluster: &ClusterName,
    ) -> Intent {
        let mut intent = self.body(keys, world, key, cluster);
        if !matches!(self, Self::Tenant(_)) {
            intent.owner = world.owner_id(key.tenant());
        }
        if matches!(self, Self::Tenant(_) | Self::Removal(_)) {
            intent.lineage =
                world.name_histories.get(key.tenant()).map(|it| it.lineage.clone().into());
        }
        intent
    }

    fn body(self, keys: &Keys, world: &World, key: &ObjectKey, cluster: &ClusterName) -> Intent {
        let tombstone = world.tombstones.get(key);
        let data_key = || keys.data_key_at(cluster, rekey::newest(world, cluster));
        match self {
            Self::Tenant(record) => Intent {
                since: tombstone.and_then(|tombstone| tombstone.deleted),
                ..Intent::new(record.version, Body::Tenant(record.tenant.clone()))
            },
            Self::Certificate(Certificate { encrypted, version, .. }) => {
                let encrypted = encrypted.reencrypt(&keys.at_rest, &data_key());
                Intent::new(*version, Body::Certificate(encrypted))
            }
            Self::Secret(Secret { encrypted, version, .. }) => {
                let encrypted = encrypted.reencrypt(&keys.at_rest, &data_key());
                Intent::new(*version, Body::Secret(encrypted))
            }
            Self::App(app) => {
                of_app(app, world.placement(app).parts_on(cluster).iter().map(|it| it.component))
            }
            Self::Earlier(EarlierRevision { version, intent, is_rollback, .. }) => Intent {
                is_rollback: *is_rollback,
                ..Intent::new(*version, Body::App(intent.clone()))
            },
            Self::Removal(RemovalRecord { version, cause, forced, .. }) => {
                let all = tombstone.iter().flat_map(|tombstone| &tombstone.clusters);
                let others = all.filter(|(_, it)| it.version == version).map(|(name, _)| name);
                let clusters = others.take(NAMED_CLUSTERS).chain([cluster]).cloned().collect();
                let successor = successor(world, key).filter(|_| cause == Cause::Moved);
                let removal = Removal { key: key.clone(), clusters, cause, forced, successor };
                Intent::new(version, Body::Removal(removal))
            }
        }
    }
}

pub fn of_app<'a>(app: &App, components: impl IntoIterator<Item = &'a Component>) -> Intent {
    let intent = Intent::new(app.version, Body::App(revision(app, components)));
    Intent { is_rollback: app.restores.is_some(), request_id: app.request_id.clone(), ..intent }
}

/// The `parts` of the app's current revision, for a cluster to keep when a newer one comes.
pub fn snapshot(app: &App, parts: &[Part<'_>]) -> EarlierRevision {
    let intent = revision(app, parts.iter().map(|part| part.component));
    EarlierRevision {
        is_rollback: app.restores.is_some(),
        ..EarlierRevision::new(app.version, intent)
    }
}

fn successor(world: &World, key: &ObjectKey) -> Option<Box<Successor>> {
    let ObjectKey::App(id) = key else { return None };
    let app = world.live_app(id)?;
    Some(Box::new(Successor { version: app.version, app: revision(app, []) }))
}

pub fn revision<'a>(app: &App, components: impl IntoIterator<Item = &'a Component>) -> AppIntent {
    AppIntent {
        id: app.id.clone(),
        revision: app.revision,
        components: components.into_iter().cloned().collect(),
        source: app.source.clone(),
    }
}

/// What `cluster` should have of `key`. `None` if the hub has nothing to say, and the agent then
/// leaves the object as it is.
pub fn wanted<'a>(world: &'a World, cluster: &ClusterName, key: &ObjectKey) -> Option<Wanted<'a>> {
    if world.conflicting_tenant(key.tenant(), cluster).is_some() {
        return None;
    }
    let live = match key {
        ObjectKey::Tenant(name) => world.live_tenant(name).map(|it| Wanted::Tenant(it)),
        ObjectKey::Certificate(id) => {
            // A private key goes only where its tenant runs something.
            let runs_here =
                |app: &Arc<App>| !app.deleting && world.placement(app).includes(cluster);
            let certificate = world.certificates.get(id);
            let certificate = certificate.filter(|_| world.apps_of(&id.tenant).any(runs_here));
            certificate.map(|it| Wanted::Certificate(it))
        }
        ObjectKey::Secret(id) => {
            let secret = world.secrets.get(id);
            let secret = secret.filter(|_| secrets::reach::includes(world, &id.env, cluster));
            secret.map(|it| Wanted::Secret(as_sent(world, it, cluster)))
        }
        ObjectKey::App(id) => {
            let app = world.live_app(id).filter(|app| world.placement(app).includes(cluster));
            app.map(|app| {
                world.placement(app).earlier(cluster).map_or(Wanted::App(app), Wanted::Earlier)
            })
        }
    };
    let removal = world.removed(key, cluster).map(Wanted::Removal);
    live.into_iter().chain(removal).max_by_key(|it| it.version())
}

/// The values of a secret that `cluster` is sent. It gets an inline secret's new values only
/// together with the revision that has them.
fn as_sent<'a>(world: &'a World, newest: &'a Secret, cluster: &ClusterName) -> &'a Secret {
    let id = &newest.encrypted.id;
    let mut kept = world.apps_in(&id.env).flat_map(|app| world.placement(app).old_secrets(cluster));
    kept.find(|old| old.encrypted.id == *id).unwrap_or(newest)
}

/// Whether each of the app's clusters is sent the app, and not a newer removal. False on a restored
/// hub that has learnt of a move, but not yet of the revision that made it.
pub(super) fn is_wanted_everywhere(world: &World, app: &App) -> bool {
    let key = ObjectKey::App(app.id.clone());
    let mut clusters = world.placement(app).clusters().into_iter();
    clusters.all(|cluster| {
        matches!(wanted(world, cluster, &key), Some(Wanted::App(_) | Wanted::Earlier(_)))
    })
}

/// The intents that an agent which holds `cached` lacks, each app after what it needs.
pub fn missing<'a>(
    world: &'a World,
    cluster: &'a ClusterName,
    cached: &'a Digest,
) -> impl Iterator<Item = (ObjectKey, Wanted<'a>)> {
    let tenants = world.tenants.keys().cloned().map(ObjectKey::Tenant);
    let certificates = world.certificates.keys().cloned().map(ObjectKey::Certificate);
    let secrets = world.secrets.keys().cloned().map(ObjectKey::Secret);
    let apps = world.apps.keys().cloned().map(ObjectKey::App);
    let gone = world.tombstones.keys().filter(|key| world.version_of(key).is_none());
    let all = tenants.chain(certificates).chain(secrets).chain(apps).chain(gone.cloned());
    all.filter_map(move |key| lacked(world, cluster, cached, &key).map(|wanted| (key, wanted)))
}

/// The intent for `key`, if it is to be sent to an agent that has the versions in `cached`. That is
/// when the agent has an older version, or has none and the intent is not a finished removal.
pub fn lacked<'a>(
    world: &'a World,
    cluster: &ClusterName,
    cached: &Digest,
    key: &ObjectKey,
) -> Option<Wanted<'a>> {
    wanted(world, cluster, key).filter(|wanted| match cached.get(key) {
        Some(version) => *version < wanted.version(),
        // A new agent has no use for the cluster's old removals.
        None => !matches!(wanted, Wanted::Removal(RemovalRecord { confirmed: true, .. })),
    })
}
