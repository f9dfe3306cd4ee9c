//! Following Consul's catalog.

use anyhow::ensure;
use nomadpaas_lab::{
    self as lab, Backend, ClusterSpec, Registration, Reply, catalog_reads, eventually,
};
use reqwest::Method;
use serde_json::json;

use super::{Proxy, answerer, route};
use crate::acme;

const HOST: &str = "shop.acme.example";

#[test]
fn a_change_is_routed_after_a_few_reads_and_none_is_missed() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let (node, consul) = (aws.node(), aws.consul());
        let (a, b) = (Backend::start("a").await?, Backend::start("b").await?);
        for n in 0..100 {
            let other = Registration {
                node: format!("n{}", n % 25),
                ..Registration::new(&format!("x--y--{n}"), a.address)
            };
            consul.put("/catalog/register", &other.register()).await?;
        }
        for (name, port) in [("x--y--wide", 70_000), ("x--y--negative", -1), ("..", 80)] {
            let mut odd = Registration::new(name, a.address).register();
            odd["Service"]["Port"] = json!(port);
            consul.put("/catalog/register", &odd).await?;
        }
        // Keep one check failing. With none, Consul wakes a query for failing checks whenever any
        // check changes.
        let broken = Registration { status: "critical", ..Registration::new("broken", a.address) };
        consul.put("/catalog/register", &broken.register()).await?;
        acme::create(&hub).await?;
        route(&hub, &aws, "shop", json!({"host": HOST}), &[]).await?;
        let traefik = Proxy { node, web: node.web() };
        let instance = super::instance(&aws, "shop", a.address).await?;
        let second = super::instance(&aws, "shop", b.address).await?;
        let failing = Registration { status: "critical", ..instance.clone() };
        // After a restart the agent has no full read of the catalog pending, which would add to the
        // count.
        node.agent.restart().await?;
        acme::await_healthy(&hub, "shop").await?;

        for (change, path, body, status) in [
            ("comes", "/catalog/register", instance.register(), 200),
            ("fails", "/catalog/register", failing.register(), 503),
            ("recovers", "/catalog/register", instance.register(), 200),
            ("goes", "/catalog/deregister", instance.deregister(), 503),
        ] {
            let reads = catalog_reads(consul, async {
                consul.put(path, &body).await?;
                traefik.answers(HOST, "/", status).await.map(drop)
            })
            .await?;
            assert!((1..=10).contains(&reads.len()), "when an instance {change}: {reads:#?}");
        }

        let served_by = async |name: &str| {
            eventually(&format!("{name} answers"), async || {
                let reply = traefik.get(HOST, "/").await?;
                ensure!(answerer(&reply) == name, "{reply:?}");
                Ok(())
            })
            .await
        };
        consul.put("/catalog/register", &instance.register()).await?;
        served_by("a").await?;
        let reads = catalog_reads(consul, async {
            consul.put("/catalog/register", &second.register()).await?;
            served_by("b").await
        });
        assert!(reads.await?.len() <= 10, "when a second instance comes");
        consul.put("/catalog/deregister", &second.deregister()).await?;
        let snapshot = consul.request(Method::GET, "/snapshot").send().await?.bytes().await?;

        // None of Consul's blocking queries says which service has a new port.
        let mut moved = instance.register();
        moved["Service"]["Port"] = json!(b.address.port());
        consul.put("/catalog/register", &moved).await?;
        served_by("b").await?;

        // A snapshot restore makes Consul's indexes go backwards.
        Reply::to(consul.request(Method::PUT, "/snapshot").body(snapshot)).await?.success()?;
        served_by("a").await?;
        consul.put("/catalog/register", &failing.register()).await?;
        traefik.answers(HOST, "/", 503).await.map(drop)
    });
}
