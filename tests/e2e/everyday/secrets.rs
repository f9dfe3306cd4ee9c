//! A new value of a secret rolls out like any other change.

mod claims;
mod inline;
mod release;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::programs::Finished;
use nomadpaas_lab::{
    self as lab, BUSYBOX_IMAGE, ClusterSpec, Lab, WEB_IMAGES, eventually, throughout, under_load,
    within,
};
use serde_json::{Value, json};

use crate::acme::{self, App, NAMESPACE, items};
use crate::secrets::scene::{Scene, worker};
use crate::site::await_status;

const SHOP: App = App::new("shop", &[]);

/// Several times what a rolling update of two replicas takes on busy cores.
const ROLL: Duration = Duration::from_mins(4);

#[test]
fn a_value_in_nomad_rolls_after_an_upgrade_and_a_bad_one_is_reverted() {
    lab::run(async |lab| {
        let scene = start(lab, false).await?;
        rolls_and_reverts(&scene).await?;
        under_load(&scene.aws.nodes, &SHOP.host(), "the next value", async {
            scene.set("shop", &json!({"body": "third"})).await?;
            await_only(&scene, "healthy", "third").await
        })
        .await?;

        scene.hub.api.delete("/tenants/acme/secrets/shop?force=true").await?;
        scene.await_app("shop", "with its last values").await?;
        await_only(&scene, "degraded", "third").await?;
        await_one_copy(&scene).await?;

        scene.hub.api.delete(&SHOP.path()).await?;
        acme::await_gone(&scene.hub, &SHOP.path()).await?;
        assert_eq!(copies(&scene).await?, 0);
        Ok(())
    });
}

#[test]
fn a_value_in_vault_rolls_after_an_upgrade_and_a_bad_one_is_reverted() {
    lab::run(async |lab| rolls_and_reverts(&start(lab, true).await?).await);
}

#[test]
fn a_task_outlives_an_outage_of_nomads_servers() {
    lab::run(async |lab| outlives_an_outage(&start(lab, false).await?).await);
}

