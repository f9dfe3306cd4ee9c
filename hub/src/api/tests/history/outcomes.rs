//! Outcomes, and what follows from them. No monitor runs here, so only requests store them.

use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::status::{Condition, Health, Phase, Status, Subject};
use nomadpaas_shared::tls::Pin;
use nomadpaas_shared::wire::{IDLE_TIMEOUT, Report};

use super::*;
use crate::model::{About, Actor, AgentId, Cluster, Draft, EventKind};
use crate::rules::fixtures::cluster;
use crate::state::fleet::Session;

async fn change(api: &Api, edit: impl Fn(&mut Draft)) {
    let changed = api.middleware.hub.state.change(Actor::hub(), |draft| {
        edit(draft);
        Ok(())
    });
    changed.await.unwrap();
}

async fn connect<'a>(api: &'a Api, name: &str) -> Session<'a> {
    let known = api.middleware.hub.state.world().cluster(name).unwrap();
    change(api, |draft| drop(draft.put(Cluster { enrolled: true, ..Cluster::clone(&known) })))
        .await;
    let (node, key) = ("n1".parse().unwrap(), Pin::of_public_key(name.as_bytes()));
    let agent = AgentId { cluster: cluster(name), cluster_id: known.id, node, key };
    let session = api.middleware.hub.fleet.connect(&agent, "1.0".into());
    let health = Some(Health { writer: true, ..Health::default() });
    session.report(Report { health, statuses: vec![] }).unwrap();
    session
}

/// The writer reports on the hub's newest version, and says which revision it runs.
fn report(api: &Api, writer: &Session<'_>, phase: Phase, revision: u32) {
    let version = api.middleware.hub.state.world().apps[&shop()].version;
    let status = Status::new(version, Condition::new(phase, "so it says"));
    let status = Status { revision: Some(revision), ..status };
    let statuses = vec![(Subject::Object(ObjectKey::App(shop())), Some(status))];
    writer.report(Report { health: None, statuses }).unwrap();
}

/// Deploys the image `a:{number}`, which ends in `phase` with the revision `runs` running.
async fn deploy_ending(api: &Api, writer: &Session<'_>, number: u32, (phase, runs): (Phase, u32)) {
    deploy(api, &format!("a:{number}"), "x", "").await;
    report(api, writer, phase, runs);
    api.get(&format!("{SHOP}/revisions")).await;
}

async fn target(api: &Api) -> Value {
    let reply = post(api, "rollback?dryRun=true", "").await;
    reply.assert(200, "restores");
    reply.body["restores"].clone()
}

#[tokio::test]
async fn a_revert_shows_in_history_and_components_even_while_the_cluster_is_silent() {
    let api = Api::new().await;
    let writer = connect(&api, "aws").await;
    deploy_ending(&api, &writer, 1, (Phase::Healthy, 1)).await;
    deploy_ending(&api, &writer, 2, (Phase::RolledBack, 1)).await;
    drop(writer);
    let api = api.restart().await;

    assert_eq!(column(&api, "outcome").await, json!(["rolledBack", "healthy"]));
    assert_eq!(column(&api, "current").await, json!([false, true]));
    assert_eq!(column(&api, "message").await, json!(["aws: so it says", ""]));
    let web = &api.get(&format!("{SHOP}/components")).await["items"][0];
    assert_eq!((&web["revision"], &web["images"]), (&json!(1), &json!(["a:1"])));
}

#[tokio::test]
async fn an_app_that_was_reverted_shows_the_address_that_answers() {
    let api = Api::new().await;
    let writer = connect(&api, "aws").await;
    for (host, phase) in [("old", Phase::Healthy), ("new", Phase::RolledBack)] {
        let ingress =
            format!("traits: [{{type: ingress, properties: {{host: {host}.acme.test}}}}]");
        api.call("POST /tenants/acme/apps", &document("shop", "a:1", &ingress)).await;
        report(&api, &writer, phase, 1);
        let web = &api.get(&format!("{SHOP}/components")).await["items"][0];
        assert_eq!(web["routes"][0]["host"], "old.acme.test");
        api.get(&format!("{SHOP}/revisions")).await;
    }
    assert_eq!(api.get(SHOP).await["urls"], json!(["http://old.acme.test/"]));
}

#[tokio::test]
async fn only_a_revision_that_has_yet_to_be_healthy_can_fail() {
    let api = Api::new().await;
    let writer = connect(&api, "aws").await;
    deploy_ending(&api, &writer, 1, (Phase::Progressing, 1)).await;
    deploy(&api, "a:2", "x", "").await;
    for (phase, outcome, promotion) in [
        (Phase::Progressing, "pending", 409),
        (Phase::Failed, "failed", 409),
        (Phase::Healthy, "healthy", 202),
        (Phase::Failed, "healthy", 409),
    ] {
        report(&api, &writer, phase, 2);
        assert_eq!(post(&api, "promote?to=prod", "").await.status, promotion, "{phase}");
        assert_eq!(column(&api, "outcome").await, json!([outcome, "superseded"]));
    }
    post(&api, "promote?to=test&force=true", "").await.assert(202, r#""changed":true"#);
}

#[tokio::test]
async fn a_revert_proves_that_the_earlier_revision_was_healthy() {
    let api = Api::new().await;
    let writer = connect(&api, "aws").await;
    deploy(&api, "a:1", "x", "").await;
    deploy_ending(&api, &writer, 2, (Phase::RolledBack, 1)).await;
    assert_eq!(target(&api).await, 1);
}

#[tokio::test]
async fn a_cluster_that_is_reconnecting_is_waited_for_and_an_offline_one_is_not() {
    let api = Api::new().await;
    api.call("POST /clusters", r#"{"name":"gcp"}"#).await;
    let (aws, gcp) = (connect(&api, "aws").await, connect(&api, "gcp").await);
    let everywhere = "policies: [{type: topology, properties: {clusterLabelSelector: {}}}]";
    deploy(&api, "a:1", "x", everywhere).await;
    report(&api, &aws, Phase::Healthy, 1);
    drop(gcp);
    assert_eq!(column(&api, "outcome").await, json!(["pending"]));
    tokio::time::pause();
    tokio::time::advance(IDLE_TIMEOUT).await;
    tokio::time::resume();
    assert_eq!(column(&api, "outcome").await, json!(["healthy"]));
}

#[tokio::test]
async fn revisions_with_no_stored_outcome_are_judged_by_the_event_log() {
    let api = Api::new().await;
    for image in ["a:1", "a:2", "a:3"] {
        deploy(&api, image, "x", "").await;
    }
    change(&api, |draft| draft.remove(&*draft.outcomes[&shop()].clone())).await;
    post(&api, "rollback?dryRun=true", "")
        .await
        .assert(200, "2 may not work: its outcome is unknown");

    for (number, phase) in [(1, "healthy"), (1, "failed"), (2, "failed"), (2, "rolledBack")] {
        let message = format!("revision {number} is {phase}: aws: so it says");
        change(&api, |it| {
            it.event(EventKind::Relayed(format!("app.{phase}")), About::App(&shop()), &message);
        })
        .await;
    }
    assert_eq!(column(&api, "outcome").await, json!(["pending", "rolledBack", "healthy"]));
    assert_eq!(target(&api).await, 1);
}
