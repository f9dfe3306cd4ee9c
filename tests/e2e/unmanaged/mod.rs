//! Services that the platform does not manage, routed by their tags and meta.

mod any_text;
mod equivalence;
mod takeover;

use anyhow::{Result, ensure};
use nomadpaas_lab::{Api, Backend, Cluster, Hub, eventually};
use serde_json::{Value, json};

use crate::acme::items;

/// How the answers of every registered service begin.
const BACKEND: &str = "unmanaged";

/// An example of each tag that the agent knows, for a definition called `NAME`.
fn every_tag() -> impl Iterator<Item = &'static str> {
    let snapshot = include_str!("../../../agent/src/node/edge/unmanaged/fields.snap");
    snapshot.lines().filter(|line| line.starts_with("traefik."))
}

/// Registers services, all of which lead to one HTTP server of the test's own.
struct Registrar<'a> {
    consul: &'a Api,
    backend: Backend,
    marks: u32,
}

impl<'a> Registrar<'a> {
    async fn new(cluster: &'a Cluster) -> Result<Self> {
        Ok(Self { consul: cluster.consul(), backend: Backend::start(BACKEND).await?, marks: 0 })
    }

    /// Replaces the instance `id` with one that has these fields of Consul's.
    async fn register(&self, id: &str, mut service: Value) -> Result<()> {
        service["ID"] = id.into();
        service["Port"] = self.backend.address.port().into();
        let address = self.backend.address.ip();
        let body = json!({"Node": "elsewhere", "Address": address, "Service": service});
        self.consul.put("/catalog/register", &body).await.map(drop)
    }

    /// Registers an enabled service. Each tag goes without its `traefik.`.
    async fn tagged(&self, name: &str, tags: &[&str]) -> Result<()> {
        let tags: Vec<_> =
            ["enable=true"].iter().chain(tags).map(|tag| format!("traefik.{tag}")).collect();
        self.register(name, json!({"Service": name, "Tags": tags})).await
    }

    /// Waits until `proxies` have loaded all that is registered, by registering one thing more.
    async fn settle(&mut self, proxies: &[&Api]) -> Result<()> {
        self.marks += 1;
        let host = format!("mark-{}.test", self.marks);
        self.tagged("mark", &[&format!("http.routers.mark.rule=Host(`{host}`)")]).await?;
        eventually(&format!("Traefik routes {host}"), async || {
            for proxy in proxies {
                let routers = proxy.get("/rawdata").await?["routers"].to_string();
                ensure!(routers.contains(&host), "{} does not", proxy.address);
            }
            Ok(())
        })
        .await
    }
}

/// Waits until `/fleet` says why `service` is refused, on a cluster that is online all the same.
async fn await_refusal(hub: &Hub, cluster: &Cluster, service: &str) -> Result<String> {
    eventually(&format!("{service} is refused"), async || {
        let member = hub.fleet_member(&cluster.name).await?;
        let mut refusals = items(&member["agents"][0]["refusedServices"]);
        let reason =
            refusals.find(|it| it["service"] == service).map(|it| it["reason"].to_string());
        ensure!(member["state"] == "online" && reason.is_some(), "{member}");
        Ok(reason.unwrap_or_default())
    })
    .await
}
