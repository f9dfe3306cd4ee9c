mod selectors;

use std::time::Duration;

use nomadpaas_shared::tls::Pin;
use serde_json::{Value, json};

use super::*;
use crate::rules::fixtures::{draft, new_cluster, restore};
use crate::rules::{clusters, enrolment};

/// An agent that is in step with a hub.
struct Member {
    id: AgentId,
    metadata: Option<Blob>,
}

impl Member {
    fn of(world: &World) -> Self {
        Self::on(world, "aws")
    }

    fn on(world: &World, cluster: &str) -> Self {
        let cluster = world.cluster(cluster).unwrap();
        let id = AgentId {
            cluster: cluster.name.clone(),
            cluster_id: cluster.id,
            node: "n1".parse().unwrap(),
            key: Pin::of_public_key(b"n1"),
        };
        Self { id, metadata: metadata_due(world, &Keys::for_tests(), &cluster, None) }
    }

    fn is_admitted(&self, hub: &mut Draft) -> bool {
        recover(hub, &Keys::for_tests(), &self.id, self.metadata.as_ref());
        enrolment::cluster_of(hub, &self.id).is_ok()
    }
}

fn label(hub: &mut Draft, labels: &Value) {
    let patch = serde_json::from_value(json!({"labels": labels})).unwrap();
    clusters::patch(hub, "aws", &patch).unwrap();
}

fn labels(world: &World) -> Value {
    json!(world.cluster("aws").unwrap().labels)
}

#[test]
fn an_empty_hub_recovers_a_cluster_as_it_was() {
    let mut hub = draft();
    label(&mut hub, &json!({"tier": "prod"}));
    let mut empty = restore(World::default(), &hub);

    assert!(Member::of(&hub).is_admitted(&mut empty));

    assert_eq!(empty.cluster("aws").unwrap(), hub.cluster("aws").unwrap());
}

#[test]
fn an_agent_in_step_causes_no_write_on_either_side() {
    let mut hub = draft();
    label(&mut hub, &json!({"tier": "prod"}));
    let (member, aws) = (Member::of(&hub), hub.cluster("aws").unwrap());
    let mut restarted = restore(World::clone(&hub), &hub);

    assert!(member.is_admitted(&mut restarted) && restarted.is_empty());
    assert_eq!(metadata_due(&hub, &Keys::for_tests(), &aws, member.metadata.as_ref()), None);
}

#[test]
fn each_label_keeps_its_last_edit_in_whichever_order_agents_return() {
    let mut hub = draft();
    label(&mut hub, &json!({"tier": "test", "trial": "yes", "owner": "ann"}));
    let (backup, stale) = (World::clone(&hub), Member::of(&hub));
    label(&mut hub, &json!({"tier": "prod", "trial": null, "owner": "bob"}));
    let fresh = Member::of(&hub);

    for order in [[&stale, &fresh], [&fresh, &stale]] {
        let mut restored = restore(backup.clone(), &hub);
        label(&mut restored, &json!({"owner": "cat"}));
        assert!(order.iter().all(|member| member.is_admitted(&mut restored)));
        assert_eq!(labels(&restored), json!({"tier": "prod", "owner": "cat"}));
    }
}

#[test]
fn a_deleted_cluster_stays_deleted() {
    let mut hub = draft();
    let member = Member::of(&hub);
    clusters::forget(&mut hub, "aws", false).unwrap();
    assert!(!member.is_admitted(&mut hub));

    clusters::create(&mut hub, &new_cluster("aws")).unwrap();
    assert!(!member.is_admitted(&mut hub));
}

#[test]
fn of_two_clusters_with_one_name_the_later_stays_in_whichever_order_they_return() {
    let mut hub = draft();
    let earlier = Member::of(&hub);
    clusters::forget(&mut hub, "aws", false).unwrap();
    hub.now += Duration::from_secs(1);
    clusters::create(&mut hub, &new_cluster("aws")).unwrap();
    let later = Member::of(&hub);

    for first in [&earlier, &later] {
        let mut empty = restore(World::default(), &hub);
        assert!(first.is_admitted(&mut empty));
        assert!(later.is_admitted(&mut empty) && !earlier.is_admitted(&mut empty));
    }
}

#[test]
fn a_cluster_that_gives_way_to_its_successor_leaves_no_join_token() {
    let mut hub = draft();
    let request = nomadpaas_shared::api::NewJoinToken::default();
    enrolment::issue_token(
        &mut hub,
        None,
        "aws",
        &request,
        &nomadpaas_shared::wire::Secret([1; 16]),
    )
    .unwrap();
    let mut restored = restore(World::clone(&hub), &hub);
    clusters::forget(&mut hub, "aws", false).unwrap();
    hub.now += Duration::from_secs(1);
    clusters::create(&mut hub, &new_cluster("aws")).unwrap();

    assert!(Member::of(&hub).is_admitted(&mut restored));

    assert!(restored.join_tokens.is_empty());
}

#[test]
fn a_cluster_made_again_before_its_agents_return_becomes_theirs() {
    let mut hub = draft();
    label(&mut hub, &json!({"tier": "prod"}));
    let mut empty = restore(World::default(), &hub);
    clusters::create(&mut empty, &new_cluster("aws")).unwrap();
    label(&mut empty, &json!({"owner": "cat"}));

    assert!(Member::of(&hub).is_admitted(&mut empty));

    assert_eq!(labels(&empty), json!({"tier": "prod", "owner": "cat"}));
}

#[test]
fn another_clusters_metadata_gives_no_labels_and_is_replaced() {
    let (mut other, mut hub) = (draft(), draft());
    label(&mut other, &json!({"tier": "prod"}));
    let member = Member { metadata: Member::of(&other).metadata, ..Member::of(&hub) };

    assert!(member.is_admitted(&mut hub));

    assert_eq!(labels(&hub), json!({}));
    let aws = hub.cluster("aws").unwrap();
    assert!(metadata_due(&hub, &Keys::for_tests(), &aws, member.metadata.as_ref()).is_some());
}

#[test]
fn a_newer_releases_metadata_is_not_replaced() {
    let (hub, kept) = (draft(), Blob(br#"{"format":2,"value":0}"#.to_vec()));
    let aws = hub.cluster("aws").unwrap();
    assert_eq!(metadata_due(&hub, &Keys::for_tests(), &aws, Some(&kept)), None);
}
