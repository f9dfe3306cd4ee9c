//! Unmanaged services are served beside a tenant's app, and never in its place.

use anyhow::{Result, ensure};
use nomadpaas_lab::{self as lab, ClusterSpec, Node, Reply, eventually};
use reqwest::Client;
use reqwest::header::HOST;
use serde_json::json;

use super::{BACKEND, Registrar, await_refusal};
use crate::acme::{self, App};

const SHOP: App = App::new("shop", &["aws"]);

/// Rules for a TCP router with TLS that match `other.test`, and would match a tenant's host too.
const OPEN_RULES: [&str; 5] = [
    "HostSNI(`*`)",
    "HostSNIRegexp(`.*`)",
    "!HostSNI(`nobody.test`)",
    "ClientIP(`0.0.0.0/0`)",
    "HostSNI(`other.test`) || HostSNI(`*.example`) || ALPN(`http/1.1`)",
];

const REFUSED: [(&str, &[&str]); 5] = [
    ("by-name", &["http.routers.a.rule=Host(`SHOP.acme.example.`)"]),
    ("by-reference", &["http.routers.b.service=acme--default--shop--web--0@file"]),
    ("by-sni", &["tcp.routers.c.rule=HostSNI(`shop.acme.example`)", "tcp.routers.c.tls=true"]),
    ("by-plain-tcp", &["tcp.routers.d.rule=HostSNI(`*`)", "tcp.routers.d.entrypoints=web"]),
    ("by-options", &["http.routers.e.rule=Host(`*`)", "http.routers.e.tls.options=missing"]),
];

async fn get_secure(node: &Node, host: &str) -> Result<Reply> {
    let client = Client::builder().no_proxy().tls_danger_accept_invalid_certs(true);
    let client = client.resolve(host, node.websecure()).build()?;
    Reply::to(client.get(format!("https://{host}:{}/", node.websecure().port()))).await
}

fn ensure_unmanaged(reply: Reply) -> Result<()> {
    let reply = reply.success()?;
    ensure!(reply.body.starts_with(BACKEND), "{reply:?}");
    Ok(())
}

/// The app has no TLS, so no other router may answer for its host there either.
async fn tenant_keeps_its_hosts(node: &Node) -> Result<()> {
    SHOP.is_served(node).await?;
    let reply = get_secure(node, &SHOP.host()).await?;
    ensure!(reply.status == 404, "{reply:?}");
    Ok(())
}

#[test]
fn no_rule_priority_or_meta_takes_a_tenants_host() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let (node, mut registrar) = (aws.node(), Registrar::new(&aws).await?);
        acme::create(&hub).await?;
        SHOP.deploy(&hub).await?;
        SHOP.await_served(node).await?;

        for rule in OPEN_RULES {
            let rule = format!("tcp.routers.r.rule={rule}");
            for tls in ["tcp.routers.r.tls.passthrough=true", "tcp.routers.r.tls=true"] {
                registrar.tagged("open", &[&rule, tls, "tcp.routers.r.priority=9999999"]).await?;
                registrar.settle(&[node.traefik_api()]).await?;
                tenant_keeps_its_hosts(node).await?;
            }
            ensure_unmanaged(get_secure(node, "other.test").await?)?;
        }

        let meta = json!({"domain": "legacy.test", "health_uri": "/up", "health_interval": "1s"});
        registrar.register("legacy", json!({"Service": "legacy", "Meta": meta})).await?;
        registrar.settle(&[node.traefik_api()]).await?;
        ensure_unmanaged(node.get("legacy.test", "/").await?)?;
        let service = node.traefik_api().get("/http/services/meta_legacy_test@file").await?;
        ensure!(service["loadBalancer"]["healthCheck"]["path"] == "/up", "{service}");

        let everything = [
            "http.routers.all.rule=PathPrefix(`/`)",
            "http.routers.all.priority=9000000000000000000",
            "http.routers.tls.rule=HostRegexp(`.*`)",
            "http.routers.tls.priority=2000000",
            "http.routers.tls.tls=true",
        ];
        registrar.tagged("open", &everything).await?;
        for (service, tags) in REFUSED {
            registrar.tagged(service, tags).await?;
        }
        let meta = json!({"domain": SHOP.host()});
        registrar.register("by-meta", json!({"Service": "by-meta", "Meta": meta})).await?;
        registrar.settle(&[node.traefik_api()]).await?;
        tenant_keeps_its_hosts(node).await?;
        for unclaimed in ["other.test", "unused.acme.example"] {
            ensure_unmanaged(node.get(unclaimed, "/").await?)?;
        }

        for (service, _) in REFUSED {
            await_refusal(&hub, &aws, service).await?;
        }
        let reason = await_refusal(&hub, &aws, "by-meta").await?;
        ensure!(reason.contains("belongs to a tenant"), "{reason}");
        let log = node.agent.log()?;
        ensure!(log.matches("by-plain-tcp").count() == 1, "not logged just once: {log}");

        // Caddy gets the routes from meta, and the plain routers from tags.
        let caddy = node.caddy().await?;
        let client = Client::builder().no_proxy().build()?;
        let get =
            |host: &str| Reply::to(client.get(format!("http://{}/", caddy.web)).header(HOST, host));
        registrar.tagged("plain", &["http.routers.plain.rule=Host(`plain.test`)"]).await?;
        for host in ["legacy.test", "plain.test"] {
            eventually(&format!("Caddy serves {host}"), async || {
                ensure_unmanaged(get(host).await?)
            })
            .await?;
        }
        let reply = get(&SHOP.host()).await?;
        ensure!(reply.body.trim_end() == SHOP.body(), "{reply:?}");
        Ok(())
    });
}