#[test]
fn a_task_outlives_an_outage_of_vault_and_an_operators_value_there_rolls() {
    lab::run(async |lab| {
        let scene = start(lab, true).await?;
        let secret =
            json!({"type": "vault-secret", "properties": {"path": "theirs", "env": {"A": "a"}}});
        let warning = doctor(&scene).await?;
        ensure!(warning.contains("leased or PKI secret after 12 failed tries"), "{warning}");
        ensure!(warning.contains("max_kill_timeout"), "{warning}");
        let template = json!([{"vault_retry": [{"attempts": 0}]}]);
        let settings = json!({"template": template, "max_kill_timeout": "10m"});
        scene.aws.node().reconfigure_nomad(&settings).await?;
        assert_eq!(doctor(&scene).await?, "");

        scene.store("theirs", &json!({"a": "first"})).await?;
        scene
            .deploy("blog", json!([worker("web", r#"printf %s "$A" >a"#, &json!([secret]))]))
            .await?;
        outlives_an_outage(&scene).await?;

        scene.store("theirs", &json!({"a": "second"})).await?;
        within(ROLL, "blog has rolled to the operator's new value", async || {
            let value = scene.output(NAMESPACE, "blog--web", "a").await?;
            let version = scene.allocation(NAMESPACE, "blog--web").await?["JobVersion"].take();
            ensure!(value == "second" && version == 1, "version {version} has {value}");
            Ok(())
        })
        .await
    });
}

async fn start(lab: &Lab, has_vault: bool) -> Result<Scene> {
    let vault = if has_vault { Some(lab.vault().await?) } else { None };
    let spec = vault.iter().fold(ClusterSpec::new("aws"), ClusterSpec::vault);
    let (hub, [aws]) = lab.fleet([spec]).await?;
    acme::create(&hub).await?;
    Ok(Scene { hub, aws, vault })
}

/// It takes 3 s to start, and answers with the key `body` of the secret `shop`. With the value
/// `bad` it never gets ready. It has a plain file too, which is another template in its job.
fn web(replicas: u32) -> Value {
    let script = r#"trap 'exit 0' TERM INT; sleep 3; [ "$BODY" != bad ] || { sleep 9999 & wait; }
                    exec serve"#;
    let file = json!({"name": "plain", "mountPath": "/plain", "data": {"a": "text"}});
    json!({
        "name": "web", "type": "webservice",
        "properties": {
            "image": WEB_IMAGES[0], "cmd": ["/bin/sh", "-c", script], "port": 8080, "memory": "32Mi",
            "readinessProbe": {"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 1},
        },
        "traits": [
            {"type": "scaler", "properties": {"replicas": replicas}},
            {"type": "ingress", "properties": {"host": SHOP.host()}},
            {"type": "storage", "properties": {"configMap": [file]}},
            secret(),
        ],
    })
}

fn secret() -> Value {
    json!({"type": "vault-secret", "properties": {"path": "shop", "env": {"BODY": "body"}}})
}

async fn rolls_and_reverts(scene: &Scene) -> Result<()> {
    let properties = json!({"image": BUSYBOX_IMAGE, "cmd": ["true"]});
    let task =
        json!({"name": "migrate", "type": "task", "properties": properties, "traits": [secret()]});
    scene.set("shop", &json!({"body": "first", "unread": "1"})).await?;
    scene.deploy("shop", json!([web(2), task])).await?;
    acme::await_healthy(&scene.hub, "shop").await?;
    let task = format!("/job/shop--migrate?namespace={NAMESPACE}");
    let task_index = scene.aws.nomad().get(&task).await?["JobModifyIndex"].take();

    let before = release::run_as_released(scene).await?;
    under_load(&scene.aws.nodes, &SHOP.host(), "an upgrade and a new value", async {
        scene.set("shop", &json!({"body": "first", "unread": "2"})).await?;
        await_stored(scene, "unread", "2").await?;
        acme::await_healthy(&scene.hub, "shop").await?;
        assert_eq!(SHOP.footprint(&scene.aws).await?, before, "an upgrade or an unread key");

        scene.set("shop", &json!({"body": "second"})).await?;
        await_only(scene, "healthy", "second").await?;
        await_stored(scene, "body", "second").await
    })
    .await?;
    let all = scene.aws.nomad().get(&SHOP.job_path("/allocations")).await?;
    ensure!(items(&all).all(|it| it["TaskStates"]["web"]["Restarts"] == 0), "{all}");
    await_one_copy(scene).await?;

    let revert = a_bad_value_is_reverted_without_the_hub(scene);
    under_load(&scene.aws.nodes, &SHOP.host(), "a bad value", revert).await?;
    await_one_copy(scene).await?;
    assert_eq!(scene.aws.nomad().get(&task).await?["JobModifyIndex"], task_index);
    Ok(())
}

async fn a_bad_value_is_reverted_without_the_hub(scene: &Scene) -> Result<()> {
    let (nomad, node) = (scene.aws.nomad(), scene.aws.node());
    let good = nomad.get(&SHOP.job_path("")).await?["Version"].take();
    let old = running(scene).await?;
    scene.set("shop", &json!({"body": "bad"})).await?;
    let deployment = await_trial(scene, &good).await?;
    scene.hub.kill().await?;
    node.agent.kill().await?;

    // A replica that is replaced in the middle of the trial must still find the old value.
    nomad.post(&format!("/allocation/{}/stop?namespace={NAMESPACE}", old[0]), &json!({})).await?;
    fail(scene, &deployment).await?;
    node.agent.start()?;
    await_status(node, "rolledBack: web: went back to the earlier value of the secret shop")
        .await?;

    scene.hub.start().await?;
    await_only(scene, "rolledBack", "second").await?;
    scene.await_app("shop", "try this one again with `nomadpaas restart shop`").await?;
    ensure!(running(scene).await?.contains(&old[1]), "the revert replaced a good replica");
    eventually("the revert is among the events", async || {
        let events = scene.hub.api.get("/events?type=secret.revert").await?;
        ensure!(items(&events["items"]).count() == 1, "{events}");
        Ok(())
    })
    .await
}

async fn outlives_an_outage(scene: &Scene) -> Result<()> {
    let node = scene.aws.node();
    // With Nomad's defaults, a template that watches gives up after 5 minutes.
    let retry = json!([{"attempts": 1, "backoff": "100ms", "max_backoff": "100ms"}]);
    let template = json!([{"nomad_retry": retry, "vault_retry": retry}]);
    node.reconfigure_nomad(&json!({"template": template})).await?;
    scene.set("shop", &json!({"body": "first"})).await?;
    scene.deploy("shop", json!([web(1)])).await?;
    acme::await_healthy(&scene.hub, "shop").await?;
    let serves = async || node.serves(&SHOP.host(), "first").await;
    eventually("shop is served", serves).await?;

    scene.aws.nomad_server.daemon.kill().await?;
    if let Some(vault) = &scene.vault {
        vault.seal().await?;
    }
    throughout(Duration::from_secs(25), "shop is served", serves).await?;
    if let Some(vault) = &scene.vault {
        vault.unseal().await?;
        scene.aws.nomad_server.daemon.start()?;
    }
    Ok(())
}

/// The warnings of `doctor`, when it asks the node's own Nomad client.
async fn doctor(Scene { aws, .. }: &Scene) -> Result<String> {
    let mut doctor = aws.node().command("nomadpaas-agent")?;
    doctor.args("doctor --cluster aws --role reader".split(' '));
    doctor.env("NOMAD_ADDR", aws.node().nomad().url()).env("NOMAD_TOKEN", &aws.nomad().token);
    doctor
        .env("CONSUL_HTTP_ADDR", aws.consul().url())
        .env("CONSUL_HTTP_TOKEN", &aws.consul().token);
    let report = Finished::run(&mut doctor).await?.success()?;
    Ok(report.lines().filter(|line| line.contains("warning  Nomad kills")).collect())
}

async fn await_stored(scene: &Scene, key: &str, value: &str) -> Result<()> {
    eventually(&format!("the secret's own path has {key}={value}"), async || {
        let (stored, _) = scene.stored("shop").await?.context("it is not stored")?;
        ensure!(stored[key] == value, "{stored}");
        Ok(())
    })
    .await
}

/// Waits until both replicas answer `body`, and no other runs.
async fn await_only(scene: &Scene, phase: &str, body: &str) -> Result<()> {
    within(ROLL, &format!("shop is {phase} with {body}"), async || {
        let app = scene.hub.api.get(&SHOP.path()).await?;
        ensure!(app["phase"] == phase && app.to_string().contains("2 of 2 ready"), "{app}");
        let replicas = running(scene).await?;
        ensure!(replicas.len() == 2, "{replicas:?} run");
        for replica in replicas {
            let value = scene.aws.node().exec(&replica, "web", "cat /www/index.html").await?;
            ensure!(value.trim_end() == body, "{replica} has {value}");
        }
        Ok(())
    })
    .await
}

async fn await_one_copy(scene: &Scene) -> Result<()> {
    eventually("the cluster has only the copy that is in use", async || {
        let copies = copies(scene).await?;
        ensure!(copies == 1, "there are {copies} copies");
        Ok(())
    })
    .await
}

/// Waits for the deployment of another version of the job than `good`, and returns its ID.
async fn await_trial(scene: &Scene, good: &Value) -> Result<String> {
    eventually("the bad value is being tried", async || {
        let deployment = scene.aws.nomad().get(&SHOP.job_path("/deployment")).await?;
        ensure!(deployment["JobVersion"] != *good, "{deployment}");
        deployment["ID"].as_str().map(str::to_owned).context("it has no ID")
    })
    .await
}

/// Does what Nomad does when a deployment's time is up.
async fn fail(scene: &Scene, deployment: &str) -> Result<()> {
    let path = format!("/deployment/fail/{deployment}?namespace={NAMESPACE}");
    scene.aws.nomad().post(&path, &json!({"DeploymentID": deployment})).await.map(drop)
}

/// The IDs of the replicas that run.
async fn running(scene: &Scene) -> Result<Vec<String>> {
    let all = scene.aws.nomad().get(&SHOP.job_path("/allocations")).await?;
    let running = items(&all).filter(|it| it["ClientStatus"] == "running");
    Ok(running.filter_map(|it| it["ID"].as_str()).map(str::to_owned).collect())
}

/// How many copies of versions of the secret `shop` the cluster has.
async fn copies(scene: &Scene) -> Result<usize> {
    let list = match &scene.vault {
        Some(vault) => vault.api.get("/secret/metadata/tenant-acme--default?list=true").await?,
        None => scene.aws.nomad().get(&format!("/vars?namespace={NAMESPACE}")).await?,
    };
    Ok(list.to_string().matches("shop~").count())
}
