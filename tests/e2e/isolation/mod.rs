//! Tenants on two shared nodes, and environments of one tenant, that cannot touch each other.

pub mod consul;
mod firewall;
mod mesh;
mod secrets;
pub mod workloads;

use std::fs;

use anyhow::Result;
use nomadpaas_lab::{self as lab, Cluster, ClusterSpec, Hub, Lab, WEB_IMAGES};
use serde_json::json;
use workloads::Env;

const ACME: Env = Env { tenant: "acme", name: "default" };
const STAGING: Env = Env { tenant: "acme", name: "staging" };
const GLOBEX: Env = Env { tenant: "globex", name: "default" };

#[test]
fn on_two_nodes_an_environment_reaches_only_what_is_its_own() {
    lab::run(async |lab| {
        let (hub, aws) = start(lab).await?;
        let shop = |components: &[&str], env: Env| {
            let component = |name| {
                let host = format!("{name}.{}.{}.example", env.name, env.tenant);
                json!({
                    "name": name,
                    "type": "daemon",
                    "properties": {"image": WEB_IMAGES[0], "port": 8080, "cpu": "20m", "memory": "32Mi"},
                    "traits": [{"type": "ingress", "properties": {"host": host}}],
                })
            };
            components.iter().map(component).collect()
        };
        tokio::try_join!(
            ACME.deploy(&hub, "shop", shop(&["web", "api"], ACME)),
            STAGING.deploy(&hub, "shop", shop(&["web"], STAGING)),
            GLOBEX.deploy(&hub, "shop", shop(&["web"], GLOBEX)),
        )?;

        consul::check(lab, &hub, &aws).await?;
        secrets::check(lab, &hub, &aws).await?;
        firewall::check(lab, &hub, &aws).await
    });
}

/// The second node's agent may only read Nomad, and finds its programs in [`firewall::programs`].
async fn start(lab: &Lab) -> Result<(Hub, Cluster)> {
    let spec = ClusterSpec::new("aws").nodes(2).agent_config("firewall.enabled = false");
    let (hub, mut aws) = tokio::try_join!(lab.hub(), lab.cluster(spec))?;
    let rules = r#"node { policy = "read" } agent { policy = "read" }
        namespace "*" { capabilities = ["read-job"] }"#;
    aws.nomad().post("/acl/policy/reader", &json!({"Name": "reader", "Rules": rules})).await?;
    let token = json!({"Type": "client", "Policies": ["reader"]});
    let token = aws.nomad().post("/acl/token", &token).await?["SecretID"].take();

    let programs = firewall::programs(lab);
    fs::create_dir(&programs)?;
    std::os::unix::fs::symlink(lab::programs::find("nsenter")?, programs.join("nsenter"))?;
    for name in ["iptables", "iptables-restore", "ip6tables", "ip6tables-restore"] {
        firewall::install(lab, name, "")?;
    }
    let second = (aws.nodes.remove(1))
        .with_agent_env("NOMAD_TOKEN", serde_json::from_value(token)?)
        .with_agent_env("PATH", programs.display().to_string());
    aws.nodes.push(second);

    hub.enrol(&aws).await?;
    create_tenants(&hub).await?;
    Ok((hub, aws))
}

async fn create_tenants(hub: &Hub) -> Result<()> {
    for Env { tenant, .. } in [ACME, GLOBEX] {
        let domain = format!("{tenant}.example");
        let tenant = json!({"name": tenant, "domain": domain, "rateLimit": {"average": 0}});
        hub.api.post("/tenants", &tenant).await?;
    }
    Ok(())
}
