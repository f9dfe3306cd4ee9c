//! One catalog, of one kind and size, in a lab of its own.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use nomadpaas_lab::{Api, Backend, ClusterSpec, Hub, Lab, Part, Registration, within};
use nomadpaas_shared::model::tenant::Tenant;
use nomadpaas_shared::names::AppId;
use nomadpaas_shared::oam;
use nomadpaas_shared::translate::{self, Target};
use reqwest::Client;
use serde_json::json;
use tokio::time::sleep;

use crate::allocations;
use crate::contenders::Race;

/// Traefik takes seconds to reload more services than this, so only memory is measured there.
const MAX_TIMED: usize = 1_000;

const SERVICES_PER_TENANT: usize = 20;
const SERVICES_PER_NODE: usize = 50;

#[derive(Clone, Copy)]
pub enum Kind {
    /// Someone else's services, each with a rule in its tags.
    Tagged,
    /// Apps of one component, each behind its tenant's middlewares and a rate limit.
    Managed,
}

#[derive(Clone, Copy)]
pub struct Scenario {
    pub kind: Kind,
    pub size: usize,
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            Kind::Tagged => "tagged",
            Kind::Managed => "managed",
        };
        write!(f, "{kind}-{}", self.size)
    }
}

fn host(index: usize) -> String {
    format!("s{index}.t{}.example", index / SERVICES_PER_TENANT)
}

impl Scenario {
    pub async fn run(self, lab: &Lab) -> Result<()> {
        let (hub, [mut cluster]) = lab.fleet([ClusterSpec::new("bench")]).await?;
        let backend = Backend::start("backend").await?;
        let tenants = self.size.div_ceil(SERVICES_PER_TENANT);
        let nomad = allocations::serve(tenants, backend.address).await?;
        let node = cluster.nodes.remove(0).with_agent_env("NOMAD_ADDR", nomad);
        cluster.nodes.push(node);
        let (node, consul) = (cluster.node(), cluster.consul());

        // The instances are only catalog entries. No job has to run, so the agent need not be the
        // writer.
        node.agent.stop().await?;
        node.agent.configure("writer = false\nfirewall.enabled = false")?;
        node.daemon(Part::Traefik).stop().await?;
        let instance = self.populate(&hub, consul, backend.address).await?;
        node.agent.start()?;
        within(Duration::from_mins(4), "every route is written", async || {
            sleep(Duration::from_millis(500)).await;
            let file = std::fs::read_to_string(&node.route_file)?;
            ensure!(
                file.matches(&backend.address.to_string()).count() == self.size,
                "some are missing"
            );
            Ok(())
        })
        .await?;

        println!("\n{self}");
        let race = Race {
            node,
            consul,
            host: host(0),
            instance,
            visitor: Client::builder().no_proxy().build()?,
        };
        if self.size <= MAX_TIMED { race.run().await } else { race.churn().await }
    }

    /// Registers every service, and returns the first.
    async fn populate(self, hub: &Hub, consul: &Api, backend: SocketAddr) -> Result<Registration> {
        let mut instances = Vec::new();
        for index in 0..self.size {
            let (service, tags) = match self.kind {
                Kind::Tagged => {
                    let rule =
                        format!("traefik.http.routers.s{index}.rule=Host(`{}`)", host(index));
                    (format!("s{index}"), vec!["traefik.enable=true".to_owned(), rule])
                }
                Kind::Managed => deploy(hub, index).await?,
            };
            let node = format!("n{}", index / SERVICES_PER_NODE);
            instances.push(Registration { node, tags, ..Registration::new(&service, backend) });
        }
        let registrations = stream::iter(&instances)
            .map(async |it| consul.put("/catalog/register", &it.register()).await.map(drop));
        registrations.buffer_unordered(16).try_collect::<()>().await?;
        Ok(instances.swap_remove(0))
    }
}

/// Deploys one app, and returns the service and the tags that Nomad would register for it.
async fn deploy(hub: &Hub, index: usize) -> Result<(String, Vec<String>)> {
    let name = format!("t{}", index / SERVICES_PER_TENANT);
    if index.is_multiple_of(SERVICES_PER_TENANT) {
        // The rate limiter is part of the route, with a limit that the benchmark never reaches.
        let limit = json!({"average": 100_000, "period": "1s", "burst": 100_000});
        hub.api
            .post(
                "/tenants",
                &json!({"name": name, "domain": format!("{name}.example"), "rateLimit": limit}),
            )
            .await?;
    }
    let tenant: Tenant = serde_json::from_value(hub.api.get(&format!("/tenants/{name}")).await?)?;
    let document = json!({
        "apiVersion": "core.oam.dev/v1beta1",
        "kind": "Application",
        "metadata": {"name": format!("s{index}")},
        "spec": {"components": [{
            "name": "web",
            "type": "webservice",
            "properties": {"image": "example/web:1", "port": 8080, "env": {"MODE": "live"}},
            "traits": [{"type": "ingress", "properties": {"host": host(index)}}],
        }]},
    });
    hub.api.post(&format!("/tenants/{name}/apps"), &document).await?;

    let spec = oam::parse(document.to_string().as_bytes())?.remove(0).app;
    let app: AppId = format!("{name}/default/{}", spec.name).parse()?;
    let target = Target { tenant: Some(&tenant), ..Target::new(&app) };
    let job = translate::job(&target, &spec.components[0]);
    let service = &job.group().services[0];
    Ok((service.name.to_string(), service.tags.clone()))
}
