//! Running apps do not depend on the hub, and a restored hub never rolls a cluster back.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use nomadpaas_lab::programs::Finished;
use nomadpaas_lab::{self as lab, ClusterSpec, eventually, throughout, within};
use tokio::process::Command;

use crate::acme::{self, App, items};

#[test]
fn a_restarted_agent_brings_back_a_purged_job_and_its_route_without_the_hub() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let (shop, node) = (App::new("shop", &["aws"]), aws.node());
        acme::create(&hub).await?;
        shop.deploy(&hub).await?;

        hub.kill().await?;
        node.agent.kill().await?;
        aws.nomad().delete(&(shop.job_path("") + "&purge=true")).await?;
        fs::remove_file(&node.route_file)?;
        shop.await_removed(&aws).await?;
        // Otherwise the old container, still draining, could be the one that answers.
        eventually("its service is gone", async || {
            let services = aws.consul().get("/catalog/services").await?.to_string();
            ensure!(!services.contains("acme--"), "{services}");
            Ok(())
        })
        .await?;

        node.agent.start()?;
        within(Duration::from_secs(30), "it is served again", async || shop.is_served(node).await)
            .await
    });
}

#[test]
fn a_cluster_that_was_cut_off_shows_offline_and_then_catches_up() {
    lab::run(async |lab| {
        let (hub, [aws, gcp]) = lab.fleet(["aws", "gcp"].map(ClusterSpec::new)).await?;
        let (shop, blog) = (App::new("shop", &["aws", "gcp"]), App::new("blog", &["gcp"]));
        acme::create(&hub).await?;
        tokio::try_join!(shop.deploy(&hub), blog.deploy(&hub))?;

        gcp.cut_off().await?;
        shop.updated().submit(&hub).await?;
        hub.api.delete(&blog.path()).await?;
        shop.updated().await_served(aws.node()).await?;
        hub.await_state("gcp", "offline").await?;

        assert_eq!(hub.fleet_member("aws").await?["state"], "online");
        let app = hub.api.get(&shop.path()).await?;
        let on_gcp = items(&app["clusters"]).find(|cluster| cluster["name"] == "gcp");
        assert!(on_gcp.is_some_and(|on| on["phase"] == "unknown"), "{app}");
        assert_ne!(app["phase"], "healthy");
        assert_eq!(hub.api.get(&blog.path()).await?["phase"], "deleting");
        shop.is_served(gcp.node()).await?;
        blog.is_served(gcp.node()).await?;

        gcp.reconnect().await?;
        hub.await_state("gcp", "online").await?;
        shop.updated().await_served(gcp.node()).await?;
        shop.await_phase(&hub, "healthy").await?;
        blog.await_removed(&gcp).await?;
        acme::await_gone(&hub, &blog.path()).await
    });
}

#[test]
fn a_hub_restored_from_an_older_copy_undoes_nothing_and_learns_what_it_missed() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let [shop, blog, wiki] = ["shop", "blog", "wiki"].map(|name| App::new(name, &["aws"]));
        acme::create(&hub).await?;
        tokio::try_join!(shop.deploy(&hub), wiki.deploy(&hub))?;

        let backup = lab.dir().join("backup");
        assert!(hub.stop().await?.success(), "TERM is a clean exit");
        copy_folder(&hub.data_dir, &backup).await?;
        hub.start().await?;

        // Make changes that the copy lacks: an update, a new app and a delete.
        let shop = shop.updated();
        hub.api.delete(&wiki.path()).await?;
        tokio::try_join!(shop.deploy(&hub), blog.deploy(&hub))?;
        wiki.await_removed(&aws).await?;
        shop.await_served(aws.node()).await?;
        let before = (shop.footprint(&aws).await?, blog.footprint(&aws).await?);

        hub.stop().await?;
        fs::remove_dir_all(&hub.data_dir)?;
        copy_folder(&backup, &hub.data_dir).await?;
        hub.start().await?;

        assert_eq!(shop.await_phase(&hub, "healthy").await?["revision"], 2);
        blog.await_phase(&hub, "healthy").await?;
        acme::await_gone(&hub, &wiki.path()).await?;
        assert_eq!(shop.submit(&hub).await?["changed"], false, "the hub has the newer document");
        throughout(Duration::from_secs(3), "the cluster stayed as it was", async || {
            shop.is_served(aws.node()).await?;
            blog.is_served(aws.node()).await?;
            ensure!(aws.nomad().status(&wiki.job_path("")).await? == 404, "wiki is back");
            Ok(())
        })
        .await?;
        assert_eq!((shop.footprint(&aws).await?, blog.footprint(&aws).await?), before);
        Ok(())
    });
}

async fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    Finished::run(Command::new("cp").arg("--archive").args([from, to])).await?.success().map(drop)
}
