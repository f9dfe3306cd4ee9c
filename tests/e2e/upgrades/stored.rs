//! This release's hub and agent, started on what each release left behind.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result, ensure};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use nomadpaas_lab::{
    self as lab, Cluster, ClusterSpec, Engine, Hub, Lab, Node, Reply, StoreServer, eventually,
};
use nomadpaas_shared::wire::JoinToken;
use reqwest::Method;
use serde_json::{Value, json};

use super::{Release, copy_tree, covers, self_service};
use crate::acme::{self, App};

/// In `consul.json` and `etcd.json`, the values are in base64.
type Keys = BTreeMap<String, String>;

#[test]
fn what_every_release_stored_is_still_read() {
    lab::run(async |lab| {
        let etcd = lab.store(Engine::Etcd).await?;
        for release in Release::all()? {
            Box::pin(carry_on(lab, &etcd, &release)).await.with_context(|| release.name())?;
        }
        Ok(())
    });
}

async fn carry_on(lab: &Lab, etcd: &StoreServer, release: &Release) -> Result<()> {
    let facts: Keys = release.read("facts.json")?;
    let name = &facts["cluster"];
    assert_eq!(facts["joinToken"].parse::<JoinToken>()?.cluster.as_str(), name);
    let mut hub = lab.unstarted_hub(&format!("{name}-hub"), "sqlite:")?;
    copy_tree(&release.0.join("hub"), &hub.data_dir)?;
    hub.read_admin_key()?;
    gives_the_same_answers(&hub, release).await.context("from the data directory")?;

    let cluster = lab.cluster(ClusterSpec::new(name)).await?;
    let agent = &cluster.node().agent;
    copy_tree(&release.0.join("agent"), &agent.data_dir)?;
    // Git keeps no empty folder.
    fs::create_dir_all(agent.data_dir.join("ledger/waiting"))?;
    let enrolment = agent.data_dir.join("enrolment.json");
    fs::write(
        &enrolment,
        fs::read_to_string(&enrolment)?.replace(&facts["hub"], &hub.quic.to_string()),
    )?;
    knows_its_apps(cluster.node()).await.context("from the ledger alone")?;
    runs_the_cluster_without_the_hub(&cluster, release).await?;

    hub.start().await?;
    hub.await_state(name, "online").await?;
    acme::await_healthy(&hub, "shop").await?;
    self_service::carries_on(&hub).await?;
    let overrides = hub.api.get(&format!("/clusters/{name}/overrides")).await?;
    assert_eq!(overrides["items"][0]["app"], "news");
    tokio::try_join!(agent.stop(), hub.stop())?;

    fs::remove_dir_all(agent.data_dir.join("ledger"))?;
    agent.start()?;
    eventually("Consul has filled the ledger", async || knows_its_apps(cluster.node()).await)
        .await?;
    agent.stop().await?;
    for log in [agent.log()?, hub.log()?] {
        ensure!(!log.contains("damaged"), "{log}");
    }

    hub.lose_all_but(&["hub.key", "admin.key"])?;
    hub.command(["restore", &release.0.join("hub.backup").to_string_lossy()]).await?.success()?;
    gives_the_same_answers(&hub, release).await.context("from the backup")?;
    carries_on_in_etcd(&lab.twin_of(&hub, &format!("{name}-replica"), &etcd.url())?, etcd, release)
        .await?;
    cluster.power_off(cluster.node()).await
}

async fn gives_the_same_answers(hub: &Hub, release: &Release) -> Result<()> {
    hub.start().await?;
    for (path, old) in release.read::<BTreeMap<String, Value>>("answers.json")? {
        let mut new = hub.api.get(&path).await?;
        if path == "/tenants" {
            undo_new_defaults(&mut new["items"])?;
        }
        ensure!(covers(&new, &old), "{path} was {old}\nand is {new}");
    }
    hub.stop().await.map(drop)
}

/// Checks that each tenant has the edge's new defaults, then restores the old values from
/// `upgradedFrom` for comparison.
fn undo_new_defaults(tenants: &mut Value) -> Result<()> {
    for tenant in tenants.as_array_mut().into_iter().flatten() {
        ensure!(tenant["circuitBreaker"]["serverErrorPercent"] == 100, "{tenant}");
        ensure!(tenant["securityHeaders"]["frameOptions"].is_null(), "{tenant}");
        for (key, old) in tenant["upgradedFrom"].as_object().cloned().unwrap_or_default() {
            tenant[key] = old;
        }
    }
    Ok(())
}

async fn knows_its_apps(node: &Node) -> Result<()> {
    let status = node.agent.cli(["status"]).await?.success()?;
    for words in ["shop\n  runs     revision 2", "held     by ada", "an override by ada"] {
        ensure!(status.contains(words), "{status}");
    }
    ensure!(!status.contains("default/old") && !status.contains("incomplete"), "{status}");
    Ok(())
}

/// Nomad is new, so the agent finds every job that it has a record of to be missing.
async fn runs_the_cluster_without_the_hub(cluster: &Cluster, release: &Release) -> Result<()> {
    for (key, value) in release.read::<Keys>("consul.json")? {
        let request = cluster.consul().request(Method::PUT, &format!("/kv/{key}"));
        Reply::to(request.body(BASE64_STANDARD.decode(value)?)).await?.success()?;
    }
    let node = cluster.node();
    node.agent.start()?;
    App::new("news", &[]).updated().await_served(node).await?;
    eventually("shop has its secret", async || {
        node.serves("shop.acme.example", "from a secret").await
    })
    .await
}

async fn carries_on_in_etcd(replica: &Hub, etcd: &StoreServer, release: &Release) -> Result<()> {
    etcd.etcd("kv/deleterange", &json!({"key": "AA==", "range_end": "AA=="})).await?;
    for (key, value) in release.read::<Keys>("etcd.json")? {
        let key = BASE64_STANDARD.encode(key);
        etcd.etcd("kv/put", &json!({"key": key, "value": value})).await?;
    }
    replica.start().await?;
    assert_eq!(replica.api.get("/tenants/acme").await?["domain"], "acme.example");
    replica.api.post("/clusters", &json!({"name": "next"})).await?;
    replica.stop().await.map(drop)
}
