//! Where apps go: strategies, labels, quotas and environments, on two real clusters.

use anyhow::{Result, ensure};
use nomadpaas_lab::{self as lab, Cluster, ClusterSpec, Hub, WEB_IMAGES, eventually};
use serde_json::{Value, json};

use crate::acme::{self, App, items};

const SHOP: App = App::new("shop", &[]);

#[test]
fn apps_follow_load_labels_quotas_and_environments() {
    lab::run(async |lab| {
        let (hub, [aws, gcp]) = lab.fleet(["aws", "gcp"].map(ClusterSpec::new)).await?;
        acme::create(&hub).await?;
        least_loaded_picks_the_emptier_cluster(&hub, &aws, &gcp).await?;
        a_cluster_that_matches_later_waits_for_quota(&hub, &aws, &gcp).await?;
        a_cluster_that_stops_matching_loses_the_app(&hub, &aws, &gcp).await?;
        a_promotion_takes_the_other_environments_cluster_and_host(&hub, &aws, &gcp).await
    });
}

async fn cli(hub: &Hub, line: &str) -> Result<String> {
    hub.cli(line.split(' ')).await?.success()
}

/// Deploys `shop` with no `targetClusters`, and with `policies`.
async fn deploy(hub: &Hub, policies: &Value) -> Result<String> {
    let file = SHOP.yaml().replace("      targetClusters: []\n", "");
    hub.write("shop.yaml", &format!("{file}  policies: {policies}\n"))?;
    cli(hub, "deploy -f shop.yaml --tenant acme --wait").await
}

fn topology(labels: &Value) -> Value {
    json!({"type": "topology", "properties": {"clusterLabelSelector": labels}})
}

/// The job goes on the older cluster, which is the one that a tie would pick.
async fn least_loaded_picks_the_emptier_cluster(
    hub: &Hub,
    aws: &Cluster,
    gcp: &Cluster,
) -> Result<()> {
    let task = json!({
        "Name": "ballast",
        "Driver": "docker",
        "Config": {"image": WEB_IMAGES[0]},
        "Resources": {"CPU": 300, "MemoryMB": 400},
    });
    let job = json!({"ID": "ballast", "TaskGroups": [{"Name": "ballast", "Tasks": [task]}]});
    aws.nomad().post("/jobs", &json!({"Job": job})).await?;
    for (name, cpu, memory) in [("aws", 300, 400), ("gcp", 0, 0)] {
        eventually(&format!("{name} reports its load"), async || {
            let capacity = &hub.fleet_member(name).await?["capacity"];
            ensure!(
                capacity["unmanaged"] == json!({"cpuMhz": cpu, "memoryMb": memory}),
                "{capacity}"
            );
            ensure!(
                capacity["nodes"] == 1 && capacity["total"]["memoryMb"].as_u64() > Some(400),
                "{capacity}"
            );
            ensure!(capacity["total"]["cpuMhz"].as_u64() > Some(300), "{capacity}");
            Ok(())
        })
        .await?;
    }

    cli(hub, "tenant update acme --strategy least-loaded").await?;
    let said = deploy(hub, &json!([])).await?;
    ensure!(said.contains("shop revision 1 submitted to gcp\n"), "{said}");
    SHOP.await_served(gcp.node()).await?;

    hub.stop().await?;
    hub.start().await?;
    let status = cli(hub, "status acme/default/shop").await?;
    ensure!(
        status.contains("the least-loaded strategy chose gcp, and the app stays there"),
        "{status}"
    );
    Ok(())
}

async fn a_cluster_that_matches_later_waits_for_quota(
    hub: &Hub,
    aws: &Cluster,
    gcp: &Cluster,
) -> Result<()> {
    cli(hub, "cluster label gcp tier=web").await?;
    let usage = cli(hub, "tenant update acme --cpu-mhz 60").await?;
    ensure!(usage.contains("50 of 60"), "{usage}");
    deploy(hub, &json!([topology(&json!({"tier": "web"}))])).await?;
    let before = SHOP.footprint(gcp).await?;

    cli(hub, "cluster label aws tier=web").await?;
    let app = hub.api.get(&SHOP.path()).await?;
    let on_aws = items(&app["clusters"]).find(|cluster| cluster["name"] == "aws");
    let waiting = "waiting for 50 MHz and 32 MiB of the tenant's quota";
    ensure!(on_aws.is_some_and(|it| it["phase"] == "pending" && it["message"] == waiting), "{app}");

    cli(hub, "tenant update acme --cpu-mhz none").await?;
    SHOP.await_served(aws.node()).await?;
    assert_eq!(SHOP.await_phase(hub, "healthy").await?["revision"], 2);
    assert_eq!(SHOP.footprint(gcp).await?, before, "a new placement restarts nothing");
    assert_eq!(
        hub.api.get("/tenants/acme").await?["usage"],
        json!({"cpuMhz": 100, "memoryMb": 64, "apps": 1})
    );
    Ok(())
}

async fn a_cluster_that_stops_matching_loses_the_app(
    hub: &Hub,
    aws: &Cluster,
    gcp: &Cluster,
) -> Result<()> {
    cli(hub, "cluster label aws env=prod").await?;
    SHOP.await_removed(aws).await?;
    SHOP.is_served(gcp.node()).await
}

async fn a_promotion_takes_the_other_environments_cluster_and_host(
    hub: &Hub,
    aws: &Cluster,
    gcp: &Cluster,
) -> Result<()> {
    let host = "www.acme.example";
    let mut only_prod = topology(&json!({"env": "prod"}));
    only_prod["environments"] = json!(["prod"]);
    let traits = json!([{"type": "ingress", "properties": {"host": host}}]);
    let values = json!({"type": "override", "environments": ["prod"], "properties": {"components": [{"traits": traits}]}});
    deploy(hub, &json!([only_prod, values])).await?;

    let said = cli(hub, "promote acme/default/shop --to prod --revision 3 --wait").await?;
    ensure!(said.contains("acme/prod/shop revision 1 submitted to aws\n"), "{said}");
    eventually("prod is served", async || aws.node().serves(host, &SHOP.body()).await).await?;
    SHOP.is_served(gcp.node()).await?;
    cli(hub, "delete acme/prod/shop --wait").await.map(drop)
}
