//! No request fails through any fault of the control plane, although replicas move meanwhile.

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::{self as lab, Cluster, ClusterSpec, Hub, Lab, Node, eventually, under_load};
use serde_json::Value;

use super::await_reconnection;
use super::shop::{self, SHOP, move_a_replica};
use crate::acme::{self, App, items};

const BLOG: App = App::new("blog", &["aws"]);
const WIKI: App = App::new("wiki", &["aws"]);

#[test]
fn no_request_fails_when_the_hub_the_writer_or_both_are_killed() {
    lab::run(async |lab| {
        let site = Site::start(lab).await?;
        site.survives("the hub is killed", site.kill_the_hub()).await?;
        site.survives("the writer is killed", site.kill_the_writer()).await?;
        site.survives("both are killed", site.kill_both()).await
    });
}

#[test]
fn no_request_fails_when_the_link_is_cut_or_lossy_or_the_hub_loses_its_state() {
    lab::run(async |lab| {
        let site = Site::start(lab).await?;
        site.survives("the link is cut", site.cut_the_link()).await?;
        site.survives("a fifth of the packets are lost", site.lose_packets()).await?;
        site.survives("an old backup is restored", site.restore_an_old_backup()).await?;
        site.survives("the store is lost", site.lose_the_store()).await
    });
}

struct Site {
    hub: Hub,
    aws: Cluster,
}

impl Site {
    async fn start(lab: &Lab) -> Result<Self> {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws").nodes(2)]).await?;
        acme::create(&hub).await?;
        shop::deploy(&hub, &aws, 1).await?;
        Ok(Self { hub, aws })
    }

    /// Keeps both nodes under load through `fault`, and until all is well again.
    async fn survives(&self, what: &str, fault: impl Future<Output = Result<()>>) -> Result<()> {
        let (Self { hub, aws }, fault) = (self, Box::pin(fault));
        under_load(&aws.nodes, &SHOP.host(), what, async {
            fault.await?;
            await_reconnection(hub, aws).await?;
            shop::await_routed(aws, &aws.nodes).await?;
            SHOP.await_phase(hub, "healthy").await.map(drop)
        })
        .await
    }

    async fn kill_the_hub(&self) -> Result<()> {
        self.hub.kill().await?;
        move_a_replica(&self.aws, &self.aws.nodes).await?;
        self.hub.start().await
    }

    /// The dead agent's proxy stays under load, with a route to a replica that is gone.
    async fn kill_the_writer(&self) -> Result<()> {
        let (writer, other) = self.writer_and_other().await?;
        writer.agent.kill().await?;
        move_a_replica(&self.aws, [other]).await?;
        eventually("the hub sees only the other agent, as the writer", async || {
            let member = self.hub.fleet_member("aws").await?;
            let [agent] = items(&member["agents"]).collect::<Vec<_>>()[..] else {
                anyhow::bail!("{member}");
            };
            ensure!(agent["node"] == other.name() && agent["writer"] == true, "{member}");
            Ok(())
        })
        .await?;
        writer.agent.start()
    }

    async fn kill_both(&self) -> Result<()> {
        let (writer, other) = self.writer_and_other().await?;
        tokio::try_join!(self.hub.kill(), writer.agent.kill())?;
        move_a_replica(&self.aws, [other]).await?;
        writer.agent.start()?;
        shop::await_routed(&self.aws, [writer]).await?;
        self.hub.start().await
    }

    async fn cut_the_link(&self) -> Result<()> {
        self.aws.cut_off().await?;
        move_a_replica(&self.aws, &self.aws.nodes).await?;
        self.hub.await_state("aws", "offline").await?;
        self.aws.reconnect().await
    }

    /// The hub restarts, so that the agents have to shake hands through the loss as well.
    async fn lose_packets(&self) -> Result<()> {
        let Self { hub, aws } = self;
        aws.degrade_link().await?;
        hub.kill().await?;
        hub.start().await?;
        let deploy = async {
            await_reconnection(hub, aws).await?;
            BLOG.deploy(hub).await
        };
        tokio::try_join!(move_a_replica(aws, &aws.nodes), deploy)?;
        let lost = aws.mend_link().await?;
        ensure!(lost > 0, "no packet was lost");
        Ok(())
    }

    async fn restore_an_old_backup(&self) -> Result<()> {
        let Self { hub, aws } = self;
        hub.command(["backup", "hub.backup"]).await?.success()?;
        let blog = BLOG.updated();
        tokio::try_join!(shop::deploy(hub, aws, 2), blog.deploy(hub), WIKI.deploy(hub))?;
        let jobs = self.jobs().await?;

        hub.kill().await?;
        hub.command(["restore", "--replace", "hub.backup"]).await?.success()?;
        hub.start().await?;
        move_a_replica(aws, &aws.nodes).await?;
        self.has_recovered(&jobs).await
    }

    async fn lose_the_store(&self) -> Result<()> {
        let Self { hub, aws } = self;
        let (jobs, tenant) = (self.jobs().await?, hub.api.get("/tenants/acme").await?);
        hub.kill().await?;
        hub.lose_all_but(&["hub.key", "admin.key"])?;
        hub.start().await?;
        move_a_replica(aws, &aws.nodes).await?;
        self.has_recovered(&jobs).await?;
        assert_eq!(hub.api.get("/tenants/acme").await?["id"], tenant["id"]);
        Ok(())
    }

    /// The hub knows every app's last revision again, and has touched no job.
    async fn has_recovered(&self, jobs: &[Value]) -> Result<()> {
        for (app, revision) in [(SHOP, 2), (BLOG, 2), (WIKI, 1)] {
            let is_back = |app: &Value| app["revision"] == revision && app["phase"] == "healthy";
            acme::await_app(&self.hub, app.name, is_back).await?;
        }
        assert_eq!(self.jobs().await?, jobs);
        BLOG.updated().is_served(self.aws.node()).await?;
        WIKI.is_served(self.aws.node()).await
    }

    /// What changes when a job is registered anew or stopped.
    async fn jobs(&self) -> Result<Vec<Value>> {
        let mut indexes = Vec::new();
        for app in [SHOP, BLOG, WIKI] {
            indexes.push(app.footprint(&self.aws).await?["index"].take());
        }
        Ok(indexes)
    }

    async fn writer_and_other(&self) -> Result<(&Node, &Node)> {
        let member = self.hub.fleet_member("aws").await?;
        let writer = items(&member["agents"]).find(|agent| agent["writer"] == true);
        let (writer, nodes) = (writer.with_context(|| member.to_string())?, &self.aws.nodes);
        let index = usize::from(writer["node"] == nodes[1].name());
        Ok((&nodes[index], &nodes[1 - index]))
    }
}
