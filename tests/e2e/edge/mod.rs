//! The edge: what a request meets on its way to an app, and that it gets there.

mod availability;
mod catalog;
mod chain;
mod options;

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use nomadpaas_lab::{Cluster, Hub, Node, Registration, Reply, eventually};
use reqwest::Method;
use serde_json::{Value, json};

use crate::acme;

/// Deploys an app that runs nothing, and registers `backends` as its instances.
pub async fn route(
    hub: &Hub,
    cluster: &Cluster,
    name: &str,
    ingress: Value,
    backends: &[SocketAddr],
) -> Result<()> {
    let web = register(cluster, name, ingress, backends).await?;
    acme::deploy(hub, name, web).await?;
    acme::await_healthy(hub, name).await.map(drop)
}

/// Registers `backends` as the instances of an app that runs nothing, and returns its components.
pub async fn register(
    cluster: &Cluster,
    name: &str,
    ingress: Value,
    backends: &[SocketAddr],
) -> Result<Value> {
    let traits = json!([{"type": "scaler", "properties": {"replicas": 0}}, {"type": "ingress", "properties": ingress}]);
    let web = json!({"name": "web", "type": "webservice", "properties": {"image": "none:1", "port": 80}, "traits": traits});
    for backend in backends {
        let instance = Registration::new(&format!("acme--default--{name}--web"), *backend);
        cluster.consul().put("/catalog/register", &instance.register()).await?;
    }
    Ok(json!([web]))
}

/// Changes the tenant's settings.
pub async fn tune(hub: &Hub, settings: Value) -> Result<()> {
    let request = hub.api.request(Method::PATCH, "/tenants/acme").json(&settings);
    Reply::to(request).await?.success().map(drop)
}

/// One of a node's proxies.
#[derive(Clone, Copy)]
pub struct Proxy<'a> {
    pub node: &'a Node,
    pub web: SocketAddr,
}

impl Proxy<'_> {
    pub async fn get(self, host: &str, path: &str) -> Result<Reply> {
        Reply::to(self.node.visit(self.web, host, path)).await
    }

    pub async fn answers(self, host: &str, path: &str, status: u16) -> Result<Reply> {
        eventually(&format!("{} answers {status} for {host}{path}", self.web), async || {
            let reply = self.get(host, path).await?;
            ensure!(reply.status == status, "{reply:?}");
            Ok(reply)
        })
        .await
    }
}

/// Which backend answered.
fn answerer(reply: &Reply) -> &str {
    reply.body.lines().next().unwrap_or_default()
}
