//! An agent works only on its own cluster's servers.

use anyhow::{Result, ensure};
use nomadpaas_lab::{self as lab, Cluster, ClusterSpec, Hub};
use serde_json::json;

use crate::acme::{self, App, items};

async fn join_token(hub: &Hub, cluster: &str) -> Result<String> {
    let made = hub.api.post(&format!("/clusters/{cluster}/join-tokens"), &json!({})).await?;
    Ok(made["token"].as_str().unwrap_or_default().to_owned())
}

async fn has_no_tenant(cluster: &Cluster) -> Result<()> {
    let namespaces = cluster.nomad().get("/namespaces").await?;
    ensure!(items(&namespaces).all(|it| it["Name"] != acme::NAMESPACE), "{namespaces}");
    Ok(())
}

#[test]
fn a_node_cannot_join_with_another_clusters_token_and_a_rebuilt_cluster_is_rebound() {
    const SHOP: App = App::new("shop", &["one"]);
    lab::run(async |lab| {
        let (hub, [one]) = lab.fleet([ClusterSpec::new("one")]).await?;
        hub.cli(["cluster", "create", "two"]).await?.success()?;
        acme::create(&hub).await?;
        acme::await_provisioned(&hub).await?;
        let agent = &one.node().agent;
        agent.stop().await?;
        std::fs::remove_dir_all(&agent.data_dir)?;

        let refusal = agent.fail_to_join(&join_token(&hub, "two").await?).await?;
        ensure!(refusal.stderr.contains("belongs to the cluster one, not to two"), "{refusal:?}");
        ensure!(hub.fleet_member("two").await?["state"] == "pending", "it has enrolled");

        // The other way round: the token of `one`, on servers that no cluster has.
        let rebuilt = lab.cluster(ClusterSpec::new("rebuilt")).await?;
        rebuilt.node().agent.join(&join_token(&hub, "one").await?)?;
        hub.await_problem("one", "are not those of the cluster one").await?;
        SHOP.submit(&hub).await?;
        has_no_tenant(&rebuilt).await?;

        rebuilt.node().agent.cli(["rebind"]).await?.success()?;
        SHOP.await_served(rebuilt.node()).await?;
        hub.await_state("one", "online").await.map(drop)
    });
}
