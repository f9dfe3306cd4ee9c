//! Tenants are apart under the default settings, and routes outlast trouble on the node.
//!
//! Every address called here is one that the lab itself serves.

mod defaults;
mod probes;
mod routes;

use anyhow::Result;
use nomadpaas_lab::programs::Finished;
use nomadpaas_lab::{Hub, Node, WEB_IMAGES};
use serde_json::{Value, json};

use crate::isolation::workloads::Env;

const ACME: Env = Env { tenant: "acme", name: "default" };
const GLOBEX: Env = Env { tenant: "globex", name: "default" };

/// What the page on a node's loopback says.
const PRIVATE: &str = "only for the node";
const PRIVATE_PORT: u16 = 7700;

async fn create_tenants(hub: &Hub) -> Result<()> {
    for Env { tenant, .. } in [ACME, GLOBEX] {
        let settings = json!({"name": tenant, "domain": format!("{tenant}.example")});
        hub.api.post("/tenants", &settings).await?;
    }
    Ok(())
}

/// A web server on every node, at `shop.TENANT.example`.
fn shop(env: Env) -> Value {
    json!([{
        "name": "web",
        "type": "daemon",
        "properties": {"image": WEB_IMAGES[0], "port": 8080, "cpu": "20m", "memory": "32Mi"},
        "traits": [{"type": "ingress", "properties": {"host": format!("shop.{}.example", env.tenant)}}],
    }])
}

/// Serves [`PRIVATE`] on the node's loopback, and [`PRIVATE`] again after a redirect from `/sub`.
async fn serve_on_loopback(node: &Node) -> Result<()> {
    let script = format!(
        "mkdir -p /run/private/sub && cd /run/private && echo {PRIVATE} | tee index.html >sub/index.html &&
         busybox-static httpd -p 127.0.0.1:{PRIVATE_PORT} >/dev/null 2>&1"
    );
    shell(node, &script).await.map(drop)
}

async fn shell(node: &Node, script: &str) -> Result<String> {
    Finished::run(node.command("sh")?.args(["-c", script])).await?.success()
}
