//! What a tenant can leave in a cluster, and a search for any of it.

use anyhow::{Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nomadpaas_lab::{Cluster, Reply, Vault, WEB_IMAGES, eventually};
use reqwest::Method;
use serde_json::{Value, json};

use super::{KEY, consul_as};
use crate::acme::{NAMESPACE, items};

/// A job that someone registered by hand in the tenant's namespace. No node can run it.
pub fn foreign_job(is_stopped: bool) -> Value {
    let task = json!({"Name": "t", "Driver": "docker", "Config": {"image": WEB_IMAGES[0]}});
    json!({"Job": {
        "ID": "legacy", "Namespace": NAMESPACE, "Stop": is_stopped, "Datacenters": ["nowhere"],
        "TaskGroups": [{"Name": "g", "Tasks": [task]}],
    }})
}

/// Creates one of each kind of tenant resource that deleting an app does not remove.
pub async fn scatter(cluster: &Cluster, token: &str) -> Result<()> {
    let (nomad, owner) = (cluster.nomad(), consul_as(cluster, token));
    let service = "acme--default--by-hand";
    owner.put(KEY, &json!("hello")).await?;
    owner.put("/agent/service/register", &json!({"Name": service, "Port": 1})).await?;
    let defaults = json!({"Kind": "service-defaults", "Name": service, "Protocol": "http"});
    owner.put("/config", &defaults).await?;
    owner.put("/config", &json!({"Kind": "service-router", "Name": service})).await?;
    let login = json!({"Description": "acme on a lost node", "Roles": [{"Name": NAMESPACE}]});
    cluster.consul().put("/acl/token", &login).await?;

    nomad.post("/jobs", &foreign_job(true)).await?;
    let variable = json!({"Items": {"a": "b"}});
    nomad.put(&format!("/var/notes/today?namespace={NAMESPACE}"), &variable).await?;
    let volume = json!({"Volume": {
        "Name": "acme--default--gone--data", "Namespace": NAMESPACE, "PluginID": "mkdir",
        "RequestedCapabilities": [{"AccessMode": "single-node-writer", "AttachmentMode": "file-system"}],
    }});
    nomad.put(&format!("/volume/host/create?namespace={NAMESPACE}"), &volume).await.map(drop)
}

/// Waits until the tenant's name is nowhere in Nomad or Consul.
pub async fn await_none(cluster: &Cluster) -> Result<()> {
    let (nomad, consul) = (cluster.nomad(), cluster.consul());
    let lacks = |place: &str, text: &str| {
        ensure!(!text.contains("acme"), "{place} still has the tenant: {text}");
        Ok(())
    };
    eventually("nothing is left of the tenant", async || {
        for list in ["namespaces?", "jobs?", "vars?", "volumes?type=host&", "acl/policies?"] {
            lacks(list, &nomad.get(&format!("/{list}namespace=*")).await?.to_string())?;
        }
        for list in [
            "/acl/policies",
            "/acl/roles",
            "/acl/tokens",
            "/acl/binding-rules",
            "/catalog/services",
            "/health/state/any",
            "/connect/intentions",
            "/config/service-defaults",
            "/config/service-router",
        ] {
            lacks(list, &consul.get(list).await?.to_string())?;
        }
        for pair in items(&consul.get("/kv/?recurse").await?) {
            let key = pair["Key"].as_str().unwrap_or_default();
            let value = BASE64_STANDARD.decode(pair["Value"].as_str().unwrap_or_default())?;
            lacks("a key", key)?;
            lacks(key, &String::from_utf8_lossy(&value))?;
        }
        Ok(())
    })
    .await?;

    // Nomad offers no way to delete its history of one namespace, and drops it on its own clock.
    eventually("Nomad has collected the tenant's history", async || {
        nomad.put("/system/gc", &json!({})).await?;
        for list in ["allocations", "evaluations", "deployments"] {
            lacks(list, &nomad.get(&format!("/{list}?namespace=*")).await?.to_string())?;
        }
        Ok(())
    })
    .await
}

pub async fn none_in(vault: &Vault) -> Result<()> {
    for list in ["sys/policies/acl", "auth/jwt-nomad/role", "secret/metadata"] {
        let found =
            Reply::to(vault.api.request(Method::GET, &format!("/{list}?list=true"))).await?;
        ensure!([200, 404].contains(&found.status) && !found.body.contains("acme"), "{found:?}");
    }
    Ok(())
}
