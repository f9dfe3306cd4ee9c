//! An agent never treats an unreachable Nomad or Consul as an empty one.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use anyhow::{Result, ensure};
use nomadpaas_lab::{self as lab, ClusterSpec, Node, Part, eventually, throughout};

use crate::acme::{self, App};

#[test]
fn an_unreachable_nomad_shows_in_the_fleet_costs_no_route_and_is_retried() {
    outage_of(Part::Nomad);
}

#[test]
fn an_unreachable_consul_shows_in_the_fleet_costs_no_route_and_is_retried() {
    outage_of(Part::Consul);
}

fn outage_of(part: Part) {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let (shop, node) = (App::new("shop", &["aws"]), aws.node());
        acme::create(&hub).await?;
        shop.deploy(&hub).await?;
        shop.await_served(node).await?;
        let routes = route_file(node)?;

        let blamed_and_harmless = async || {
            eventually(&format!("the fleet blames {part:?}"), async || {
                let member = hub.fleet_member("aws").await?;
                let named = member["message"].to_string().contains(&format!("{part:?}"));
                ensure!(member["state"] == "degraded" && named, "{member}");
                Ok(())
            })
            .await?;
            throughout(Duration::from_secs(2), "the routes stayed", async || {
                ensure!(route_file(node)? == routes, "the route file was replaced");
                shop.is_served(node).await
            })
            .await
        };
        node.cut_off(part).await?;
        blamed_and_harmless().await?;
        // An agent that starts now has never seen the cluster.
        node.agent.restart().await?;
        blamed_and_harmless().await?;

        let blog = App::new("blog", &["aws"]);
        blog.submit(&hub).await?;
        node.reconnect(part).await?;
        hub.await_state("aws", "online").await?;
        blog.await_served(node).await?;
        shop.await_served(node).await
    });
}

fn route_file(node: &Node) -> Result<(u64, String)> {
    Ok((fs::metadata(&node.route_file)?.ino(), fs::read_to_string(&node.route_file)?))
}
