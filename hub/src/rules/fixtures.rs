//! A small world for tests of the rules.

use std::time::Duration;

use chrono::DateTime;
use nomadpaas_shared::api::{ClusterPatch, NewCluster, NewTenant};
use nomadpaas_shared::model::Generation;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::signed::Verified;
use nomadpaas_shared::names::{AppId, ClusterName};
use nomadpaas_shared::wire::Digest;

use super::apps::{self, Deployed};
use super::intents::{self, Wanted};
use super::placement::FleetStatus;
use super::recovery::merge;
use super::{clusters, moves, tenants, tombstones};
use crate::model::{Actor, Cluster, Draft, Error, Keys, Refusal, Result, World};

pub fn new_cluster(name: &str) -> NewCluster {
    NewCluster { name: cluster(name), labels: [].into() }
}

pub fn new_tenant(name: &str, domain: &str) -> NewTenant {
    NewTenant::new(name.parse().unwrap(), domain.parse().unwrap())
}

pub fn cluster(name: &str) -> ClusterName {
    name.parse().unwrap()
}

pub fn shop() -> AppId {
    "acme/default/shop".parse().unwrap()
}

/// The enrolled clusters `aws` and `gcp`, and the tenant `acme` with the domain `acme.test`.
pub fn draft() -> Draft {
    let mut draft = Draft::new(World::default(), Generation(0), Actor::hub(), DateTime::UNIX_EPOCH);
    for name in ["aws", "gcp"] {
        add_enrolled_cluster(&mut draft, name);
    }
    tenants::create(&mut draft, &new_tenant("acme", "acme.test")).unwrap();
    draft
}

pub fn add_enrolled_cluster(draft: &mut Draft, name: &str) {
    let created = clusters::create(draft, &new_cluster(name)).unwrap();
    draft.put(Cluster { enrolled: true, ..(*created).clone() });
    super::volumes::start_empty(draft, &created);
}

/// An app of one component, `web`, with `more` among the component's fields.
pub fn document(name: &str, image: &str, more: &str) -> String {
    format!(
        "apiVersion: core.oam.dev/v1beta1
kind: Application
metadata: {{name: {name}}}
spec:
  components:
    - name: web
      type: webservice
      properties: {{image: '{image}', ports: [{{port: 80}}]}}
      {more}
"
    )
}

/// The same, with `policies` as the items of a YAML list.
pub fn with_policies(name: &str, more: &str, policies: &str) -> String {
    format!("{}  policies: [{policies}]\n", document(name, "a:1", more))
}

/// A topology policy whose selector is `labels`, written as in YAML.
pub fn selector(labels: &str) -> String {
    format!("{{type: topology, properties: {{clusterLabelSelector: {{{labels}}}}}}}")
}

/// Sets a label, or removes it if `value` is empty.
pub fn label(draft: &mut Draft, cluster: &str, key: &str, value: &str) -> Result<()> {
    let value = Some(value.to_owned()).filter(|value| !value.is_empty());
    clusters::patch(draft, cluster, &ClusterPatch { labels: [(key.into(), value)].into() })
        .map(drop)
}

/// Patches `acme` with a body written in JSON.
pub fn patch_tenant(draft: &mut Draft, json: &str) -> Result<()> {
    tenants::patch(draft, "acme", &serde_json::from_str(json).unwrap()).map(drop)
}

/// The kind of a refusal, and its first note as `pointer: detail`.
pub fn refused<T>(result: Result<T>) -> (Refusal, String) {
    match result {
        Err(Error::Refused(kind, notes)) => {
            (kind, format!("{}: {}", notes[0].pointer, notes[0].detail))
        }
        _ => panic!("it was not refused"),
    }
}

pub fn deploy_to(draft: &mut Draft, env: &str, document: &str) -> Result<Deployed> {
    let manifest = apps::read(document.as_bytes())?;
    apps::deploy(
        draft,
        &Keys::for_tests(),
        &FleetStatus::default(),
        ("acme", &env.parse().unwrap()),
        &manifest,
    )
}

/// Deploys `shop` to `clusters`, which are written as in YAML.
pub fn deploy(draft: &mut Draft, image: &str, clusters: &str) -> Deployed {
    let document = document("shop", image, &format!("targetClusters: [{clusters}]"));
    deploy_to(draft, "default", &document).unwrap()
}

/// What the hub wants of `shop` on `aws` and on `gcp`.
pub fn wanted(world: &World) -> [String; 2] {
    ["aws", "gcp"].map(|name| {
        match intents::wanted(world, &cluster(name), &ObjectKey::App(shop())) {
            Some(Wanted::App(app)) => format!("revision {}", app.revision),
            Some(Wanted::Earlier(share)) => format!("revision {}", share.intent.revision),
            Some(Wanted::Removal(removed)) => format!("{:?}", removed.cause),
            Some(Wanted::Tenant(_) | Wanted::Certificate(_) | Wanted::Secret(_)) | None => {
                "nothing".to_owned()
            }
        }
    })
}

/// Every app has become healthy on its new clusters, so its old copies go.
pub fn finish_moves(draft: &mut Draft) {
    for id in draft.apps.clone().keys() {
        let app = draft.app(id).unwrap();
        if !app.old_copies.is_empty() {
            let clusters = app.old_copies.clusters().collect();
            moves::leave(draft, &Keys::for_tests(), &app, &clusters).unwrap();
        }
    }
}

/// The cluster reports every removal as done.
pub fn confirm_all(draft: &mut Draft, name: &str) {
    for tombstone in draft.tombstones.clone().values() {
        if let Some(removed) = tombstone.clusters.get(&cluster(name)) {
            tombstones::confirm(draft, &tombstone.key, &[(cluster(name), removed.version)]);
        }
    }
}

/// The intents on an agent that is in step with `world`.
pub fn ledger(world: &World, name: &str) -> Vec<Verified> {
    let (cluster, keys, empty) = (cluster(name), Keys::for_tests(), Digest::new());
    let intents = intents::missing(world, &cluster, &empty)
        .map(|(key, it)| it.intent(&keys, world, &key, &cluster));
    intents.map(|it| keys.intents.verifying_key().verify(keys.intents.sign(&it)).unwrap()).collect()
}

/// A hub started an hour later from `backup`.
pub fn restore(backup: World, lost: &Draft) -> Draft {
    Draft::new(backup, Generation(0), Actor::hub(), lost.now + Duration::from_hours(1))
}

pub fn connect(hub: &mut Draft, name: &str, ledger: &[Verified]) {
    for intent in ledger {
        merge::adopt(hub, &Keys::for_tests(), &cluster(name), intent).unwrap();
    }
}
