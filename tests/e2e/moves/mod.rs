//! A partition, a failover and a drain on two real clusters, with a webhook to hear of them.

mod inbox;

use std::time::Duration;

use anyhow::{Context, Result};
use inbox::Inbox;
use nomadpaas_lab::{self as lab, Cluster, ClusterSpec, Hub, under_load};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::acme::{self, App, items};

/// Placed by the strategy.
const SHOP: App = App::new("shop", &[]);

/// Placed by the strategy, with a failover policy.
const BLOG: App = App::new("blog", &[]);

/// On every cluster.
const DOCS: App = App::new("docs", &[]);

/// A deletion budget of one app. The failover's removal uses it up, so the drain's two removals
/// must be exempt.
const ONE_REMOVAL: &str = "deletionBudget = {apps = 1, percent = 0}\n";

#[test]
fn a_partition_moves_only_what_asks_for_it_and_a_drain_leaves_no_gap() {
    lab::run(async |lab| {
        let specs = [ClusterSpec::new("aws").agent_config(ONE_REMOVAL), ClusterSpec::new("gcp")];
        let (hub, [aws, gcp]) = lab.fleet(specs).await?;
        let mut inbox = Inbox::attach(&hub).await?;
        acme::create(&hub).await?;
        let everywhere = json!({"type": "topology", "properties": {"clusterLabelSelector": {}}});
        submit(&hub, SHOP, json!([])).await?;
        submit(&hub, BLOG, json!([{"type": "failover", "properties": {"after": "15s"}}])).await?;
        submit(&hub, DOCS, json!([everywhere])).await?;
        for app in [SHOP, BLOG, DOCS] {
            app.await_phase(&hub, "healthy").await?;
            app.await_served(aws.node()).await?;
        }

        let before = SHOP.footprint(&aws).await?;
        let partition = only_the_app_that_asks_for_it_fails_over(&hub, &aws, &gcp, &mut inbox);
        under_load(&aws.nodes, &SHOP.host(), "a partition with failover off", partition).await?;
        assert_eq!(SHOP.footprint(&aws).await?, before);

        let before = DOCS.footprint(&gcp).await?;
        tokio::select! {
            drained = a_drain_outlives_its_hub(&hub, &aws, &gcp, &mut inbox) => drained?,
            gap = find_a_gap(&aws, &gcp) => return Err(gap),
        }
        assert_eq!(DOCS.footprint(&gcp).await?, before, "a drain restarts nothing elsewhere");

        hub.cli(["cluster", "uncordon", "aws"]).await?.success()?;
        DOCS.await_served(aws.node()).await?;
        let shop = SHOP.await_phase(&hub, "healthy").await?;
        assert_eq!((homes(&shop), &shop["revision"]), (vec!["gcp"], &json!(1)));
        Ok(())
    });
}

async fn submit(hub: &Hub, app: App, policies: Value) -> Result<()> {
    let file = app.yaml().replace("      targetClusters: []\n", "");
    acme::submit(hub, "acme", format!("{file}  policies: {policies}\n")).await?.success().map(drop)
}

fn homes(app: &Value) -> Vec<&str> {
    items(&app["clusters"]).filter_map(|cluster| cluster["name"].as_str()).collect()
}

async fn only_the_app_that_asks_for_it_fails_over(
    hub: &Hub,
    aws: &Cluster,
    gcp: &Cluster,
    inbox: &mut Inbox,
) -> Result<()> {
    aws.cut_off().await?;
    assert_eq!(inbox.await_event("cluster.offline").await?["cluster"], "aws");
    assert_eq!(inbox.await_event("move.failover").await?["app"], "blog");
    BLOG.await_served(gcp.node()).await?;
    assert_eq!(homes(&BLOG.await_phase(hub, "healthy").await?), ["aws", "gcp"]);
    BLOG.is_served(aws.node()).await?;

    aws.reconnect().await?;
    BLOG.await_removed(aws).await?;
    BLOG.is_served(gcp.node()).await?;
    assert_eq!(homes(&SHOP.await_phase(hub, "healthy").await?), ["aws"]);
    assert_eq!(gcp.nomad().status(&SHOP.job_path("")).await?, 404);
    Ok(())
}

async fn a_drain_outlives_its_hub(
    hub: &Hub,
    aws: &Cluster,
    gcp: &Cluster,
    inbox: &mut Inbox,
) -> Result<()> {
    inbox.refuse(true);
    let cordon = &hub.api.post("/clusters/aws/drain", &json!({})).await?["cordon"];
    assert_eq!(cordon["stage"], "draining");
    acme::await_app(hub, SHOP.name, |app| homes(app) == ["aws", "gcp"]).await?;
    hub.kill().await?;
    inbox.refuse(false);
    hub.start().await?;
    assert_eq!(inbox.await_event("move.drain").await?["app"], "shop");

    hub.cli(["cluster", "drain", "aws", "--yes", "--wait"]).await?.success()?;
    assert_eq!(hub.api.get("/clusters/aws").await?["cordon"]["stage"], "drained");
    for app in [SHOP, DOCS] {
        app.await_removed(aws).await?;
        app.is_served(gcp.node()).await?;
    }
    Ok(())
}

/// Asks the old cluster first, so that a request which it has just refused must find the new one.
async fn find_a_gap(old: &Cluster, new: &Cluster) -> anyhow::Error {
    loop {
        for app in [SHOP, DOCS] {
            if let Err(first) = app.is_served(old.node()).await {
                let gap = || format!("no cluster served {}: {first:#}", app.name);
                if let Err(gap) = app.is_served(new.node()).await.with_context(gap) {
                    return gap;
                }
            }
        }
        sleep(Duration::from_millis(25)).await;
    }
}
