//! Which node a host volume goes to, and what becomes of it when that node is gone.

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use nomadpaas_lab::{self as lab, Cluster, ClusterSpec, Part};
use serde_json::{Value, json};

use super::{IDLE, Scene, with_volume, worker};
use crate::acme::{self, NAMESPACE, items};

/// The nodes as Nomad lists them, by ID.
async fn nodes(cluster: &Cluster) -> Result<Vec<Value>> {
    let mut nodes: Vec<_> =
        items(&cluster.nomad().get("/nodes?resources=true").await?).cloned().collect();
    nodes.sort_by_key(|it| it["ID"].to_string());
    Ok(nodes)
}

fn path(node: &Value, under: &str) -> Result<String> {
    Ok(format!("/node/{}/{under}", node["ID"].as_str().context("a node has an ID")?))
}

/// The ID of the node that has the app's volume, or null.
async fn home(cluster: &Cluster, app: &str) -> Result<Value> {
    let all = cluster.nomad().get(&format!("/volumes?type=host&namespace={NAMESPACE}")).await?;
    let volume = items(&all).find(|it| it["Name"] == format!("acme--default--{app}--data"));
    Ok(volume.map_or(Value::Null, |it| it["NodeID"].clone()))
}

fn pinned(component: Value, node: &Value) -> Value {
    let mut component = with_volume(component);
    let rule = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [node["Name"]]});
    let required = json!({"nodeSelectorTerms": [{"matchExpressions": [rule]}]});
    let affinity =
        json!({"type": "affinity", "properties": {"nodeAffinity": {"required": required}}});
    component["traits"] = json!([component["traits"][0], affinity]);
    component
}

#[test]
fn a_volume_goes_to_an_eligible_node_that_suits_its_job_and_has_room() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws").nodes(2)]).await?;
        acme::create(&hub).await?;
        let scene = Scene { hub, aws };
        let (nomad, nodes) = (scene.aws.nomad(), nodes(&scene.aws).await?);
        let memory =
            nodes[0]["NodeResources"]["Memory"]["MemoryMB"].as_u64().context("it has some")?;
        let taking = |percent: u64| {
            let mut component = with_volume(worker(IDLE));
            component["properties"]["memory"] = json!(format!("{}Mi", memory * percent / 100));
            component
        };

        // No node has room for all three, and none has an allocation when the volumes are made.
        try_join_all(["one", "two", "three"].map(|app| scene.start(app, taking(40)))).await?;
        acme::deploy(&scene.hub, "huge", json!([taking(70)])).await?;
        let is_refused = |app: &Value| app["message"].to_string().contains("not enough memory");
        acme::await_app(&scene.hub, "huge", is_refused).await?;
        assert_eq!(home(&scene.aws, "huge").await?, Value::Null);

        // When a running app gains a volume, its own allocation does not count against its node's
        // free room.
        let mut late = taking(45);
        late["traits"] = json!([]);
        let before = scene.start("late", late).await?;
        acme::deploy(&scene.hub, "late", json!([taking(45)])).await?;
        scene.allocation_after("late", &before).await?;

        // One of the two is the fuller node, which would not be chosen freely.
        let (left, right) = (pinned(worker(IDLE), &nodes[0]), pinned(worker(IDLE), &nodes[1]));
        tokio::try_join!(scene.start("left", left), scene.start("right", right))?;

        for (app, closed, open) in [("up", &nodes[0], &nodes[1]), ("down", &nodes[1], &nodes[0])] {
            nomad.post(&path(open, "eligibility")?, &json!({"Eligibility": "eligible"})).await?;
            nomad
                .post(&path(closed, "eligibility")?, &json!({"Eligibility": "ineligible"}))
                .await?;
            scene.start(app, taking(1)).await?;
            assert_eq!(home(&scene.aws, app).await?, open["ID"]);
        }
        Ok(())
    });
}

#[test]
fn a_volume_waits_for_a_node_that_is_down_and_goes_with_one_that_is_purged() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws").nodes(2)]).await?;
        let doomed = &aws.nodes[1];
        doomed.agent.stop().await?;
        acme::create(&hub).await?;
        let nodes = nodes(&aws).await?;
        let node = nodes.iter().find(|it| it["Name"] == doomed.name()).context("Nomad lists it")?;
        let mut task = pinned(worker("true"), node);
        task["type"] = json!("task");
        for app in ["first", "second"] {
            acme::deploy(&hub, app, json!([task])).await?;
        }
        for app in ["first", "second"] {
            acme::await_healthy(&hub, app).await?;
        }

        doomed.daemon(Part::Nomad).kill().await?;
        hub.api.delete("/tenants/acme/apps/first?volumes=true").await?;
        acme::await_app(&hub, "first", |app| app.to_string().contains("which is down")).await?;
        ensure!(home(&aws, "first").await? == node["ID"], "its data was given up");

        aws.nomad().post(&path(node, "purge")?, &json!({})).await?;
        acme::await_gone(&hub, "/tenants/acme/apps/first").await?;
        hub.api.delete("/tenants/acme/apps/second").await?;
        acme::await_gone(&hub, "/tenants/acme/apps/second").await?;
        hub.api.delete("/tenants/acme?force=true").await?;
        acme::await_gone(&hub, "/tenants/acme").await
    });
}
