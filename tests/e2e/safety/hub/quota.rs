//! A tenant's quota counts what its cluster may run, and not only what it last asked for.

use anyhow::ensure;
use nomadpaas_lab::{self as lab, ClusterSpec, eventually};

use super::cli;
use crate::acme::{self, App};

#[test]
fn the_room_of_a_larger_revision_is_freed_only_when_the_smaller_is_healthy() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let (shop, blog) = (App::new("shop", &["aws"]), App::new("blog", &["aws"]));
        acme::create(&hub).await?;
        cli(&hub, "tenant update acme --cpu-mhz 100").await?;
        acme::submit(&hub, "acme", shop.yaml().replace("50m", "100m")).await?.success()?;
        shop.await_phase(&hub, "healthy").await?;

        aws.node().agent.stop().await?;
        shop.submit(&hub).await?;
        let refusal = acme::submit(&hub, "acme", blog.yaml()).await?;
        ensure!(refusal.status == 403, "{refusal:?}");

        aws.node().agent.start()?;
        eventually("the room is free", async || {
            let tenant = hub.api.get("/tenants/acme").await?;
            ensure!(tenant["usage"]["cpuMhz"] == 50, "{tenant}");
            Ok(())
        })
        .await?;
        blog.submit(&hub).await.map(drop)
    });
}
