//! The edge: what a request meets on its way to an app, and that it gets there.

mod availability;
mod catalog;
mod chain;
mod options;

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use nomadpaas_lab::programs::Finished;
use nomadpaas_lab::{Cluster, Hub, Node, Registration, Reply, WEB_IMAGES, eventually};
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
        let instance = self::instance(cluster, name, *backend).await?;
        cluster.consul().put("/catalog/register", &instance.register()).await?;
    }
    Ok(json!([web]))
}

/// An instance of the app `name` that leads to `backend`, which is in the test.
///
/// The edge routes only to ports that Nomad gave the environment. So this has a job hold the
/// backend's port number on the node, and sends the node's own calls of that port to the backend.
pub async fn instance(cluster: &Cluster, name: &str, backend: SocketAddr) -> Result<Registration> {
    let (ip, port) = (cluster.node().web().ip(), backend.port());
    let task = json!({
        "Name": "idle", "Driver": "docker", "Config": {"image": WEB_IMAGES[0]},
        "Resources": {"CPU": 20, "MemoryMB": 16},
    });
    let network = json!({"Mode": "bridge", "ReservedPorts": [{"Label": "http", "Value": port}]});
    let job = json!({"Job": {
        "ID": format!("port-{port}"),
        "Namespace": acme::NAMESPACE,
        "TaskGroups": [{"Name": "idle", "Networks": [network], "Tasks": [task]}],
    }});
    eventually("a job holds the port", async || {
        cluster.nomad().post("/jobs", &job).await?;
        let path = format!("/job/port-{port}/allocations?namespace={}", acme::NAMESPACE);
        let status = cluster.nomad().get(&path).await?[0]["ClientStatus"].clone();
        ensure!(status == "running", "it is {status}");
        Ok(())
    })
    .await?;
    let divert =
        format!("--wait -t nat -I OUTPUT -d {ip} -p tcp --dport {port} -j DNAT --to {backend}");
    Finished::run(cluster.node().command("iptables")?.args(divert.split(' '))).await?.success()?;
    let instance = Registration::new(&format!("acme--default--{name}--web"), (ip, port).into());
    // An instance has its node's address, which other registrations would change.
    Ok(Registration { node: "stand-ins".to_owned(), ..instance })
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
