//! Every agent serves an edge; exactly one of them writes to the cluster.

use anyhow::{Context, Result, bail, ensure};
use nomadpaas_lab::{self as lab, Cluster, ClusterSpec, Hub, Node, Part, eventually};

use crate::acme::{self, App, items};

#[test]
fn the_other_agent_takes_over_when_the_writer_stops_or_is_killed() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws").nodes(2)]).await?;
        let shop = App::new("shop", &["aws"]);
        acme::create(&hub).await?;
        shop.deploy(&hub).await?;
        for node in &aws.nodes {
            shop.await_served(node).await?;
        }
        let deployed = shop.footprint(&aws).await?;

        let (first, second) = roles(&hub, &aws).await?;
        first.agent.stop().await?;
        await_writer(&hub, &aws, second).await?;
        shop.await_phase(&hub, "healthy").await?;
        assert_eq!(shop.footprint(&aws).await?, deployed, "a new writer rewrites nothing");

        // The first agent misses this update, and must not undo it when its turn comes.
        let shop = shop.updated();
        shop.deploy(&hub).await?;
        let updated = shop.footprint(&aws).await?;
        hub.kill().await?;
        second.agent.kill().await?;
        first.agent.start()?;
        let blog = App::new("blog", &["aws"]);
        await_lock(&aws, first).await?;
        shop.await_served(first).await?;

        hub.start().await?;
        await_writer(&hub, &aws, first).await?;
        second.agent.start()?;
        blog.deploy(&hub).await?;
        for node in &aws.nodes {
            shop.await_served(node).await?;
            blog.await_served(node).await?;
        }
        assert_eq!(writer(&hub, &aws).await?.name(), first.name());
        assert_eq!(shop.footprint(&aws).await?, updated);
        Ok(())
    });
}

#[test]
fn a_writer_that_was_paused_undoes_nothing_and_catches_up_without_the_hub() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws").nodes(2)]).await?;
        let (shop, blog) = (App::new("shop", &["aws"]), App::new("blog", &["aws"]));
        let news = App::new("news", &["aws"]);
        acme::create(&hub).await?;
        tokio::try_join!(shop.deploy(&hub), blog.deploy(&hub))?;
        let (paused, other) = roles(&hub, &aws).await?;

        // Cut off first, so that no intent waits in its socket for it to wake.
        paused.cut_off(Part::Agent).await?;
        paused.agent.pause()?;
        await_writer(&hub, &aws, other).await?;
        let shop = shop.updated();
        hub.api.delete(&blog.path()).await?;
        tokio::try_join!(shop.deploy(&hub), news.deploy(&hub))?;
        acme::await_gone(&hub, &blog.path()).await?;
        let updated = shop.footprint(&aws).await?;
        hub.kill().await?;

        paused.agent.resume()?;
        eventually("it knows that it was replaced", async || {
            ensure!(paused.agent.log()?.contains("lost the writer lock"), "it does not say so");
            Ok(())
        })
        .await?;
        // The paused agent gets the lock again, and has to catch up from Consul without the hub.
        other.agent.stop().await?;
        await_lock(&aws, paused).await?;
        news.await_served(paused).await?;
        blog.await_removed(&aws).await?;
        crate::site::await_status(paused, "revision 2\n  jobs     healthy").await?;
        assert_eq!(shop.footprint(&aws).await?, updated);
        shop.await_served(paused).await
    });
}

#[test]
fn an_agent_that_may_not_write_only_serves_its_edge() {
    lab::run(async |lab| {
        let spec = ClusterSpec::new("aws").nodes(2).agent_config("writer = false");
        let (hub, aws) = tokio::try_join!(lab.hub(), lab.cluster(spec))?;
        aws.nodes[1].agent.configure("")?;
        hub.enrol(&aws).await?;
        let shop = App::new("shop", &["aws"]);
        acme::create(&hub).await?;
        shop.deploy(&hub).await?;

        assert_eq!(writer(&hub, &aws).await?.name(), "aws-2");
        shop.await_served(&aws.nodes[0]).await?;

        aws.nodes[1].agent.stop().await?;
        hub.await_state("aws", "degraded").await?;
        assert!(writer(&hub, &aws).await.is_err(), "aws-1 took the lock");
        shop.is_served(&aws.nodes[0]).await
    });
}

/// Of two nodes, the writer and the other.
pub async fn roles<'a>(hub: &Hub, cluster: &'a Cluster) -> Result<(&'a Node, &'a Node)> {
    let writer = eventually("there is a writer", async || writer(hub, cluster).await).await?;
    let other = cluster.nodes.iter().find(|node| node.name() != writer.name());
    Ok((writer, other.context("there are two nodes")?))
}

/// The one node that `/fleet` shows as the writer.
async fn writer<'a>(hub: &Hub, cluster: &'a Cluster) -> Result<&'a Node> {
    let member = hub.fleet_member(&cluster.name).await?;
    let writes = |node: &&Node| {
        items(&member["agents"])
            .any(|agent| agent["node"] == node.name() && agent["writer"] == true)
    };
    match cluster.nodes.iter().filter(writes).collect::<Vec<_>>()[..] {
        [node] => Ok(node),
        _ => bail!("not exactly one writer: {member}"),
    }
}

async fn await_writer(hub: &Hub, cluster: &Cluster, node: &Node) -> Result<()> {
    eventually(&format!("{} is the writer", node.name()), async || {
        match writer(hub, cluster).await?.name() {
            name if name == node.name() => Ok(()),
            other => bail!("{other} is"),
        }
    })
    .await
}

/// Waits until a node holds a lock under the platform's prefix, as Consul sees it.
pub async fn await_lock(cluster: &Cluster, node: &Node) -> Result<()> {
    eventually(&format!("{} holds the lock", node.name()), async || {
        let keys = cluster.consul().get("/kv/nomadpaas/?recurse").await?;
        let holder = items(&keys).find_map(|key| key["Session"].as_str()).context("no lock")?;
        match &cluster.consul().get(&format!("/session/info/{holder}")).await?[0] {
            session if session["Node"] == node.name() => Ok(()),
            session => bail!("{session}"),
        }
    })
    .await
}
