//! Edits to an environment's rights, made behind the platform's back.

use std::time::Duration;

use anyhow::{Result, ensure};
use nomadpaas_lab::{Cluster, Hub, eventually, throughout};
use serde_json::{Value, json};

use super::SHOP;
use crate::acme::{NAMESPACE, items};
use crate::events;

fn id(object: &Value) -> &str {
    object["ID"].as_str().unwrap_or_default()
}

pub async fn is_repaired_and_recorded(hub: &Hub, cluster: &Cluster) -> Result<()> {
    let (nomad, consul) = (cluster.nomad(), cluster.consul());
    ensure!(events::list(hub, "type=tenant.drift").await?.is_empty(), "provisioning is no repair");
    let footprint = SHOP.footprint(cluster).await?;
    assert_eq!(logins_with_the_role(cluster).await?, 2, "one for the service, one for the task");

    let path = format!("/namespace/{NAMESPACE}");
    let mut namespace = nomad.get(&path).await?;
    let capabilities = namespace["Capabilities"].take();
    namespace["Meta"]["team"] = json!("blue");
    nomad.post(&path, &namespace).await?;

    let role = consul.get(&format!("/acl/role/name/{NAMESPACE}")).await?;
    consul.delete(&format!("/acl/role/{}", id(&role))).await?;

    let binding = consul.get("/acl/binding-rules").await?[0].take();
    let rule_path = format!("/acl/binding-rule/{}", id(&binding));
    let mut edited = binding.clone();
    edited["BindName"] = json!("admin");
    consul.put(&rule_path, &edited).await?;

    for (query, text) in [
        ("type=tenant.drift&tenant=acme", "allowed all drivers and all networks"),
        ("type=tenant.drift&tenant=acme", "the Consul role tenant-acme was deleted"),
        ("type=cluster.drift", "gave the role admin"),
    ] {
        events::await_event(hub, query, text).await?;
    }
    let namespace = nomad.get(&path).await?;
    assert_eq!(namespace["Capabilities"], capabilities);
    assert_eq!(namespace["Meta"]["team"], "blue");
    assert_eq!(consul.get(&rule_path).await?["BindName"], binding["BindName"]);
    eventually("the running workload has its rights back", async || {
        let logins = logins_with_the_role(cluster).await?;
        ensure!(logins == 2, "{logins} logins have the role");
        Ok(())
    })
    .await?;
    assert_eq!(SHOP.footprint(cluster).await?, footprint);
    Ok(())
}

/// Drift is not repaired during a hold, not even by a writer that starts then and so reconciles
/// everything.
pub async fn is_left_while_the_cluster_is_on_hold(cluster: &Cluster) -> Result<()> {
    let (agent, path) = (&cluster.node().agent, format!("/namespace/{NAMESPACE}"));
    let is_open = async || {
        let namespace = cluster.nomad().get(&path).await?;
        anyhow::Ok(namespace["Capabilities"].is_null())
    };
    let footprint = SHOP.footprint(cluster).await?;
    agent.cli(["hold", "--cluster", "--reason", "upgrade"]).await?.success()?;
    cluster.nomad().post(&path, &json!({"Name": NAMESPACE})).await?;
    agent.restart().await?;
    eventually("it is the writer again", async || {
        ensure!(agent.log()?.matches("this agent is the writer").count() > 1, "not yet");
        Ok(())
    })
    .await?;
    throughout(Duration::from_secs(3), "the edit stays", async || {
        ensure!(is_open().await?, "it was repaired");
        Ok(())
    })
    .await?;

    agent.cli(["release", "--cluster"]).await?.success()?;
    eventually("the edit is undone", async || {
        ensure!(!is_open().await?, "it is still there");
        Ok(())
    })
    .await?;
    assert_eq!(SHOP.footprint(cluster).await?, footprint);
    Ok(())
}

async fn logins_with_the_role(cluster: &Cluster) -> Result<usize> {
    let logins = cluster.consul().get("/acl/tokens?authmethod=nomad-workloads").await?;
    Ok(items(&logins).filter(|token| token["Roles"][0]["Name"] == NAMESPACE).count())
}
