//! A new probe is tried on one new replica, while the old ones keep serving.

use std::time::Duration;

use anyhow::{Result, ensure};
use nomadpaas_lab::{self as lab, ClusterSpec, eventually, throughout, under_load};
use serde_json::{Value, json};

use super::routes::{HOST, site};
use crate::acme;

/// Several periods of each check below.
const TRIAL: Duration = Duration::from_secs(10);

fn probed(property: &str, path: &str) -> Value {
    let mut web = site("web", Some(json!({"host": HOST})));
    web["properties"][property] =
        json!({"httpGet": {"path": path, "port": 8080}, "periodSeconds": 5});
    web
}

fn checked(path: &str) -> Value {
    site("web", Some(json!({"host": HOST, "healthCheck": {"path": path, "interval": "2s"}})))
}

/// The app gets `wrong` and then `right` under load. `check` is the name of the check that fails.
async fn tries(lab: &lab::Lab, check: &str, wrong: Value, right: Value) -> Result<()> {
    let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
    acme::create(&hub).await?;
    acme::deploy(&hub, "shop", json!([site("web", Some(json!({"host": HOST})))])).await?;
    acme::await_healthy(&hub, "shop").await?;
    eventually("it is routed", async || aws.node().serves(HOST, "web").await).await?;

    let changes = async {
        acme::deploy(&hub, "shop", json!([wrong])).await?;
        let names_it = |app: &Value| app["message"].as_str().is_some_and(|it| it.contains(check));
        acme::await_app(&hub, "shop", names_it).await?;
        throughout(TRIAL, "the wrong one is not healthy", async || {
            let app = hub.api.get("/tenants/acme/apps/shop").await?;
            ensure!(app["phase"] != "healthy", "{app}");
            Ok(())
        })
        .await?;
        acme::deploy(&hub, "shop", json!([right])).await?;
        acme::await_healthy(&hub, "shop").await
    };
    under_load(&aws.nodes, HOST, check, Box::pin(changes)).await.map(drop)
}

#[test]
fn a_new_readiness_probe_fails_no_request() {
    let [wrong, right] = ["/absent", "/healthz"].map(|path| probed("readinessProbe", path));
    lab::run(async |lab| tries(lab, "readiness of web", wrong, right).await);
}

#[test]
fn a_new_liveness_probe_fails_no_request() {
    let [wrong, right] = ["/absent", "/healthz"].map(|path| probed("livenessProbe", path));
    lab::run(async |lab| tries(lab, "liveness of web", wrong, right).await);
}

#[test]
fn a_new_health_check_of_an_ingress_fails_no_request() {
    let [wrong, right] = ["/absent", "/healthz"].map(checked);
    lab::run(async |lab| tries(lab, "healthCheck of /absent", wrong, right).await);
}
