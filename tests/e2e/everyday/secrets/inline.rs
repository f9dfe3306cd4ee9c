//! A value that comes in the app's file.

use anyhow::{Result, ensure};
use nomadpaas_lab::{self as lab, eventually};
use serde_json::{Value, json};

use super::{SHOP, await_one_copy, await_trial, fail, running, start};
use crate::acme::{self, NAMESPACE};
use crate::secrets::scene::{Scene, worker};

/// It exits at once with the value `bad`.
async fn deploy(scene: &Scene, build: u32, value: &str) -> Result<()> {
    let variable = json!({"envName": "A", "secretKey": "a"});
    let secret = json!({"name": "shop", "stringData": {"a": value}, "mountToEnv": variable});
    let storage = json!([{"type": "storage", "properties": {"secret": [secret]}}]);
    let script = format!(r#"[ "$A" != bad ]; printf %s "{build} $A" >a"#);
    scene.deploy("shop", json!([worker("web", &script, &storage)])).await
}

fn templates(job: &Value) -> Value {
    job["TaskGroups"][0]["Tasks"][0]["Templates"].clone()
}

#[test]
fn a_revision_goes_back_together_with_its_value_and_a_restart_tries_that_again() {
    lab::run(async |lab| {
        let scene = start(lab, false).await?;
        deploy(&scene, 1, "first").await?;
        acme::await_healthy(&scene.hub, "shop").await?;
        let replicas = running(&scene).await?;
        let job = async || scene.aws.nomad().get(&SHOP.job_path("")).await;

        deploy(&scene, 2, "bad").await?;
        let deployment = await_trial(&scene, &json!(0)).await?;
        let bad = templates(&job().await?);
        fail(&scene, &deployment).await?;
        scene.await_app("shop", "back on revision 1").await?;
        scene.await_app("shop", "the earlier value of the secret shop (1 of 1 ready)").await?;
        await_one_copy(&scene).await?;
        eventually("only the first replica runs", async || {
            let now = running(&scene).await?;
            ensure!(now == replicas, "{now:?}");
            Ok(())
        })
        .await?;

        let good = job().await?["Version"].take();
        scene.hub.cli("restart shop --tenant acme".split(' ')).await?.success()?;
        await_trial(&scene, &good).await?;
        assert_eq!(templates(&job().await?), bad);

        deploy(&scene, 2, "second").await?;
        eventually("the next revision runs with its value", async || {
            scene.is_in_state(&SHOP.path(), r#""phase":"healthy""#).await?;
            let output = scene.output(NAMESPACE, "shop--web", "a").await?;
            ensure!(output == "2 second", "{output}");
            Ok(())
        })
        .await
    });
}
