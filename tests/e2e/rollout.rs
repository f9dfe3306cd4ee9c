//! Waves and rollback, on three real clusters.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::{
    self as lab, Cluster, ClusterSpec, Hub, WEB_IMAGES, eventually, throughout, under_load,
};
use serde_json::{Value, json};

use crate::acme::{self, App, NAMESPACE, items};

const SHOP: App = App::new("shop", &[]);

/// Longer than the 2 s between an agent's reconciles of an app that has not settled.
const WATCH: Duration = Duration::from_secs(5);

#[test]
fn a_bad_revision_stops_at_its_wave_and_killing_the_hub_changes_no_outcome() {
    lab::run(async |lab| {
        let (hub, fleet) = lab.fleet(["one", "two", "three"].map(ClusterSpec::new)).await?;
        acme::create(&hub).await?;
        submit(&hub, &SHOP.yaml(), 1, &json!({"policies": [topology("all", &[])]})).await?;
        SHOP.await_phase(&hub, "healthy").await?;
        for cluster in &fleet {
            SHOP.await_served(cluster.node()).await?;
        }
        let work = async {
            a_failure_in_wave_two_ends_on_the_old_revision(&hub, &fleet).await?;
            a_good_revision_gets_through(&hub, &fleet).await
        };
        let [one, two, three] = fleet.each_ref().map(|cluster| &cluster.nodes[..]);
        let host = SHOP.host();
        let work = under_load(three, &host, "on three", work);
        under_load(one, &host, "on one", under_load(two, &host, "on two", work)).await
    });
}

fn topology(name: &str, clusters: &[&str]) -> Value {
    let properties = match clusters {
        [] => json!({"clusterLabelSelector": {}}),
        named => json!({"clusters": named}),
    };
    json!({"name": name, "type": "topology", "properties": properties})
}

/// Posts `yaml` with a task beside its web server, and with `rest` in its spec.
async fn submit(hub: &Hub, yaml: &str, migration: u32, rest: &Value) -> Result<()> {
    let cmd = ["echo".to_owned(), format!("migration {migration}")];
    let properties = json!({"image": WEB_IMAGES[0], "cmd": cmd, "cpu": "50m", "memory": "32Mi"});
    let task = json!({"name": "migrate", "type": "task", "properties": properties});
    let mut lines = vec![yaml.replace("      targetClusters: []\n", ""), format!("    - {task}\n")];
    let fields = rest.as_object().into_iter().flatten();
    lines.extend(fields.map(|(key, value)| format!("  {key}: {value}\n")));
    acme::submit(hub, "acme", lines.concat()).await?.success().map(drop)
}

/// A wave for each cluster. `on_two` is merged into the web server's properties there.
fn waves(on_two: &Value) -> Value {
    let patch = json!({"components": [{"name": "web", "properties": on_two}]});
    let step = |policies: &[&str]| json!({"type": "deploy", "properties": {"policies": policies}});
    json!({
        "policies": [
            topology("one", &["one"]),
            topology("two", &["two"]),
            topology("three", &["three"]),
            {"name": "patch", "type": "override", "properties": patch},
            {"type": "rollout", "properties": {"soak": "3s"}},
        ],
        "workflow": {"steps": [step(&["one"]), step(&["two", "patch"]), step(&["three"])]},
    })
}

/// The index and version of each of the app's jobs.
async fn jobs(cluster: &Cluster) -> Result<Vec<Value>> {
    let mut jobs = Vec::new();
    for component in ["web", "migrate"] {
        let path = format!("/job/shop--{component}?namespace={NAMESPACE}");
        let job = cluster.nomad().get(&path).await?;
        jobs.push(json!([job["JobModifyIndex"], job["Version"]]));
    }
    Ok(jobs)
}

async fn await_rollout(hub: &Hub, wave: u32, state: &str) -> Result<Value> {
    let is_there = |app: &Value| app["rollout"]["wave"] == wave && app["rollout"]["state"] == state;
    acme::await_app(hub, SHOP.name, is_there).await
}

