use nomadpaas_shared::model::status::Health;
use nomadpaas_shared::tls::Pin;
use nomadpaas_shared::wire::Report;

use super::*;
use crate::model::{AgentId, Draft};
use crate::rules::fixtures::{cluster, deploy_to, document, draft, shop};
use crate::state::fleet::{Fleet, Session};

fn deploy(draft: &mut Draft, image: &str) -> Version {
    let ingress = "traits: [{type: ingress, properties: {host: shop.acme.test}}]";
    deploy_to(draft, "default", &document("shop", image, ingress)).unwrap().app.version
}

fn connect<'a>(fleet: &'a Fleet, world: &World, node: &str, writer: bool) -> Session<'a> {
    let aws = &world.clusters[&cluster("aws")];
    let agent = AgentId {
        cluster: aws.name.clone(),
        cluster_id: aws.id,
        node: node.parse().unwrap(),
        key: Pin::of_public_key(node.as_bytes()),
    };
    let session = fleet.connect(&agent, "1.0".into());
    let health = Some(Health { writer, edge: true, ..Health::default() });
    session.report(Report { health, statuses: vec![] }).unwrap();
    session
}

fn report_healthy(session: &Session<'_>, subject: Subject, version: Version) {
    let status = Status::new(version, Condition::new(Phase::Healthy, "fine"));
    session.report(Report { health: None, statuses: vec![(subject, Some(status))] }).unwrap();
}

fn phase(fleet: &Fleet, world: &World) -> Phase {
    fleet.view(world, |view| view.app(&world.apps[&shop()]).phase)
}

fn state(fleet: &Fleet, world: &World) -> ClusterState {
    fleet.view(world, |view| view.cluster(&world.clusters[&cluster("aws")]).state)
}

#[tokio::test]
async fn healthy_takes_the_newest_revision_running_and_routed_on_every_node() {
    let (mut draft, fleet) = (draft(), Fleet::default());
    let version = deploy(&mut draft, "a:1");
    let (writer, peer) =
        (connect(&fleet, &draft, "n1", true), connect(&fleet, &draft, "n2", false));
    assert_eq!(phase(&fleet, &draft), Phase::Pending);

    report_healthy(&writer, Subject::Object(ObjectKey::App(shop())), version);
    report_healthy(&writer, Subject::Routes(shop()), version);
    assert_eq!(phase(&fleet, &draft), Phase::Progressing);
    report_healthy(&peer, Subject::Routes(shop()), version);
    assert_eq!(phase(&fleet, &draft), Phase::Healthy);

    deploy(&mut draft, "a:2");
    assert_eq!(phase(&fleet, &draft), Phase::Pending);
}

#[tokio::test]
async fn an_app_is_not_healthy_while_the_only_edge_is_away() {
    let (mut draft, fleet) = (draft(), Fleet::default());
    let version = deploy(&mut draft, "a:1");
    let writer = connect(&fleet, &draft, "n1", true);
    let health = Some(Health { writer: true, ..Health::default() });
    writer.report(Report { health, statuses: vec![] }).unwrap();
    report_healthy(&writer, Subject::Object(ObjectKey::App(shop())), version);
    assert_eq!(phase(&fleet, &draft), Phase::Healthy);

    drop(connect(&fleet, &draft, "n2", false));
    assert_eq!(phase(&fleet, &draft), Phase::Unknown);
}

#[tokio::test(start_paused = true)]
async fn a_silent_cluster_does_not_keep_its_last_healthy_status() {
    let (mut draft, fleet) = (draft(), Fleet::default());
    let version = deploy(&mut draft, "a:1");
    let writer = connect(&fleet, &draft, "n1", true);
    report_healthy(&writer, Subject::Object(ObjectKey::App(shop())), version);
    report_healthy(&writer, Subject::Routes(shop()), version);
    assert_eq!(
        (state(&fleet, &draft), phase(&fleet, &draft)),
        (ClusterState::Online, Phase::Healthy)
    );

    drop(writer);
    assert_eq!(
        (state(&fleet, &draft), phase(&fleet, &draft)),
        (ClusterState::Degraded, Phase::Unknown)
    );
    tokio::time::advance(IDLE_TIMEOUT).await;
    assert_eq!(
        (state(&fleet, &draft), phase(&fleet, &draft)),
        (ClusterState::Offline, Phase::Unknown)
    );
}

#[tokio::test]
async fn the_end_of_an_old_connection_leaves_its_successor_alone() {
    let (draft, fleet) = (draft(), Fleet::default());
    let old = connect(&fleet, &draft, "n1", true);
    let _new = connect(&fleet, &draft, "n1", true);
    assert!(old.report(Report::default()).is_err());
    drop(old);
    assert_eq!(state(&fleet, &draft), ClusterState::Online);
}

#[tokio::test(start_paused = true)]
async fn a_hub_that_has_just_started_calls_no_cluster_offline() {
    let (draft, fleet) = (draft(), Fleet::default());
    assert_eq!(state(&fleet, &draft), ClusterState::Degraded);
    tokio::time::advance(IDLE_TIMEOUT).await;
    assert_eq!(state(&fleet, &draft), ClusterState::Offline);
}

#[tokio::test(start_paused = true)]
async fn a_heartbeat_keeps_a_cluster_online_and_wakes_nobody() {
    let (draft, fleet) = (draft(), Fleet::default());
    let (writer, heard) = (connect(&fleet, &draft, "n1", true), fleet.watch());
    tokio::time::advance(IDLE_TIMEOUT).await;
    writer.report(Report::default()).unwrap();
    assert_eq!(state(&fleet, &draft), ClusterState::Online);
    assert!(!heard.has_changed().unwrap());
}

#[tokio::test]
async fn an_agent_may_replace_its_statuses_without_end_but_not_add_to_them() {
    let (draft, fleet) = (draft(), Fleet::default());
    let writer = connect(&fleet, &draft, "n1", true);
    let report = |app: usize| {
        let condition = Condition { phase: Phase::Failed, message: "x".repeat(1 << 20) };
        let status = Status::new(nomadpaas_shared::model::Generation(1).into(), condition);
        let subject = Subject::Routes(format!("acme/default/a{app}").parse().unwrap());
        writer.report(Report { health: None, statuses: vec![(subject, Some(status))] })
    };
    assert!((0..100).all(|_| report(0).is_ok()));
    assert_eq!((0..100).position(|app| report(app).is_err()), Some(63));
}
