//! The classes, claims and Git source among a release's fixtures.

use anyhow::{Result, ensure};
use nomadpaas_lab::{Hub, Lab, Reply, WEB_IMAGES};
use reqwest::Method;
use serde_json::{Value, json};

use crate::gitops::forge::Forge;
use crate::gitops::{SOURCE, await_source};
use crate::resources::{await_ready, claim, delete, document};

fn classes() -> [Value; 2] {
    let job = json!({
        "parameters": {"memoryMb": {"type": "integer", "minimum": 32, "default": 32}},
        "job": {
            "passwordEnv": "PASSWORD",
            "properties": {
                "image": WEB_IMAGES[0], "port": 8080, "cpu": "50m", "memory": "{{ memoryMb }}Mi",
                "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1},
            },
        },
        "connection": {"url": "http://app:{{ password }}@{{ address }}"},
    });
    let module = json!({
        "parameters": {"versioned": {"type": "boolean", "default": false, "immutable": true}},
        "opentofu": {"credentials": "aws", "files": {"main.tf": "variable \"versioned\" {}"}},
    });
    [("cache", job), ("bucket", module)].map(|(name, spec)| document("ResourceClass", name, spec))
}

/// Leaves `pages` running on `cluster`, the data of `spent` retained there, and `files` waiting for
/// the cluster `spare`. The first and the last come from Git.
pub async fn populate(lab: &Lab, hub: &Hub, cluster: &str) -> Result<()> {
    for class in classes() {
        hub.api.post("/classes", &class).await?;
    }
    let forge = Forge::start(lab).await?;
    forge.allow(hub).await?;
    let repository = forge.repository("acme").await?;
    for (name, class, cluster) in [("pages", "cache", cluster), ("files", "bucket", "spare")] {
        let file = document("Resource", name, json!({"class": class, "cluster": cluster}));
        repository.write(&format!("{name}.yaml"), &file.to_string())?;
    }
    let commit = repository.push().await?;
    hub.api.post("/tenants/acme/sources", &forge.source(&repository, "1h")).await?;
    await_source(hub, SOURCE, &commit, "synced").await?;
    // The Git server will be gone when a later release reads the fixtures.
    forge.set_down(true);

    claim(hub, "spent", json!({"class": "cache", "cluster": cluster})).await?;
    for name in ["pages", "spent"] {
        await_ready(hub, name).await?;
    }
    delete(hub, "spent").await
}

pub async fn carries_on(hub: &Hub) -> Result<()> {
    await_ready(hub, "pages").await?;
    let other = document("Resource", "spent", json!({"class": "redis"}));
    let request = hub.api.request(Method::POST, "/tenants/acme/resources").json(&other);
    let refusal = Reply::to(request).await?;
    ensure!(refusal.status == 409, "the retained data is forgotten: {refusal:?}");
    Ok(())
}
