//! A claim's connection secret, when the claim is resized.

use anyhow::{Context, ensure};
use nomadpaas_lab::{self as lab, StandIn, within};
use serde_json::{Value, json};

use super::{ROLL, start};
use crate::acme::{self, NAMESPACE, items};
use crate::resources::{await_ready, claim, document};
use crate::secrets::scene::{application, worker};

#[test]
fn a_resize_rolls_the_components_that_read_the_address_as_the_plan_says() {
    lab::run(async |lab| {
        let scene = start(lab, false).await?;
        let hub = &scene.hub;
        scene.aws.node().import(StandIn::Redis).await?;
        let bound = |name, key| {
            let binding =
                json!({"type": "binding", "properties": {"resource": "cache", "env": {"A": key}}});
            worker(name, r#"printf %s "$A" >a"#, &json!([binding]))
        };
        let components = json!([bound("web", "port"), bound("audit", "password")]);
        claim(hub, "cache", json!({"class": "redis"})).await?;
        await_ready(hub, "cache").await?;
        scene.deploy("shop", components.clone()).await?;
        acme::await_healthy(hub, "shop").await?;

        let resized = json!({"class": "redis", "parameters": {"memoryMb": 128}});
        let cache = document("Resource", "cache", resized.clone());
        hub.write("both.yaml", &format!("{}\n---\n{cache}", application("shop", components)))?;
        let plan = "plan -f both.yaml --tenant acme";
        let text = hub.cli(plan.split(' ')).await?.success()?;
        for line in
            ["~ web of the app shop: 1 to restart", "~ web: 1 to restart", "= audit: unchanged"]
        {
            ensure!(text.contains(line), "{text}");
        }
        let plans = hub.cli(plan.split(' ').chain(["-o", "json"])).await?.success()?;
        let plans: Value = serde_json::from_str(&plans)?;
        let readers = items(&plans).flat_map(|it| items(&it["plan"]["clusters"][0]["readers"]));
        let web =
            json!({"app": "shop", "component": "web", "secret": "resources/cache", "restart": 1});
        assert_eq!(readers.collect::<Vec<_>>(), [&web]);

        let old_port = scene.output(NAMESPACE, "shop--web", "a").await?;
        claim(hub, "cache", resized).await?;
        within(ROLL, "web has rolled to the new port", async || {
            let (secret, _) = scene.stored("resources/cache").await?.context("it is gone")?;
            let port = scene.output(NAMESPACE, "shop--web", "a").await?;
            ensure!(port != old_port && secret["port"] == port, "web has the port {port}");
            Ok(())
        })
        .await?;
        for (job, version) in [("shop--web", 1), ("shop--audit", 0)] {
            assert_eq!(scene.allocation(NAMESPACE, job).await?["JobVersion"], version, "{job}");
        }
        Ok(())
    });
}
