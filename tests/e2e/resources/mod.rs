//! Claims on the real stack. The classes are the shipped ones, on the lab's stand-ins for their images.

mod cloud;
mod databases;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use nomadpaas_lab::{Cluster, Hub, Lab, eventually};
use serde_json::{Value, json};

use crate::acme::{self, items};
use crate::secrets::leaks::read_all;

fn path(name: &str) -> String {
    format!("/tenants/acme/resources/{name}")
}

pub fn document(kind: &str, name: &str, spec: Value) -> Value {
    let mut file = json!({"apiVersion": "nomadpaas/v1", "kind": kind, "metadata": {"name": name}});
    file["spec"] = spec;
    file
}

pub async fn claim(hub: &Hub, name: &str, spec: Value) -> Result<()> {
    hub.api.post("/tenants/acme/resources", &document("Resource", name, spec)).await.map(drop)
}

async fn await_claim(hub: &Hub, name: &str, condition: impl Fn(&Value) -> bool) -> Result<Value> {
    eventually(&format!("the claim {name} is as expected"), async || {
        let claim = hub.api.get(&path(name)).await?;
        ensure!(condition(&claim), "{claim}");
        Ok(claim)
    })
    .await
}

pub async fn await_ready(hub: &Hub, name: &str) -> Result<Value> {
    await_claim(hub, name, |it| it["ready"] == true && it["synced"] == true).await
}

pub async fn delete(hub: &Hub, name: &str) -> Result<()> {
    hub.cli(["resource", "delete", name, "--tenant", "acme"]).await?.success()?;
    acme::await_gone(hub, &path(name)).await
}

fn says(status: &Value, words: &str) -> bool {
    status["message"].as_str().is_some_and(|message| message.contains(words))
}

/// Fails if `value` is at the hub, in a log, in a job or among the agents' keys in Consul.
async fn ensure_unleaked(lab: &Lab, hub: &Hub, cluster: &Cluster, value: &str) -> Result<()> {
    ensure!(value.len() >= 32, "{value:?} is no generated value");
    let mut places = Vec::new();
    for folder in [lab.logs(), hub.data_dir.clone(), cluster.node().agent.data_dir.clone()] {
        read_all(&folder, &mut places)?;
    }
    let mut answers =
        vec![(&hub.api, "/events?limit=500".to_owned()), (&hub.api, "/resources".into())];
    for job in items(&cluster.nomad().get("/jobs?namespace=*").await?) {
        let [id, namespace] = ["ID", "Namespace"].map(|key| job[key].as_str().unwrap_or_default());
        for part in ["versions", "allocations"] {
            answers.push((cluster.nomad(), format!("/job/{id}/{part}?namespace={namespace}")));
        }
    }
    for (api, path) in answers {
        let answer = api.get(&path).await?;
        places.push((path, answer.to_string().into_bytes()));
    }
    for pair in items(&cluster.consul().get("/kv/nomadpaas/?recurse").await?) {
        let stored = BASE64_STANDARD.decode(pair["Value"].as_str().unwrap_or_default())?;
        places.push((pair["Key"].to_string(), stored));
    }
    for (place, bytes) in places {
        ensure!(!String::from_utf8_lossy(&bytes).contains(value), "{place} holds a secret");
    }
    Ok(())
}
