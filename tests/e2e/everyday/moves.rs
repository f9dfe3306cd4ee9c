//! An app that moves between two real clusters keeps its old copy until the new one is healthy.

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::{self as lab, Cluster, ClusterSpec, Hub, Reply, eventually, under_load};
use reqwest::Method;
use serde_json::{Value, json};

use crate::acme::{self, App, items};

const ON_AWS: App = App::new("shop", &["aws"]);
const ON_GCP: App = App::new("shop", &["gcp"]);

/// Placed by the label `tier=web`.
const BLOG: App = App::new("blog", &[]);

/// A second component, to append to an app's file.
const WORKER_ON_AWS: &str = "    - {name: worker, type: worker, targetClusters: [aws], properties: \
                             {image: 'lab/web:1', cpu: 50m, memory: 32Mi}}\n";

#[test]
fn a_deploy_that_moves_an_app_keeps_the_old_copy_until_the_new_one_is_healthy() {
    lab::run(async |lab| {
        let (hub, [aws, gcp]) = lab.fleet(["aws", "gcp"].map(ClusterSpec::new)).await?;
        acme::create(&hub).await?;
        submit(&hub, ON_AWS.yaml() + WORKER_ON_AWS).await?;
        ON_AWS.await_phase(&hub, "healthy").await?;
        ON_AWS.await_served(aws.node()).await?;

        let before = ON_AWS.footprint(&aws).await?;
        let moves = moves_that_cannot_start(&hub, &gcp);
        under_load(&aws.nodes, &ON_AWS.host(), "moves to a cluster that fails", moves).await?;
        assert_eq!(ON_AWS.footprint(&aws).await?, before, "the old copy was never restarted");

        submit(&hub, ON_GCP.yaml() + WORKER_ON_AWS).await?;
        await_handover(ON_GCP, &aws, &gcp).await?;
        let worker = format!("/job/shop--worker?namespace={}", acme::NAMESPACE);
        assert_eq!(aws.nomad().get(&worker).await?["Version"], 0, "its sibling stayed as it was");
        Ok(())
    });
}

/// Moves one component, then the whole app, and then rolls back to the first revision.
async fn moves_that_cannot_start(hub: &Hub, gcp: &Cluster) -> Result<()> {
    // No node has this much memory.
    let too_large = ON_GCP.yaml().replace("memory: 32Mi", "memory: 900Gi");
    for (siblings, kept) in [(WORKER_ON_AWS, "web"), ("", "the app")] {
        submit(hub, too_large.clone() + siblings).await?;
        eventually("gcp has the job", async || gcp.nomad().get(&ON_GCP.job_path("")).await).await?;
        let app = hub.api.get(&ON_AWS.path()).await?;
        let message = status_on(&app, "aws")?["message"].as_str().unwrap_or_default();
        let expected = format!("keeping the old copy of {kept} (it is ");
        ensure!(message.starts_with(&expected) && message.contains("on the cluster gcp"), "{app}");
    }
    let status = cli(hub, "status acme/default/shop").await?;
    ensure!(status.contains("keeping the old copy of the app"), "{status}");

    hub.api.post(&format!("{}/rollback", ON_AWS.path()), &json!({"revision": 1})).await?;
    ON_GCP.await_removed(gcp).await
}

#[test]
fn a_label_never_takes_an_app_off_its_last_cluster_unless_forced() {
    lab::run(async |lab| {
        let (hub, [aws, gcp]) = lab.fleet(["aws", "gcp"].map(ClusterSpec::new)).await?;
        acme::create(&hub).await?;
        cli(&hub, "cluster label aws tier=web").await?;
        let policy = "{type: topology, properties: {clusterLabelSelector: {tier: web}}}";
        let file = BLOG.yaml().replace("      targetClusters: []\n", "");
        submit(&hub, format!("{file}  policies: [{policy}]\n")).await?;
        BLOG.await_served(aws.node()).await?;

        let before = BLOG.footprint(&aws).await?;
        let changes = changes_that_leave_the_app_running(&hub, &gcp);
        under_load(&aws.nodes, &BLOG.host(), "relabelling", changes).await?;
        assert_eq!(BLOG.footprint(&aws).await?, before);

        gcp.node().agent.start()?;
        await_handover(BLOG, &aws, &gcp).await?;

        let said = cli(&hub, "cluster label gcp tier=production --force").await?;
        ensure!(said.contains("acme/default/blog") && said.contains("runs nowhere"), "{said}");
        BLOG.await_removed(&gcp).await
    });
}

/// Leaves the agent of `gcp` stopped, with the app on its way there.
async fn changes_that_leave_the_app_running(hub: &Hub, gcp: &Cluster) -> Result<()> {
    for (path, body) in [
        ("/clusters/aws", json!({"labels": {"tier": "production"}})),
        ("/tenants/acme", json!({"placement": {"clusters": ["gcp"]}})),
    ] {
        let reply = Reply::to(hub.api.request(Method::PATCH, path).json(&body)).await?;
        ensure!(reply.status == 409, "{reply:?}");
        let detail = reply.json()?["errors"][0]["detail"].to_string();
        ensure!(detail.contains("acme/default/blog would lose its last cluster"), "{detail}");
    }

    gcp.node().agent.stop().await?;
    cli(hub, "cluster label gcp tier=web").await?;
    let said = cli(hub, "cluster label aws tier=production").await?;
    ensure!(said.contains("acme/default/blog") && said.contains("it leaves aws"), "{said}");
    eventually("the cluster says what the app waits for", async || {
        let leaving = &hub.api.get("/clusters/aws").await?["leaving"][0];
        let message = leaving["message"].as_str().unwrap_or_default();
        ensure!(message.starts_with("it is unknown on the cluster gcp"), "{leaving}");
        Ok(())
    })
    .await
}

/// Waits for the app to leave `old`. The moment that it stops answering there, `new` has to.
async fn await_handover(app: App, old: &Cluster, new: &Cluster) -> Result<()> {
    eventually("the old copy stops", async || {
        ensure!(app.is_served(old.node()).await.is_err(), "it still answers");
        Ok(())
    })
    .await?;
    app.is_served(new.node()).await?;
    app.await_removed(old).await
}

fn status_on<'a>(app: &'a Value, cluster: &str) -> Result<&'a Value> {
    let found = items(&app["clusters"]).find(|it| it["name"] == cluster);
    found.with_context(|| format!("the app is not on {cluster}: {app}"))
}

async fn submit(hub: &Hub, file: String) -> Result<()> {
    acme::submit(hub, "acme", file).await?.success().map(drop)
}

async fn cli(hub: &Hub, line: &str) -> Result<String> {
    hub.cli(line.split(' ')).await?.success()
}
