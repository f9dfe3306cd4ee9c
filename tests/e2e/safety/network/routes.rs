//! The edge routes to no backend that only Consul lists, and keeps its backends when Consul loses
//! them or the disk is full.

use std::fs;

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::{
    self as lab, Backend, Cluster, ClusterSpec, Part, Registration, Reply, eventually,
};
use reqwest::Method;
use serde_json::json;

use super::{PRIVATE_PORT, serve_on_loopback, shell};
use crate::acme::{self, App, items};
use crate::isolation::consul::await_edges;

const SHOP: App = App::new("shop", &["aws"]);
const SERVICE: &str = "acme--default--shop--web";

#[test]
fn with_the_firewall_off_the_edge_serves_no_port_that_a_tenants_token_registers() {
    lab::run(async |lab| {
        let spec = ClusterSpec::new("aws").agent_config("firewall.enabled = false");
        let (hub, [aws]) = lab.fleet([spec]).await?;
        let (node, marker) = (aws.node(), Backend::start("marker").await?);
        serve_on_loopback(node).await?;
        acme::create(&hub).await?;
        SHOP.deploy(&hub).await?;

        let token = json!({"Policies": [{"Name": acme::NAMESPACE}]});
        let token = aws.consul().put("/acl/token", &token).await?["SecretID"].take();
        let planted = json!({
            "ID": "planted", "Name": SERVICE, "Address": "127.0.0.1", "Port": PRIVATE_PORT,
            "Check": {"TTL": "1h", "Status": "passing"},
        });
        let request = aws.consul().request(Method::PUT, "/agent/service/register");
        let request = request.query(&[("token", token.as_str())]).json(&planted);
        Reply::to(request).await?.success()?;
        eventually("the catalog has it", async || {
            let passing = aws.consul().get(&format!("/health/checks/{SERVICE}")).await?;
            ensure!(items(&passing).any(|it| it["ServiceID"] == "planted"), "{passing}");
            Ok(())
        })
        .await?;

        let serves_only_the_app = async || {
            await_edges(&aws, &marker).await?;
            let routes = fs::read_to_string(&node.route_file)?;
            ensure!(!routes.contains(&format!("127.0.0.1:{PRIVATE_PORT}")), "it is routed");
            SHOP.is_served(node).await
        };
        serves_only_the_app().await?;

        // Without its file, only the agent's own list of ports can bring the route back.
        node.agent.stop().await?;
        node.cut_off(Part::Nomad).await?;
        fs::remove_file(&node.route_file)?;
        let is_gone = async || SHOP.is_served(node).await.err().context("it is served");
        eventually("the route is gone", is_gone).await?;
        node.agent.start()?;
        hub.await_problem("aws", "not being kept up to date").await?;
        serves_only_the_app().await
    });
}

#[test]
fn an_app_that_consul_has_lost_is_still_served() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let (node, consul) = (aws.node(), aws.consul());
        acme::create(&hub).await?;
        SHOP.deploy(&hub).await?;
        // No writer mends anything, and Nomad cannot register the service again.
        node.agent.configure("writer = false")?;
        node.agent.restart().await?;
        let tokens = consul.get("/acl/tokens").await?;
        for token in items(&tokens).filter(|it| it["AuthMethod"].is_string()) {
            consul.delete(&format!("/acl/token/{}", token["AccessorID"].as_str().unwrap())).await?;
        }
        let instances = consul.get(&format!("/catalog/service/{SERVICE}")).await?;
        let id = instances[0]["ServiceID"].as_str().context("it has no instance")?;
        consul.put(&format!("/agent/service/deregister/{id}"), &json!({})).await?;
        // The node's Consul agent cannot sync that to the catalog, since it would use the
        // allocation's token.
        consul.put("/catalog/deregister", &json!({"Node": node.name(), "ServiceID": id})).await?;
        let is_lost = async || {
            let instances = consul.get(&format!("/catalog/service/{SERVICE}")).await?;
            ensure!(instances == json!([]), "{instances}");
            Ok(())
        };
        eventually("Consul has lost it", is_lost).await?;

        // A restore also brings back instances that have long ended.
        let ghost = Backend::start("ghost").await?;
        await_edges(&aws, &ghost).await?;
        SHOP.is_served(node).await?;
        is_lost().await?;
        consul
            .put("/catalog/register", &Registration::new(SERVICE, ghost.address).register())
            .await?;
        await_edges(&aws, &ghost).await?;
        SHOP.is_served(node).await
    });
}

#[test]
fn routes_follow_replicas_while_the_disk_is_full() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let node = aws.node();
        acme::create(&hub).await?;

        node.agent.stop().await?;
        node.daemon(Part::Traefik).stop().await?;
        let folder = node.route_file.parent().context("it is in no folder")?.display();
        let shrink = format!(
            "cp -a {folder} {folder}.copy && mount -t tmpfs -o size=2m small {folder} &&
             cp -a {folder}.copy/. {folder}"
        );
        shell(node, &shrink).await?;
        node.daemon(Part::Traefik).start()?;
        node.agent.start()?;
        SHOP.deploy(&hub).await?;
        node.agent.stop().await?;
        node.agent.fill_disk().await?;
        node.agent.start()?;

        // Like a growing log, this fills any disk space that becomes free.
        let fill = format!("! cat /dev/zero >>{folder}/filler 2>/dev/null");
        shell(node, &fill).await?;
        let greedy = format!("while sleep 0.05; do {fill}; done");
        let _greedy = node.command("sh")?.args(["-c", &greedy]).kill_on_drop(true).spawn()?;
        for _ in 0..2 {
            replace_the_replica(&aws).await?;
            SHOP.await_served(node).await?;
        }
        Ok(())
    });
}

/// Returns once the old one has ended.
async fn replace_the_replica(aws: &Cluster) -> Result<()> {
    let id = SHOP.footprint(aws).await?["allocations"][0].take();
    let path = format!("/allocation/{}", id.as_str().context("it has no allocation")?);
    aws.nomad().post(&format!("{path}/stop?no_shutdown_delay=true"), &json!({})).await?;
    eventually("the replica has ended", async || {
        let status = aws.nomad().get(&path).await?["ClientStatus"].take();
        ensure!(status == "complete", "it is {status}");
        Ok(())
    })
    .await
}
