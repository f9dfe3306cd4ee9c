//! The edge: what a request meets on its way to an app, and that it gets there.

mod availability;
mod catalog;
mod chain;
mod options;

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use nomadpaas_lab::{Cluster, Hub, Node, Registration, Reply, eventually};
use serde_json::{Value, json};

use crate::acme;

/// Deploys an app that runs nothing, and registers `backends` as its instances.
async fn route(
    hub: &Hub,
    cluster: &Cluster,
    name: &str,
    ingress: Value,
    backends: &[SocketAddr],
) -> Result<()> {
    let traits = json!([{"type": "scaler", "properties": {"replicas": 0}}, {"type": "ingress", "properties": ingress}]);
    let web = json!({"name": "web", "type": "webservice", "properties": {"image": "none:1", "port": 80}, "traits": traits});
    for backend in backends {
        let instance = Registration::new(&format!("acme--default--{name}--web"), *backend);
        cluster.consul().put("/catalog/register", &instance.register()).await?;
    }
    acme::deploy(hub, name, json!([web])).await?;
    acme::await_healthy(hub, name).await.map(drop)
}

/// One of a node's proxies.
#[derive(Clone, Copy)]
struct Proxy<'a> {
    node: &'a Node,
    web: SocketAddr,
}

impl Proxy<'_> {
    async fn get(self, host: &str, path: &str) -> Result<Reply> {
        Reply::to(self.node.visit(self.web, host, path)).await
    }

    async fn answers(self, host: &str, path: &str, status: u16) -> Result<Reply> {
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
