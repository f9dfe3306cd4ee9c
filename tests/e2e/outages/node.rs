//! A cluster recovers from a power cut and a killed replica, with the hub down throughout.

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::{self as lab, Cluster, ClusterSpec, eventually};
use serde_json::json;

use super::await_reconnection;
use super::shop::{self, SHOP};
use crate::acme::{self, NAMESPACE};

/// The node is the cluster's only one, so its servers go down too and no peer helps it back.
#[test]
fn a_node_that_lost_power_serves_again_and_replaces_a_killed_replica_without_the_hub() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let node = aws.node();
        acme::create(&hub).await?;
        shop::deploy(&hub, &aws, 1).await?;
        let job = SHOP.footprint(&aws).await?["index"].take();
        hub.kill().await?;

        aws.power_off(node).await?;
        assert!(node.get(&SHOP.host(), "/").await.is_err(), "something still answers");
        aws.power_on(node).await?;
        shop::await_routed(&aws, [node]).await?;

        kill_a_replica(&aws).await?;
        shop::await_routed(&aws, [node]).await?;

        hub.start().await?;
        await_reconnection(&hub, &aws).await?;
        SHOP.await_phase(&hub, "healthy").await?;
        assert_eq!(SHOP.footprint(&aws).await?["index"], job);
        Ok(())
    });
}

/// Kills its container each time that Nomad restarts it, until Nomad gives the allocation up.
async fn kill_a_replica(cluster: &Cluster) -> Result<()> {
    let victim = shop::allocations(cluster).await?.pop_first().context("nothing runs")?;
    let signal = format!("/client/allocation/{victim}/signal?namespace={NAMESPACE}");
    eventually("the allocation has failed", async || {
        let killed = cluster.node().nomad().post(&signal, &json!({"Signal": "SIGKILL"})).await;
        let lives = shop::allocations(cluster).await?.contains(&victim);
        ensure!(!lives, "{victim} lives on after {killed:?}");
        Ok(())
    })
    .await
}
