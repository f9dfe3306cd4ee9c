//! The middlewares in front of every tenant's route.

use anyhow::ensure;
use nomadpaas_lab::{self as lab, Backend, ClusterSpec, Reply, eventually};
use serde_json::json;

use super::{Proxy, route, tune};

const HOST: &str = "shop.acme.example";

#[test]
fn the_chain_limits_identifies_hardens_and_breaks_as_the_tenant_has_it() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let (node, backend) = (aws.node(), Backend::start("a").await?);
        let caddy = node.caddy().await?;
        let caddy = Proxy { node, web: caddy.web };
        let traefik = Proxy { node, web: node.web() };
        let tenant =
            hub.api.post("/tenants", &json!({"name": "acme", "domain": "acme.example"})).await?;
        route(&hub, &aws, "shop", json!({"host": HOST}), &[backend.address]).await?;

        tune(&hub, json!({"rateLimit": {}})).await?;
        eventually("Traefik has the limit", async || {
            node.traefik_api().get("/http/middlewares/tenant-acme---limit@file").await
        })
        .await?;
        let mut admitted = 0;
        let refusal = loop {
            match traefik.get(HOST, "/").await?.status {
                200 => admitted += 1,
                status => break status,
            }
            ensure!(admitted < 500, "the rate limit is on");
        };
        assert!(admitted >= 50, "the burst is 50, not {admitted}");
        assert_eq!(refusal, 429);
        tune(&hub, json!({"rateLimit": {"average": 0}})).await?;
        eventually("the limit is off", async || {
            for _ in 0..100 {
                traefik.get(HOST, "/").await?.success()?;
            }
            Ok(())
        })
        .await?;

        for proxy in [traefik, caddy] {
            proxy.answers(HOST, "/", 200).await?;
            let forged = [
                "X-Tenant-ID",
                "X_Tenant_ID",
                "x-tenant_id",
                "X.Tenant.Namespace",
                "X_FORWARDED_BY",
            ];
            let request = forged
                .iter()
                .fold(node.visit(proxy.web, HOST, "/"), |it, name| it.header(*name, "forged"));
            let reply = Reply::to(request).await?.success()?;
            let head = reply.body.to_lowercase();
            assert!(!head.contains("forged"), "{head}");
            let id = format!("x-tenant-id: {}\r\n", tenant["id"].as_str().unwrap());
            for header in
                [&*id, "x-tenant-namespace: tenant-acme\r\n", "x-forwarded-by: nomadpaas\r\n"]
            {
                assert!(head.contains(header), "{header} in {head}");
            }
            let hardening = [
                "x-frame-options",
                "x-content-type-options",
                "referrer-policy",
                "strict-transport-security",
            ];
            assert_eq!(hardening.map(|it| reply.header(it)), ["", "nosniff", "", ""]);
            assert_eq!(proxy.get("a.b.ACME.example", "/").await?.status, 404);
        }
        assert_eq!(caddy.get(HOST, "/").await?.header("x-served-by"), node.name());

        tune(
            &hub,
            json!({"securityHeaders": {"frameOptions": "SAMEORIGIN", "referrerPolicy": "origin"}}),
        )
        .await?;
        for proxy in [traefik, caddy] {
            eventually("the headers are the tenant's", async || {
                let reply = proxy.get(HOST, "/").await?;
                ensure!(
                    ["x-frame-options", "referrer-policy"].map(|it| reply.header(it))
                        == ["SAMEORIGIN", "origin"],
                    "{reply:?}"
                );
                Ok(())
            })
            .await?;
        }

        tune(&hub, json!({"circuitBreaker": {}})).await?;
        eventually("the breaker opens", async || {
            for _ in 0..40 {
                traefik.get(HOST, "/fail").await?;
            }
            ensure!(traefik.get(HOST, "/").await?.status == 503);
            Ok(())
        })
        .await?;
        Ok(())
    });
}
