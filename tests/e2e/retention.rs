//! A cluster drops old tombstones, and a node that was away for longer does not bring a deleted app
//! back.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use nomadpaas_lab::{self as lab, ClusterSpec, Node, eventually};

use crate::acme::{self, App};
use crate::writer::await_lock;

#[test]
fn a_node_that_was_away_for_longer_than_a_removal_is_kept_does_not_bring_the_app_back() {
    lab::run(async |lab| {
        let spec = ClusterSpec::new("aws").nodes(2).agent_config("keepRemovals = '1s'");
        let (hub, [aws]) = lab.fleet([spec]).await?;
        let (shop, blog) = (App::new("shop", &["aws"]), App::new("blog", &["aws"]));
        let (awake, asleep) = (&aws.nodes[0], &aws.nodes[1]);
        acme::create(&hub).await?;
        tokio::try_join!(shop.deploy(&hub), blog.deploy(&hub))?;
        shop.await_served(asleep).await?;
        blog.await_served(asleep).await?;
        let untouched = blog.footprint(&aws).await?;

        asleep.agent.stop().await?;
        hub.api.delete(&shop.path()).await?;
        acme::await_gone(&hub, &shop.path()).await?;
        hub.kill().await?;
        for node in [awake, asleep] {
            age_ledger(node)?;
        }
        eventually("the cluster has forgotten the app", async || {
            let keys = aws.consul().get("/kv/nomadpaas/?keys").await?.to_string();
            ensure!(!keys.contains("shop"), "{keys}");
            ensure!(!holds(awake, shop), "the writer's ledger has it");
            Ok(())
        })
        .await?;

        awake.agent.stop().await?;
        assert!(holds(asleep, shop));
        asleep.agent.start()?;
        await_lock(&aws, asleep).await?;
        shop.await_removed(&aws).await?;
        assert!(!holds(asleep, shop) && holds(asleep, blog) && holds(awake, blog));

        hub.start().await?;
        blog.await_phase(&hub, "healthy").await?;
        shop.await_removed(&aws).await?;
        assert_eq!(hub.api.status(&shop.path()).await?, 404);
        assert_eq!(blog.footprint(&aws).await?, untouched);
        Ok(())
    });
}

fn holds(node: &Node, app: App) -> bool {
    node.agent.data_dir.join(format!("ledger/app.acme.default.{}.json", app.name)).exists()
}

/// Backdates every intent in the agent's cache by a week.
fn age_ledger(node: &Node) -> Result<()> {
    let then = SystemTime::now() - Duration::from_hours(7 * 24);
    for entry in fs::read_dir(node.agent.data_dir.join("ledger"))? {
        File::open(entry?.path())?.set_modified(then)?;
    }
    Ok(())
}
