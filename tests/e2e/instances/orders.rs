//! Restart, scale and run.

use anyhow::{Result, ensure};
use nomadpaas_lab::{eventually, under_load};
use serde_json::{Value, json};

use super::logs::{self, Follower};
use super::{HOST, SHOP, Scene};
use crate::acme;

async fn order(scene: &Scene, verb: &str, body: Value) -> Result<Value> {
    Ok(scene.hub.api.post(&format!("{SHOP}/{verb}"), &body).await?["clusters"].take())
}

pub async fn a_run_starts_now_and_does_not_overlap(scene: &Scene) -> Result<()> {
    let mut reader = Follower::start(scene, "component=nightly").await?;
    let started =
        json!([{"cluster": "aws", "accepted": true, "message": "started a run of nightly"}]);
    assert_eq!(order(scene, "run", json!({})).await?, started);
    let again = order(scene, "run", json!({})).await;
    ensure!(
        again.as_ref().is_err_and(|it| it.to_string().contains("may not overlap")),
        "{again:?}"
    );

    // The reader was following the log before the run started, and still gets its lines.
    let line = ["aws nightly stdout reported"];
    assert_eq!(reader.until("reported").await?, line);
    assert_eq!(logs::read(&scene.hub.api, &format!("{SHOP}/logs?component=nightly")).await?, line);
    assert_eq!(scene.events("app.run").await?[0]["message"], "started a run of nightly (on aws)");
    Ok(())
}

pub async fn a_scale_is_no_drift_and_a_restart_drops_no_request(scene: &Scene) -> Result<()> {
    let Scene { hub, aws, .. } = scene;
    let (first, on_gcp) = (scene.webs("aws", 1).await?.remove(0), scene.webs("gcp", 1).await?);
    order(scene, "scale", json!({"cluster": "aws", "replicas": 2})).await?;
    let scaled = scene.webs("aws", 2).await?;
    ensure!(scaled.contains(&first), "a scale replaced {first}");

    aws.node().agent.restart().await?;
    assert_eq!(scene.webs("aws", 2).await?, scaled);
    let mut reader = Follower::start(scene, "cluster=aws&stream=stdout&tail=0").await?;
    let restart = async {
        order(scene, "restart", json!({"cluster": "aws"})).await?;
        // A script that waits for the app next must not be told of the old instances' health.
        let app = hub.api.get(SHOP).await?;
        ensure!(app["phase"] != "healthy", "{app}");
        eventually("both instances have been replaced", async || {
            let now = scene.webs("aws", 2).await?;
            ensure!(now.iter().all(|id| !scaled.contains(id)), "{now:?}");
            Ok(())
        })
        .await
    };
    under_load(&aws.nodes, HOST, "a restart", restart).await?;
    for _ in 0..2 {
        assert_eq!(
            reader.until("stdout one").await?.len(),
            4,
            "a new instance is read from its start"
        );
    }
    assert_eq!(scene.webs("gcp", 1).await?, on_gcp);

    order(scene, "restart", json!({"instance": on_gcp[0]})).await?;
    eventually("the instance has restarted where it is", async || {
        let instance =
            hub.api.get(&format!("{SHOP}/instances?cluster=gcp")).await?["items"][0].take();
        ensure!(instance["id"] == on_gcp[0] && instance["tasks"][0]["restarts"] == 1, "{instance}");
        Ok(())
    })
    .await?;

    // With no instance to route to, the app is still as it should be.
    assert_eq!(order(scene, "scale", json!({"replicas": 0})).await?[1]["accepted"], true);
    tokio::try_join!(scene.webs("aws", 0), scene.webs("gcp", 0))?;
    scene.deploy("two").await?;
    tokio::try_join!(scene.webs("aws", 0), scene.webs("gcp", 0))?;
    order(scene, "scale", json!({"replicas": null})).await?;
    tokio::try_join!(scene.webs("aws", 1), scene.webs("gcp", 1))?;
    assert_eq!(acme::await_healthy(hub, "shop").await?["revision"], 2);
    assert_eq!(scene.events("app.drift").await?.len(), 0);
    assert_eq!(scene.events("app.scale").await?.len(), 3);
    Ok(())
}
