//! Local decisions, which a cluster makes without the hub: holds, reverts, overrides and the
//! deletion budget.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::{self as lab, Cluster, ClusterSpec, Hub, Node, eventually, throughout};
use serde_json::{Value, json};

use crate::acme::{self, App, NAMESPACE, items};
use crate::events::{self, await_event};
use crate::writer::{await_lock, roles};

const SHOP: App = App::new("shop", &["aws"]);

/// A trait, to follow an app's others.
const SECRET: &str = "        - {type: storage, properties: {secret: \
                      [{name: session, mountPath: /session, stringData: {key: hunter2}}]}}\n";

/// Longer than the 2 s between reconciles of an app that has not settled.
const WATCH: Duration = Duration::from_secs(3);

#[test]
fn a_failed_revision_is_reverted_once_and_a_hold_stops_deploys_and_repairs() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws").nodes(2)]).await?;
        acme::create(&hub).await?;
        deploy_with_secret(&hub, SHOP).await?;
        jobs_and_routes_go_back_together(&hub, &aws).await.context("reverting")?;
        an_app_on_hold_is_left_alone(&hub, &aws).await.context("holding the app")?;
        a_cluster_on_hold_is_left_alone(&hub, &aws).await.context("holding the cluster")
    });
}

async fn jobs_and_routes_go_back_together(hub: &Hub, aws: &Cluster) -> Result<()> {
    let (writer, other) = roles(hub, aws).await?;
    let broken =
        SHOP.updated().yaml().replace("/healthz", "/absent").replace("shop.acme", "new.acme");
    acme::submit(hub, "acme", broken).await?.success()?;
    // Wait until both nodes have the revision. If only the other node had it, the writer would need
    // the hub to get it.
    await_route(writer, "new.acme.example").await?;
    await_route(other, "new.acme.example").await?;
    hub.kill().await?;
    fail_deployment(aws).await?;
    eventually("the failed revision's route is gone", async || {
        let reply = other.get("new.acme.example", "/").await?;
        ensure!(reply.status == 404, "{reply:?}");
        Ok(())
    })
    .await?;
    await_everywhere(aws, SHOP).await?;
    await_status(writer, "rolledBack: back on revision 1 (web: 1 of 1 ready").await?;

    let reverted = SHOP.footprint(aws).await?;
    writer.agent.stop().await?;
    await_status(other, "rolledBack").await?;
    writer.agent.start()?;
    hub.start().await?;
    await_message(hub, "shop", "rolledBack", "after a failure: web: Deployment marked as failed")
        .await?;
    stays(aws, SHOP, &reverted).await?;
    await_event(hub, "type=app.revert&app=shop", "went back to revision 1").await?;
    assert_eq!(events::list(hub, "type=app.drift").await?.len(), 0, "a revert is not drift");

    hub.cli("retry shop --tenant acme --cluster aws".split(' ')).await?.success()?;
    await_route(writer, "new.acme.example").await?;
    fail_deployment(aws).await?;
    SHOP.await_phase(hub, "rolledBack").await?;
    assert_eq!(secrets(aws).await?, 1, "the revision that it went back to reads one");
    SHOP.updated().deploy(hub).await?;
    await_everywhere(aws, SHOP.updated()).await
}

/// Does what Nomad does when a deployment's five minutes are up.
async fn fail_deployment(cluster: &Cluster) -> Result<()> {
    eventually("a deployment is failed", async || {
        let deployment = cluster.nomad().get(&SHOP.job_path("/deployment")).await?;
        let job = cluster.nomad().get(&SHOP.job_path("")).await?;
        ensure!(job.to_string().contains("/absent") && job["Version"] == deployment["JobVersion"]);
        let id = deployment["ID"].as_str().context("there is none")?;
        let path = format!("/deployment/fail/{id}?namespace={NAMESPACE}");
        cluster.nomad().post(&path, &json!({"DeploymentID": id})).await.map(drop)
    })
    .await
}

async fn an_app_on_hold_is_left_alone(hub: &Hub, aws: &Cluster) -> Result<()> {
    let (_, other) = roles(hub, aws).await?;
    refused(other, "hold shpo --tenant acme --reason typo", "runs no app acme/default/shpo")
        .await?;
    order(other, "hold shop --tenant acme --reason debugging").await?;
    let mut job = aws.nomad().get(&SHOP.job_path("")).await?;
    job["Priority"] = json!(70);
    aws.nomad().post("/jobs", &json!({"Job": job})).await?;
    await_message(hub, "shop", "degraded", &format!("held by ada on {}", other.name())).await?;

    let edited = SHOP.footprint(aws).await?;
    let moved = SHOP.updated().yaml().replace("shop.acme", "moved.acme");
    acme::submit(hub, "acme", moved).await?.success()?;
    await_message(hub, "shop", "pending", "(debugging)").await?;
    stays(aws, SHOP.updated(), &edited).await?;
    refused(other, "rollback shop --tenant acme", "release it first").await?;

    order(other, "release shop --tenant acme").await?;
    SHOP.await_phase(hub, "healthy").await?;
    assert_eq!(aws.nomad().get(&SHOP.job_path("")).await?["Priority"], 50);
    await_route(other, "moved.acme.example").await
}

