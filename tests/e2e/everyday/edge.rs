//! With its default settings, the edge neither refuses nor alters the traffic of a correct app.

mod long_requests;

use std::fs;
use std::net::SocketAddr;

use anyhow::{Result, ensure};
use axum::body::{Body, Bytes};
use axum::http::StatusCode;
use axum::routing::{get, post};
use futures_util::future::try_join_all;
use nomadpaas_lab::{self as lab, Backend, ClusterSpec, Hub, eventually};
use serde_json::{Value, json};

use crate::acme::{self, items};
use crate::edge::{Proxy, register, route, tune};

const HOST: &str = "shop.acme.example";

/// What `/strict` answers with.
const OWN_HEADERS: [(&str, &str); 2] =
    [("x-frame-options", "SAMEORIGIN"), ("referrer-policy", "no-referrer")];

/// Starts an app that speaks HTTP/1.1 and HTTP/2.
async fn start_app() -> Result<SocketAddr> {
    let reachable = Backend::start("neighbour").await?.address.ip();
    let listener = std::net::TcpListener::bind((reachable, 0))?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    let router = axum::Router::new()
        .route("/strict", get(async || (OWN_HEADERS, "strict")))
        .route("/fail", get(async || StatusCode::INTERNAL_SERVER_ERROR))
        .route("/upload", post(async |body: Bytes| format!("got {} bytes", body.len())))
        .route("/echo", post(async |body: Body| body))
        .fallback(async || "home");
    tokio::spawn(axum_server::from_tcp(listener)?.serve(router.into_make_service()));
    Ok(address)
}

async fn create_default_tenant(hub: &Hub) -> Result<()> {
    hub.api.post("/tenants", &json!({"name": "acme", "domain": "acme.example"})).await.map(drop)
}

/// How many of `count` requests, one after another, get `status`.
async fn count(
    proxy: Proxy<'_>,
    (host, path): (&str, &str),
    count: usize,
    status: u16,
) -> Result<usize> {
    let mut matching = 0;
    for _ in 0..count {
        matching += usize::from(proxy.get(host, path).await?.status == status);
    }
    Ok(matching)
}

#[test]
fn a_default_tenant_refuses_no_request_and_changes_no_header() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let (node, app) = (aws.node(), start_app().await?);
        let caddy = Proxy { node, web: node.caddy().await?.web };
        create_default_tenant(&hub).await?;
        route(&hub, &aws, "quiet", json!({"host": "quiet.acme.example"}), &[app]).await?;
        route(&hub, &aws, "shop", json!({"host": HOST}), &[app]).await?;

        let mut seen = Vec::new();
        for proxy in [Proxy { node, web: node.web() }, caddy] {
            let strict = proxy.answers(HOST, "/strict", 200).await?;
            let files = try_join_all((0..80).map(|_| proxy.get(HOST, "/file"))).await?;
            proxy.answers("quiet.acme.example", "/fail", 500).await?;
            seen.push(json!({
                "headers": OWN_HEADERS.map(|(name, _)| strict.header(name)),
                "files": files.iter().filter(|reply| reply.status == 200).count(),
                "visitsAfterAnError": count(proxy, ("quiet.acme.example", "/"), 20, 200).await?,
            }));
        }
        let headers = OWN_HEADERS.map(|(_, value)| value);
        assert_eq!(
            seen,
            vec![json!({"headers": headers, "files": 80, "visitsAfterAnError": 20}); 2]
        );

        let chosen = json!({"frameOptions": "DENY", "referrerPolicy": "origin"});
        tune(&hub, json!({"securityHeaders": chosen})).await?;
        eventually("Caddy adds the tenant's headers only where the app sent none", async || {
            let (home, strict) = (caddy.get(HOST, "/").await?, caddy.get(HOST, "/strict").await?);
            let sent = [&home, &strict].map(|it| OWN_HEADERS.map(|(name, _)| it.header(name)));
            ensure!(sent == [["DENY", "origin"], headers], "{sent:?}");
            Ok(())
        })
        .await
    });
}

