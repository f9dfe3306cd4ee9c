//! A hub and one cluster, and the steps that differ between the two stores.

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::{BUSYBOX_IMAGE, Cluster, Hub, Reply, Vault, eventually};
use reqwest::Method;
use serde_json::{Value, json};

use crate::acme::{NAMESPACE, items};

pub struct Scene {
    pub hub: Hub,
    pub aws: Cluster,
    pub vault: Option<Vault>,
}

/// A command that runs `script` in the allocation's folder, and then stays.
pub fn idle(script: &str) -> Value {
    let script = format!("cd /alloc; {script}; trap 'exit 0' TERM INT; sleep 9999 & wait");
    json!(["/bin/sh", "-ec", script])
}

pub fn worker(name: &str, script: &str, traits: &Value) -> Value {
    let properties = json!({"image": BUSYBOX_IMAGE, "cmd": idle(script)});
    json!({"name": name, "type": "worker", "properties": properties, "traits": traits})
}

pub fn application(name: &str, components: Value) -> Value {
    let mut file = json!({"apiVersion": "core.oam.dev/v1beta1", "kind": "Application", "metadata": {"name": name}});
    file["spec"]["components"] = components;
    file
}

impl Scene {
    pub async fn deploy(&self, name: &str, components: Value) -> Result<()> {
        self.hub.api.post("/tenants/acme/apps", &application(name, components)).await.map(drop)
    }

    /// Sets one of acme's secrets at the hub.
    pub async fn set(&self, path: &str, data: &Value) -> Result<()> {
        let path = format!("/tenants/acme/secrets/{path}");
        self.hub.api.put(&path, &json!({"data": data})).await.map(drop)
    }

    /// Fails unless the hub's view of something has `words` in it, leaving aside its parts' phases.
    pub async fn is_in_state(&self, path: &str, words: &str) -> Result<()> {
        let view = self.hub.api.get(path).await?;
        let messages = [&view["message"], &view["clusters"][0]["message"]];
        let state = json!({"phase": view["phase"], "messages": messages}).to_string();
        ensure!(state.contains(words), "{view}");
        Ok(())
    }

    pub async fn await_app(&self, name: &str, words: &str) -> Result<()> {
        let path = format!("/tenants/acme/apps/{name}");
        eventually(&format!("{name} says {words}"), async || self.is_in_state(&path, words).await)
            .await
    }

    /// Writes one of acme's secrets in the cluster, as an operator would.
    pub async fn store(&self, path: &str, data: &Value) -> Result<()> {
        match &self.vault {
            Some(vault) => vault.api.put(&in_vault(path), &json!({"data": data})).await?,
            None => self.aws.nomad().put(&in_nomad(path), &json!({"Items": data})).await?,
        };
        Ok(())
    }

    /// What the cluster has of one of acme's secrets, and a number that each write changes.
    pub async fn stored(&self, path: &str) -> Result<Option<(Value, Value)>> {
        let (api, path, pointers) = match &self.vault {
            Some(vault) => (&vault.api, in_vault(path), ["/data/data", "/data/metadata/version"]),
            None => (self.aws.nomad(), in_nomad(path), ["/Items", "/ModifyIndex"]),
        };
        let reply = Reply::to(api.request(Method::GET, &path)).await?;
        if reply.status == 404 {
            return Ok(None);
        }
        let body = reply.success()?.json()?;
        let [data, revision] = pointers.map(|pointer| body.pointer(pointer).cloned());
        data.zip(revision).map(Some).with_context(|| format!("{body}"))
    }

    /// The job's newest running allocation.
    pub async fn allocation(&self, namespace: &str, job: &str) -> Result<Value> {
        let all =
            self.aws.nomad().get(&format!("/job/{job}/allocations?namespace={namespace}")).await?;
        let running = items(&all).filter(|it| it["ClientStatus"] == "running");
        let running = running.max_by_key(|it| it["CreateIndex"].as_u64());
        running.cloned().with_context(|| format!("{job} has the tasks {}", all[0]["TaskStates"]))
    }

    /// A file that the job's [`idle`] script wrote.
    pub async fn output(&self, namespace: &str, job: &str, file: &str) -> Result<String> {
        eventually(&format!("{job} writes {file}"), async || {
            let allocation = self.allocation(namespace, job).await?;
            let id = allocation["ID"].as_str().context("an allocation has an ID")?;
            let path = format!("/client/fs/cat/{id}?path=alloc/{file}");
            let text =
                Reply::to(self.aws.nomad().request(Method::GET, &path)).await?.success()?.body;
            ensure!(!text.is_empty(), "it is empty");
            Ok(text)
        })
        .await
    }
}

fn in_vault(path: &str) -> String {
    format!("/secret/data/tenant-acme--default/{path}")
}

fn in_nomad(path: &str) -> String {
    format!("/var/secrets/acme/default/{path}?namespace={NAMESPACE}")
}