async fn a_cluster_on_hold_is_left_alone(hub: &Hub, aws: &Cluster) -> Result<()> {
    let (writer, other) = roles(hub, aws).await?;
    order(writer, "hold --cluster --reason upgrade").await?;
    let member = hub.await_state("aws", "degraded").await?;
    assert!(member["message"].to_string().contains("the cluster is held by ada"), "{member}");

    // As after a restore from a snapshot.
    aws.consul().delete("/kv/nomadpaas/aws/site/?recurse").await?;
    eventually("the hold is put back", async || {
        aws.consul().get("/kv/nomadpaas/aws/site/cluster").await
    })
    .await?;
    hub.api.delete(&(SHOP.path() + "?force=true")).await?;
    await_message(hub, "shop", "deleting", "(upgrade)").await?;
    other.serves("moved.acme.example", &SHOP.updated().body()).await?;

    order(other, "release --cluster").await?;
    acme::await_gone(hub, &SHOP.path()).await?;
    assert_eq!(aws.consul().status("/kv/nomadpaas/aws/revisions/?keys").await?, 404);
    hub.await_state("aws", "online").await.map(drop)
}

#[test]
fn an_operator_deploys_and_rolls_back_without_the_hub_and_an_admin_settles_it() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws").nodes(2)]).await?;
        let (fix, blog) = (SHOP.updated(), App::new("blog", &["aws"]));
        acme::create(&hub).await?;
        deploy_with_secret(&hub, SHOP).await?;
        let (writer, other) = roles(&hub, &aws).await?;
        hub.kill().await?;

        await_status(other, "hub      not connected").await?;
        bad_files_are_refused(other, blog).await?;
        for yaml in [fix.yaml() + SECRET, blog.yaml()] {
            let file = other.agent.write("fix.yaml", &yaml)?;
            order(other, &format!("apply -f {file} --tenant acme --reason outage")).await?;
        }
        await_status(
            writer,
            "reverts that; web: 1 of 1 ready\n  routes   healthy: routed\n\nacme/default/shop",
        )
        .await?;
        await_everywhere(&aws, blog).await?;
        await_settled(&aws, fix).await?;
        let (stored, footprint) =
            (aws.consul().get("/kv/nomadpaas/aws/site/?keys").await?, fix.footprint(&aws).await?);
        assert_eq!(items(&stored).count(), 2);
        for file in fs::read_dir(other.agent.data_dir.join("ledger/site"))? {
            assert!(!fs::read_to_string(file?.path())?.contains("hunter2"));
        }

        writer.agent.stop().await?;
        await_lock(&aws, other).await?;
        assert!(order(writer, "status").await?.contains("an override by ada"));
        writer.agent.start()?;
        hub.start().await?;
        await_message(&hub, "shop", "degraded", "overridden by ada").await?;
        await_event(&hub, "type=app.override&app=shop", "(outage)").await?;
        let listed = hub.cli("override list --cluster aws".split(' ')).await?.success()?;
        assert!(listed.contains("acme/default/blog") && listed.contains("(outage)"), "{listed}");

        settle(&hub, "accept shop").await?;
        assert_eq!(fix.await_phase(&hub, "healthy").await?["revision"], 2);
        stays(&aws, fix, &footprint).await?;
        settle(&hub, "revert blog").await?;
        blog.await_removed(&aws).await?;

        order(writer, "rollback shop --tenant acme").await?;
        await_settled(&aws, SHOP).await?;
        settle(&hub, "accept shop").await?;
        assert_eq!(SHOP.await_phase(&hub, "healthy").await?["revision"], 3);
        assert_eq!(hub.api.get("/clusters/aws/overrides").await?["items"], json!([]));

        order(other, "rollback shop --tenant acme").await?;
        await_status(writer, "an override by ada").await?;
        settle(&hub, "revert shop").await?;
        SHOP.await_phase(&hub, "healthy").await?;
        await_settled(&aws, SHOP).await
    });
}

async fn bad_files_are_refused(node: &Node, app: App) -> Result<()> {
    for (tenant, yaml, cause) in [
        ("acme", app.yaml().replace("blog.acme", "blog.bank"), "outside the tenant's domain"),
        ("acme", app.yaml().replace("blog.acme", "shop.acme"), "already serves"),
        (
            "acme",
            app.yaml().replace("32Mi", "lots"),
            "line 14: spec.components[0].properties.memory",
        ),
        ("acme", app.yaml() + &SECRET.replace("hunter2", "other"), "changes the secret session"),
        ("acme", String::new(), "the file is empty"),
        ("acme", "#".repeat(300_000), "256 KiB"),
        ("nobody", app.yaml(), "no tenant nobody"),
    ] {
        let file = node.agent.write("bad.yaml", &yaml)?;
        refused(node, &format!("apply -f {file} --tenant {tenant}"), cause).await?;
    }
    refused(node, "rollback shop --tenant acme", "no earlier revision").await
}

async fn settle(hub: &Hub, verdict: &str) -> Result<()> {
    let line = format!("override {verdict} --tenant acme --cluster aws");
    hub.cli(line.split(' ')).await?.success().map(drop)
}