#[test]
fn an_ingress_opts_in_to_a_limit_or_a_breaker_and_is_told_where_caddy_has_neither() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let (node, app) = (aws.node(), start_app().await?);
        let traefik = Proxy { node, web: node.web() };
        acme::create(&hub).await?;
        let [limited, quiet, dead, flaky] =
            ["limited", "quiet", "dead", "flaky"].map(|name| format!("{name}.acme.example"));
        let limit =
            json!({"host": limited, "rateLimit": {"average": 1, "period": "1h", "burst": 5}});
        route(&hub, &aws, "limited", limit.clone(), &[app]).await?;
        for (name, host) in [("quiet", &quiet), ("dead", &dead), ("flaky", &flaky)] {
            route(&hub, &aws, name, json!({"host": host, "circuitBreaker": true}), &[app]).await?;
        }
        route(&hub, &aws, "shop", json!({"host": HOST}), &[app]).await?;
        traefik.answers(HOST, "/", 200).await?;

        assert_eq!(count(traefik, (&limited, "/"), 20, 429).await?, 15);
        assert_eq!(count(traefik, (HOST, "/"), 20, 200).await?, 20, "its neighbour has no limit");

        assert_eq!(count(traefik, (&quiet, "/fail"), 5, 500).await?, 5);
        assert_eq!(count(traefik, (&quiet, "/"), 20, 200).await?, 20, "five errors open nothing");
        for (host, paths) in [(&dead, ["/fail", "/fail"]), (&flaky, ["/", "/fail"])] {
            eventually(&format!("the breaker of {host} opens"), async || {
                for path in paths.into_iter().cycle().take(41) {
                    if traefik.get(host, path).await?.status == 503 {
                        return Ok(());
                    }
                }
                anyhow::bail!("every request reached the app")
            })
            .await?;
        }
        traefik.answers(&dead, "/", 200).await?;

        node.caddy().await?;
        for (name, key) in [("limited", "`rateLimit`"), ("quiet", "`circuitBreaker`")] {
            acme::await_app(&hub, name, |app| {
                app["phase"] == "healthy" && says(&app["message"], key)
            })
            .await?;
        }
        let document = acme::application("limited", &register(&aws, "limited", limit, &[]).await?);
        let deployed = hub.api.post("/tenants/acme/apps", &document).await?;
        let mut warnings = items(&deployed["warnings"]);
        assert!(
            warnings.any(|it| says(&it["detail"], "on aws, Caddy has no rate limit")),
            "{deployed}"
        );
        assert!(!says(&acme::await_healthy(&hub, "shop").await?["message"], "Caddy"));
        Ok(())
    });
}

#[test]
fn a_page_is_not_published_without_its_password_nor_healthy_without_a_certificate() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        acme::create(&hub).await?;
        let secure = register(&aws, "shop", json!({"host": HOST, "tls": true}), &[]).await?;
        acme::deploy(&hub, "shop", secure).await?;
        let is_settled = |app: &Value| app["phase"] == "healthy" || app["phase"] == "degraded";
        let shop = acme::await_app(&hub, "shop", is_settled).await?;
        let staff = register(&aws, "staff", json!({"basicAuth": {"secret": "staff"}}), &[]).await?;
        let staff =
            acme::submit(&hub, "acme", acme::application("staff", &staff).to_string()).await?;

        assert_eq!((&shop["phase"], staff.status), (&json!("degraded"), 400), "{shop} {staff:?}");
        assert!(says(&shop["message"], "no certificate") && staff.body.contains("basicAuth"));

        let wildcard = rcgen::generate_simple_self_signed(["*.acme.example".to_owned()])?;
        let pair = json!({"certFile": wildcard.cert.pem(), "keyFile": wildcard.signing_key.serialize_pem()});
        let operators = aws.node().route_file.with_file_name("wildcard.yml");
        fs::write(operators, json!({"tls": {"certificates": [pair]}}).to_string())?;
        acme::await_healthy(&hub, "shop").await.map(drop)
    });
}

fn says(text: &Value, words: &str) -> bool {
    text.as_str().is_some_and(|text| text.contains(words))
}