/// The revision is healthy on `one`, and its probe never passes on `two`. The hub is dead while
/// `two` reverts, and hears of that only when it is back.
async fn a_failure_in_wave_two_ends_on_the_old_revision(
    hub: &Hub,
    fleet @ [one, two, three]: &[Cluster; 3],
) -> Result<()> {
    let untouched = jobs(three).await?;
    let broken = json!({"readinessProbe": {"httpGet": {"path": "/absent"}}});
    submit(hub, &SHOP.updated().yaml(), 2, &waves(&broken)).await?;
    let app = await_rollout(hub, 2, "progressing").await?;
    ensure!(app["phase"] == "progressing" && app["rollout"]["fallback"] == 1, "{app}");
    SHOP.updated().await_served(one.node()).await?;
    let deployment = await_deployment(two, "/absent").await?;

    hub.kill().await?;
    // This is what Nomad does when a deployment's five minutes are up.
    let fail = format!("/deployment/fail/{deployment}?namespace={NAMESPACE}");
    two.nomad().post(&fail, &json!({"DeploymentID": deployment})).await?;
    await_deployment(two, "/healthz").await.context("reverting with no hub")?;
    let (reverted, migrated) = (jobs(two).await?, jobs(one).await?.remove(1));
    hub.start().await?;

    let is_back = |it: &Value| it["revision"] == 1 && it["phase"] == "healthy";
    let app = acme::await_app(hub, SHOP.name, |app| {
        app["phase"] == "rolledBack"
            && items(&app["clusters"]).filter(|it| is_back(it)).count() == 3
    });
    let app = app.await?;
    let states: Vec<_> = items(&app["rollout"]["waves"]).map(|wave| &wave["state"]).collect();
    assert_eq!(states, ["passed", "failed", "pending"]);
    assert_eq!(app["rollout"]["failures"][0]["cluster"], "two");
    for cluster in fleet {
        SHOP.await_served(cluster.node()).await?;
    }
    let went_back = jobs(one).await?;
    assert_eq!(went_back[1], migrated, "the old revision's task does not run again");
    let expected = [went_back, reverted, untouched];
    throughout(WATCH, "no job has a new version", async || {
        let now = [jobs(one).await?, jobs(two).await?, jobs(three).await?];
        ensure!(now == expected, "{now:?}, and not {expected:?}");
        Ok(())
    })
    .await
}

/// Waits until the web server's job mentions `text`, and returns the id of its deployment.
async fn await_deployment(cluster: &Cluster, text: &str) -> Result<String> {
    eventually(&format!("{} deploys {text}", cluster.name), async || {
        let deployment = cluster.nomad().get(&SHOP.job_path("/deployment")).await?;
        let job = cluster.nomad().get(&SHOP.job_path("")).await?;
        ensure!(job.to_string().contains(text) && job["Version"] == deployment["JobVersion"]);
        Ok(deployment["ID"].as_str().context("there is none")?.to_owned())
    })
    .await
}

/// The first wave's cluster is out of reach for a while. The hub is killed in that wave, and again
/// at an approval.
async fn a_good_revision_gets_through(hub: &Hub, fleet: &[Cluster; 3]) -> Result<()> {
    let (next, [one, two, three]) = (SHOP.updated().updated(), fleet);
    let untouched = jobs(three).await?;
    let mut gated = waves(&json!({}));
    gated["workflow"]["steps"][2]["properties"]["auto"] = json!(false);
    one.cut_off().await?;
    submit(hub, &next.yaml(), 2, &gated).await?;
    hub.kill().await?;
    hub.start().await?;
    hub.await_state("two", "online").await?;
    let app = await_rollout(hub, 1, "progressing").await?;
    let message = app["message"].as_str().unwrap_or_default();
    ensure!(message.starts_with("wave 1 of 3 is waiting for one: the cluster is"), "{app}");
    one.reconnect().await?;

    for cluster in [one, two] {
        next.await_served(cluster.node()).await?;
    }
    await_rollout(hub, 2, "awaitingApproval").await?;
    hub.kill().await?;
    hub.start().await?;
    hub.await_state("three", "online").await?;
    await_rollout(hub, 2, "awaitingApproval").await?;
    assert_eq!(jobs(three).await?, untouched);

    hub.api.post(&format!("{}/rollout/resume", SHOP.path()), &json!({})).await?;
    next.await_served(three.node()).await?;
    let app = SHOP.await_phase(hub, "healthy").await?;
    ensure!(app["revision"] == 3 && app["rollout"]["state"] == "complete", "{app}");

    let history = hub.api.get(&format!("{}/revisions", SHOP.path())).await?;
    let outcomes: Vec<_> = items(&history["items"]).map(|it| it["rollout"].as_str()).collect();
    assert_eq!(outcomes, [Some("complete"), Some("rolledBack"), None]);
    Ok(())
}