#[test]
fn removals_past_the_budget_keep_their_jobs_and_routes_until_confirmed() {
    lab::run(async |lab| {
        let spec = ClusterSpec::new("aws").nodes(2).agent_config("deletionBudget.apps = 0");
        let (hub, [aws]) = lab.fleet([spec]).await?;
        let [first, held, forced] = ["first", "held", "forced"].map(|it| App::new(it, &["aws"]));
        acme::create(&hub).await?;
        tokio::try_join!(first.deploy(&hub), deploy_with_secret(&hub, held), forced.deploy(&hub))?;
        let (writer, other) = roles(&hub, &aws).await?;
        let footprint = held.footprint(&aws).await?;

        hub.api.delete(&first.path()).await?;
        acme::await_gone(&hub, &first.path()).await?;
        // The next writer counts that removal against the budget too. A node that lost its cache
        // still routes an app whose removal is waiting.
        writer.agent.stop().await?;
        await_lock(&aws, other).await?;
        hub.api.delete(&held.path()).await?;
        await_message(&hub, "held", "deleting", "nomadpaas cluster confirm-removals aws").await?;
        fs::remove_dir_all(writer.agent.data_dir.join("ledger"))?;
        writer.agent.start()?;
        await_status(writer, "waiting  its removal\n  routes   healthy").await?;
        await_everywhere(&aws, held).await?;

        hub.api.delete(&(forced.path() + "?force=true")).await?;
        forced.await_removed(&aws).await?;
        stays(&aws, held, &footprint).await?;
        assert_eq!(secrets(&aws).await?, 1);

        hub.cli(["cluster", "confirm-removals", "aws"]).await?.success()?;
        held.await_removed(&aws).await?;
        eventually("its secret is gone too", async || {
            ensure!(secrets(&aws).await? == 0, "it is there");
            Ok(())
        })
        .await?;
        hub.await_state("aws", "online").await.map(drop)
    });
}

async fn deploy_with_secret(hub: &Hub, app: App) -> Result<Value> {
    acme::submit(hub, "acme", app.yaml() + SECRET).await?.success()?;
    app.await_phase(hub, "healthy").await
}

async fn secrets(cluster: &Cluster) -> Result<usize> {
    let path = format!("/vars?namespace={NAMESPACE}&prefix=secrets");
    Ok(items(&cluster.nomad().get(&path).await?).count())
}

async fn order(node: &Node, line: &str) -> Result<String> {
    node.agent.cli(line.split(' ')).await?.success()
}

async fn refused(node: &Node, line: &str, cause: &str) -> Result<()> {
    let ran = node.agent.cli(line.split(' ')).await?;
    ensure!(ran.code == Some(1) && ran.stderr.contains(cause), "expected {cause:?}: {ran:?}");
    Ok(())
}

/// Waits until `nomadpaas-agent status` says `text`.
pub async fn await_status(node: &Node, text: &str) -> Result<()> {
    eventually(&format!("{}'s status says {text:?}", node.name()), async || {
        let status = order(node, "status").await?;
        ensure!(status.contains(text), "{status}");
        Ok(())
    })
    .await
}

async fn await_message(hub: &Hub, app: &str, phase: &str, text: &str) -> Result<()> {
    let says = |app: &Value| app["phase"] == phase && app["message"].to_string().contains(text);
    acme::await_app(hub, app, says)
        .await
        .with_context(|| format!("expected {phase}: {text}"))
        .map(drop)
}

async fn await_route(node: &Node, host: &str) -> Result<()> {
    eventually(&format!("{} routes {host}", node.name()), async || {
        ensure!(fs::read_to_string(&node.route_file)?.contains(host), "it does not");
        Ok(())
    })
    .await
}

async fn await_everywhere(cluster: &Cluster, app: App) -> Result<()> {
    for node in &cluster.nodes {
        app.await_served(node).await?;
    }
    Ok(())
}

/// Waits until the app's deployment is over and no other version answers.
async fn await_settled(cluster: &Cluster, app: App) -> Result<()> {
    eventually(&format!("only {} is served", app.body()), async || {
        let job = cluster.nomad().get(&app.job_path("")).await?;
        ensure!(job["Stable"] == true && job.to_string().contains(&app.body()), "{job}");
        let allocations = cluster.nomad().get(&app.job_path("/allocations")).await?;
        let running = items(&allocations).filter(|it| it["ClientStatus"] == "running").count();
        ensure!(running == 1, "{running} are running");
        Ok(())
    })
    .await?;
    await_everywhere(cluster, app).await
}

/// Watches that the app's job is not touched, and that every node keeps its route.
async fn stays(cluster: &Cluster, app: App, footprint: &Value) -> Result<()> {
    throughout(WATCH, &format!("{} is left alone", app.name), async || {
        let now = app.footprint(cluster).await?;
        ensure!(now == *footprint, "{now} was {footprint}");
        for node in &cluster.nodes {
            ensure!(node.get(&app.host(), "/").await?.status == 200, "{} fails", node.name());
        }
        Ok(())
    })
    .await
}
