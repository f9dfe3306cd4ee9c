//! An ingress's options, through both proxies.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use axum::extract::Request;
use nomadpaas_lab::{self as lab, Backend, ClusterSpec, Reply, eventually};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::{Proxy, answerer, route, tune};
use crate::acme;

#[test]
fn hosts_paths_cookies_checks_and_protocols_mean_the_same_to_traefik_and_caddy() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let node = aws.node();
        let caddy = node.caddy().await?;
        acme::create(&hub).await?;
        tune(&hub, json!({"securityHeaders": {"hstsSeconds": 31_536_000}})).await?;
        let (a, b, sick) =
            (Backend::start("a").await?, Backend::start("b").await?, Backend::start("sick").await?);
        sick.fail_health_check();
        let host = |name: &str| format!("{name}.acme.example");
        let checked = json!({"host": host("checked"), "healthCheck": {"interval": "200ms"}});
        let routes = [
            (
                "api",
                json!({"host": host("www"), "pathPrefix": "/api", "stripPrefix": true}),
                vec![b.address],
            ),
            ("named", json!({"host": host("mine.pages")}), vec![b.address]),
            ("empty", json!({"host": host("www"), "pathPrefix": "/empty"}), vec![]),
            ("site", json!({"hosts": [host("www"), host("*.pages")]}), vec![a.address]),
            ("even", json!({"host": host("even")}), vec![a.address, b.address]),
            ("sticky", json!({"host": host("sticky"), "sticky": true}), vec![a.address, b.address]),
            ("checked", checked, vec![a.address, sick.address]),
            ("secure", json!({"host": host("secure"), "certResolver": "absent"}), vec![a.address]),
            (
                "rpc",
                json!({"host": host("rpc"), "protocol": "grpc"}),
                vec![version_teller(a.address)?],
            ),
        ];
        for (name, ingress, backends) in routes {
            route(&hub, &aws, name, ingress, &backends).await?;
        }

        for proxy in [node.web(), caddy.web].map(|web| Proxy { node, web }) {
            assert_eq!(proxy.answers(&host("rpc"), "/", 200).await?.body, "HTTP/2.0");
            for (name, path, expected) in [
                ("www", "/apiary", "a\nGET /apiary "),
                ("www", "/api/users?x=1", "b\nGET /users?x=1 "),
                ("www", "/api", "b\nGET / "),
                ("any.pages", "/", "a\n"),
                ("mine.pages", "/", "b\n"),
            ] {
                let body = proxy.get(&host(name), path).await?.body;
                assert!(body.starts_with(expected), "{name}{path} from {}: {body}", proxy.web);
            }
            assert_eq!(proxy.get(&host("too.deep.pages"), "/").await?.status, 404);
            assert_eq!(
                proxy.get(&host("www"), "/empty").await?.status,
                503,
                "it does not fall through"
            );
            let moved = proxy.get(&host("secure"), "/a?b").await?;
            assert!(matches!(moved.status, 301 | 308), "{moved:?}");
            assert_eq!(moved.header("location"), "https://secure.acme.example/a?b");

            assert_eq!(answerers(proxy, &host("even"), "").await?.len(), 2);
            let first = proxy.get(&host("sticky"), "/").await?;
            let crumb = first.header("set-cookie").split(';').next().unwrap_or_default();
            assert_eq!(
                answerers(proxy, &host("sticky"), crumb).await?,
                [answerer(&first).to_owned()].into()
            );
            eventually("the sick backend is left out", async || {
                let seen = answerers(proxy, &host("checked"), "").await?;
                ensure!(seen == ["a".to_owned()].into(), "{seen:?}");
                Ok(())
            })
            .await?;
        }

        let loaded =
            node.traefik_api().get("/http/routers/acme--default--secure--web--0@file").await?;
        assert_eq!(
            (&loaded["tls"]["certResolver"], &loaded["using"]),
            (&json!("absent"), &json!(["websecure"]))
        );
        let client = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true);
        let client = client.resolve(&host("secure"), node.websecure()).build()?;
        let secure = Reply::to(client.get("https://secure.acme.example/")).await?.success()?;
        assert_eq!(secure.header("strict-transport-security"), "max-age=31536000");
        Ok(())
    });
}

#[test]
fn a_websocket_outlives_a_change_and_caddy_retries_and_gets_its_routes_back() {
    lab::run(async |lab| {
        const HOST: &str = "chat.acme.example";
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let (node, backend) = (aws.node(), Backend::start("a").await?);
        let caddy = node.caddy().await?;
        let proxies = [node.web(), caddy.web].map(|web| Proxy { node, web });
        acme::create(&hub).await?;
        route(&hub, &aws, "chat", json!({"host": HOST}), &[backend.address]).await?;

        let mut sockets = Vec::new();
        for proxy in proxies {
            proxy.answers(HOST, "/", 200).await?;
            sockets.push(upgrade(proxy.web, HOST).await?);
        }
        route(&hub, &aws, "other", json!({"host": "other.acme.example"}), &[backend.address])
            .await?;
        for (proxy, socket) in proxies.into_iter().zip(&mut sockets) {
            proxy.answers("other.acme.example", "/", 200).await?;
            socket.write_all(b"still here\n").await?;
            assert_eq!(socket.lines().next_line().await?.as_deref(), Some("still here"));
        }
        drop(sockets);

        let dead = super::instance(&aws, "chat", SocketAddr::new(backend.address.ip(), 1)).await?;
        aws.consul().put("/catalog/register", &dead.register()).await?;
        eventually("Caddy has the dead backend", async || {
            ensure!(
                caddy
                    .admin
                    .get("/config/")
                    .await?
                    .to_string()
                    .contains(&format!("\"{}\"", dead.address))
            );
            Ok(())
        })
        .await?;
        assert_eq!(answerers(proxies[1], HOST, "").await?.len(), 1);

        hub.kill().await?;
        caddy.daemon.kill().await?;
        caddy.start().await?;
        proxies[1].answers(HOST, "/", 200).await?;
        assert_eq!(proxies[1].get("stranger.example", "/").await?.status, 404);
        Ok(())
    });
}

/// The backends that answer several requests, all of which must succeed.
async fn answerers(proxy: Proxy<'_>, host: &str, cookie: &str) -> Result<BTreeSet<String>> {
    let mut seen = BTreeSet::new();
    for _ in 0..8 {
        let reply = Reply::to(proxy.node.visit(proxy.web, host, "/").header("cookie", cookie))
            .await?
            .success()?;
        seen.insert(answerer(&reply).to_owned());
    }
    Ok(seen)
}

/// Starts a server beside `neighbour` that answers with the version of HTTP that reached it.
fn version_teller(neighbour: SocketAddr) -> Result<SocketAddr> {
    let listener = std::net::TcpListener::bind((neighbour.ip(), 0))?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    let router =
        axum::Router::new().fallback(async |request: Request| format!("{:?}", request.version()));
    tokio::spawn(axum_server::from_tcp(listener)?.serve(router.into_make_service()));
    Ok(address)
}

async fn upgrade(proxy: SocketAddr, host: &str) -> Result<BufReader<TcpStream>> {
    let mut socket = BufReader::new(TcpStream::connect(proxy).await?);
    let request = format!(
        "GET / HTTP/1.1\r\nHost: {host}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
    );
    socket.write_all(request.as_bytes()).await?;
    let mut lines = (&mut socket).lines();
    let status = lines.next_line().await?.context("no answer")?;
    ensure!(status.contains("101"), "{status}");
    while lines.next_line().await?.is_some_and(|line| !line.is_empty()) {}
    Ok(socket)
}
