//! An agent whose disk or cluster is in a bad state says so, and deletes nothing.

use std::fs;

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::{self as lab, Cluster, ClusterSpec, Hub, Node, Part, eventually};

use crate::acme::{self, App};
use crate::site::await_status;

const SHOP: App = App::new("shop", &["aws"]);

#[test]
fn a_damaged_newer_or_full_ledger_gives_a_clear_error_and_costs_no_job_or_route() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        acme::create(&hub).await?;
        SHOP.deploy(&hub).await?;
        let footprint = SHOP.footprint(&aws).await?;

        hub.kill().await?;
        a_newer_file_is_refused(aws.node()).await.context("with a newer file")?;
        a_torn_file_is_fetched_again(aws.node()).await.context("with a torn file")?;
        hub.start().await?;
        a_full_disk_delays_deploys(&hub, &aws).await.context("with a full disk")?;
        assert_eq!(SHOP.footprint(&aws).await?, footprint);

        aws.node().daemon(Part::Consul).kill().await?;
        await_status(aws.node(), "writer   unknown: Consul is unreachable").await?;
        await_status(aws.node(), "acme/default/shop\n  runs     revision 1").await
    });
}

async fn a_newer_file_is_refused(node: &Node) -> Result<()> {
    const NEWER: &str = r#"{"format":99,"value":{}}"#;
    let path = node.agent.data_dir.join("ledger/app.acme.default.later.json");
    node.agent.stop().await?;
    fs::write(&path, NEWER)?;

    // An empty token is no token.
    let ended = node.agent.fail_to_join("").await?;
    assert!(
        ended.code == Some(1) && ended.stderr.contains("a newer release wrote it"),
        "{ended:?}"
    );
    assert_eq!(fs::read_to_string(&path)?, NEWER);
    fs::remove_file(path)?;
    SHOP.is_served(node).await
}

async fn a_torn_file_is_fetched_again(node: &Node) -> Result<()> {
    let path = node.agent.data_dir.join("ledger/app.acme.default.shop.json");
    let (whole, routes) = (fs::read(&path)?, fs::metadata(&node.route_file)?.modified()?);
    fs::write(&path, &whole[..whole.len() / 2])?;
    await_status(node, "agent    stopped; showing what it last saved on disk\nledger   incomplete")
        .await?;

    node.agent.start()?;
    await_status(node, "jobs     healthy: web: 1 of 1 ready\n  routes   healthy").await?;
    assert!(node.agent.log()?.contains("shop.json will be fetched again: it is damaged"));
    assert_eq!((fs::read(&path)?, fs::metadata(&node.route_file)?.modified()?), (whole, routes));
    Ok(())
}

async fn a_full_disk_delays_deploys(hub: &Hub, aws: &Cluster) -> Result<()> {
    let (node, blog) = (aws.node(), App::new("blog", &["aws"]));
    node.agent.stop().await?;
    node.agent.fill_disk().await?;
    node.agent.start()?;
    blog.submit(hub).await?;
    await_status(node, "hub      connected at").await?;
    eventually("the hub says what is wrong", async || {
        let member = hub.fleet_member("aws").await?;
        ensure!(member["message"].to_string().contains("No space left on device"), "{member}");
        Ok(())
    })
    .await?;
    assert_eq!(aws.nomad().status(&blog.job_path("")).await?, 404);
    SHOP.await_phase(hub, "healthy").await?;

    // A hold is stored in Consul, so it works although this disk is full.
    node.agent.cli("hold shop --tenant acme --reason full".split(' ')).await?.success()?;
    await_status(node, "jobs     healthy: held by ada").await?;

    node.agent.free_disk().await?;
    blog.await_phase(hub, "healthy").await?;
    SHOP.is_served(node).await
}
