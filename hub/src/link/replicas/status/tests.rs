use std::sync::Arc;

use nomadpaas_shared::api::ClusterState::{self, Degraded, Offline, Online};
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::status::{Condition, Health, Phase, Status, Subject};
use nomadpaas_shared::model::{Generation, Version};
use nomadpaas_shared::tls::Pin;
use nomadpaas_shared::wire::{self, HEARTBEAT};
use tokio::io::duplex;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::*;
use crate::model::{Actor, AgentId, Cluster, Keys};
use crate::rules::clusters;
use crate::rules::fixtures::new_cluster;
use crate::state::State;
use crate::state::fleet::Session;
use crate::state::store::Memory;

async fn hubs() -> ([Arc<Hub>; 2], Arc<Cluster>) {
    let keys = Keys::for_tests;
    let state = State::load(Box::new(Memory::default()), keys().authority.pin()).await.unwrap();
    let created = state.change(Actor::hub(), |draft| {
        let cluster = clusters::create(draft, &new_cluster("aws"))?;
        Ok(draft.put(Cluster { enrolled: true, ..Cluster::clone(&cluster) }))
    });
    let cluster = created.await.unwrap();
    let hub = || {
        let (fleet, gitops, advertise, strategy) = Default::default();
        Arc::new(Hub { state: state.clone(), fleet, keys: keys(), gitops, advertise, strategy })
    };
    ([hub(), hub()], cluster)
}

fn relay(from: &Arc<Hub>, to: &Arc<Hub>) -> JoinHandle<()> {
    let (from, to, (near, far)) = (Arc::clone(from), Arc::clone(to), duplex(4096));
    tokio::spawn(async move { drop(tokio::join!(send(&from, near), mirror(&to, far, None, drop))) })
}

fn connect<'a>(hub: &'a Hub, cluster: &Cluster) -> Session<'a> {
    let (node, key) = ("n1".parse().unwrap(), Pin::of_public_key(b"n1"));
    let agent = AgentId { cluster: cluster.name.clone(), cluster_id: cluster.id, node, key };
    let session = hub.fleet.connect(&agent, "1.0".into());
    let health = Some(Health { writer: true, ..Health::default() });
    session.report(Report { health, statuses: Vec::new() }).unwrap();
    session
}

fn state(hub: &Hub, cluster: &Cluster) -> ClusterState {
    hub.fleet.view(&hub.state.world(), |view| view.cluster_state(cluster).0)
}

#[tokio::test(start_paused = true)]
async fn a_late_listener_gets_every_status_then_each_change_and_heartbeat() {
    let ([a, b], cluster) = hubs().await;
    let key = |n: usize| ObjectKey::Tenant(format!("t{n}").parse().unwrap());
    let version = Version { content: Generation(1), placement: Generation(1) };
    let status = Status::new(version, Condition::new(Phase::Failed, "\0".repeat(1000)));
    let seen = |n| b.fleet.view(&b.state.world(), |view| view.status(&cluster, &key(n)).cloned());
    let session = connect(&a, &cluster);
    let statuses = (0..2000).map(|n| (Subject::Object(key(n)), Some(status.clone()))).collect();
    session.report(Report { health: None, statuses }).unwrap();

    let _relays = (relay(&a, &b), relay(&b, &a));
    sleep(PULSE).await;
    assert!((0..2000).all(|n| seen(n).as_ref() == Some(&status)), "more than fits in one frame");

    session
        .report(Report { health: None, statuses: vec![(Subject::Object(key(7)), None)] })
        .unwrap();
    for _ in 0..10 {
        sleep(HEARTBEAT).await;
        session.report(Report::default()).expect("no echo takes its place");
    }
    assert_eq!((seen(7), state(&b, &cluster)), (None, Online));

    drop(session);
    sleep(wire::IDLE_TIMEOUT + PULSE).await;
    assert_eq!((seen(8), state(&b, &cluster)), (None, Offline));
}

#[tokio::test(start_paused = true)]
async fn an_agents_later_connection_wins_whichever_is_heard_of_last() {
    let ([a, b], cluster) = hubs().await;
    let abandoned = connect(&a, &cluster);
    sleep(PULSE).await;
    let current = connect(&b, &cluster);
    let _first = relay(&a, &b);
    sleep(PULSE).await;
    let _second = relay(&b, &a);
    sleep(PULSE).await;

    assert!(abandoned.report(Report::default()).is_err());
    current.report(Report::default()).unwrap();
    assert_eq!([state(&a, &cluster), state(&b, &cluster)], [Online; 2]);
}

#[tokio::test(start_paused = true)]
async fn the_clusters_of_a_lost_replica_have_time_to_move_before_they_are_offline() {
    let ([a, b], cluster) = hubs().await;
    let (_session, relay) = (connect(&a, &cluster), relay(&a, &b));
    sleep(PULSE).await;
    relay.abort();
    sleep(wire::IDLE_TIMEOUT * 2).await;
    assert_eq!(state(&b, &cluster), Degraded);
    sleep(wire::IDLE_TIMEOUT * 2).await;
    assert_eq!(state(&b, &cluster), Offline);

    let _out_of_reach = b.fleet.partition();
    assert_eq!(state(&b, &cluster), Degraded);
}
