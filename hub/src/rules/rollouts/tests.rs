//! Whole rollouts on a draft, with the clusters' reports made up.

mod baseline;
mod gates;
mod restore;
mod soak;
mod spread;
mod workflow;

use std::time::Duration;

use nomadpaas_shared::api::rollout::RolloutState as Is;
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::intent::{Body, ObjectKey};
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::SecretId;

use super::gate::{ClusterObservation, Observation};
use crate::model::{Cluster, Draft, Keys, Refusal, Rollout, Stage, World};
use crate::rules::apps::{self, Deployed};
use crate::rules::fixtures::{
    self, cluster, deploy_to, document, label, ledger, new_cluster, patch_tenant, refused, shop,
};
use crate::rules::placement::FleetStatus;
use crate::rules::{clusters, quotas, rollouts};

const FLEET: [&str; 3] = ["aws", "azure", "gcp"];
const ALL: &str = "{name: all, type: topology, properties: {clusterLabelSelector: {}}}";
const MINUTE: Duration = Duration::from_mins(1);

fn join(draft: &mut Draft, name: &str) {
    let created = clusters::create(draft, &new_cluster(name)).unwrap();
    draft.put(Cluster { enrolled: true, ..(*created).clone() });
}

fn empty_fleet() -> Draft {
    let mut draft = fixtures::draft();
    join(&mut draft, "azure");
    draft
}

/// Has revision 1, with the image `a:1`, on all three clusters.
fn fleet() -> Draft {
    let mut draft = empty_fleet();
    deploy(&mut draft, "a:1", "", &format!("policies: [{ALL}]"));
    draft
}

/// `more` is among the component's fields, and `rest` among the spec's.
fn deploy(draft: &mut Draft, image: &str, more: &str, rest: &str) -> Deployed {
    deploy_to(draft, "default", &format!("{}  {rest}\n", document("shop", image, more))).unwrap()
}

fn policy(properties: &str) -> String {
    format!("policies: [{ALL}, {{type: rollout, properties: {{{properties}}}}}]")
}

fn roll_out(draft: &mut Draft, image: &str, properties: &str) -> Deployed {
    deploy(draft, image, "", &policy(properties))
}

/// The images that each cluster is sent, or `-` for none.
fn running(world: &World) -> [String; 3] {
    FLEET.map(|name| images(world, name))
}

fn images(world: &World, name: &str) -> String {
    let ledger = ledger(world, name);
    let app = ledger.iter().find_map(|intent| match &intent.body {
        Body::App(app) if app.id == shop() => Some(app),
        _ => None,
    });
    let Some(app) = app else { return "-".to_owned() };
    let images = app.components.iter().map(|it| it.tasks[0].runtime.image().unwrap());
    let mut images: Vec<_> = images.map(|image| image.name.to_string()).collect();
    images.sort();
    images.join(" ")
}

fn rollout(world: &World) -> &Rollout {
    world.apps[&shop()].rollout.as_ref().unwrap()
}

fn state(world: &World) -> Is {
    rollout(world).public_state()
}

/// Each cluster reached is healthy but for those in `others`, and has been so for an hour.
fn observation(world: &World, others: &[(&str, Phase)]) -> Observation {
    let (placement, hour) = (world.placement(&world.apps[&shop()]), 60 * MINUTE);
    let reached = rollout(world).waves_begun().flat_map(|wave| &wave.clusters);
    let clusters = reached.filter(|name| placement.stays_on(name)).map(|name| {
        let phase =
            others.iter().find(|it| it.0 == name.as_str()).map_or(Phase::Healthy, |it| it.1);
        (
            name.clone(),
            ClusterObservation { condition: Condition::new(phase, "so it says"), lasted: hour },
        )
    });
    Observation { clusters: clusters.collect(), watched: hour, is_in_touch: true, soaked: hour }
}

fn show(draft: &mut Draft, observation: &Observation) {
    let app = draft.app(&shop()).unwrap();
    rollouts::advance(draft, &Keys::for_tests(), &app, observation);
}

fn see(draft: &mut Draft, others: &[(&str, Phase)]) {
    show(draft, &observation(draft, others));
}

fn finish(draft: &mut Draft) {
    for _ in 0..5 {
        see(draft, &[]);
    }
    assert_eq!(state(draft), Is::Complete);
}

fn resume(draft: &mut Draft) -> crate::model::Result<()> {
    rollouts::resume(draft, &Keys::for_tests(), &FleetStatus::default(), &shop())
}

fn abort(draft: &mut Draft) {
    rollouts::abort(draft, &Keys::for_tests(), &shop()).unwrap();
}

fn plan(world: &World) -> Vec<String> {
    let stages = rollout(world).stages.iter().map(|stage| match stage {
        Stage::Wait(wait) => wait.describe(),
        Stage::Wave(wave) => crate::model::some_of(&wave.clusters, " "),
    });
    stages.collect()
}
