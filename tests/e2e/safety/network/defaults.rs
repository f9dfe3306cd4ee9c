//! What an agent with no settings closes, and what it says where it cannot.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::symlink;
use std::time::Duration;

use anyhow::{Context, ensure};
use nomadpaas_lab::{self as lab, Backend, ClusterSpec, Part, eventually, programs, throughout};
use serde_json::json;

use super::{ACME, GLOBEX, create_tenants, shell, shop};
use crate::acme::items;
use crate::isolation::workloads::Workload;

const SECOND_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 9, 3);
const DOCKER_NETWORK: &str = "br-0a1b2c3d4e5f";

/// Longer than the agent takes between two looks at its table.
const A_FEW_PASSES: Duration = Duration::from_secs(7);

#[test]
fn with_no_settings_a_tenant_reaches_no_other_tenant_no_server_and_no_second_address() {
    lab::run(async |lab| {
        let vault = lab.vault().await?;
        let spec = ClusterSpec::new("aws").nodes(3).vault(&vault);
        let (hub, aws) = tokio::try_join!(lab.hub(), lab.cluster(spec))?;
        let [servers, home, other] = &aws.nodes[..] else { unreachable!() };

        // The first machine keeps only the servers, so no list of nodes has its address.
        servers.daemon(Part::Nomad).stop().await?;
        let nodes = aws.nomad().get("/nodes").await?;
        let id = items(&nodes).find(|it| it["Name"] == servers.name());
        let id = id.and_then(|it| it["ID"].as_str()).context("it is not listed")?;
        aws.nomad().post(&format!("/node/{id}/purge"), &json!({})).await?;
        shell(other, &format!("ip address add {SECOND_ADDRESS}/16 dev eth0")).await?;
        shell(home, &format!("ip link add {DOCKER_NETWORK} type bridge")).await?;

        hub.cli(["cluster", "create", "aws"]).await?.success()?;
        for node in [home, other] {
            node.agent.join(hub.cli(["cluster", "join-token", "aws"]).await?.success()?.trim())?;
        }
        hub.await_state("aws", "online").await?;
        create_tenants(&hub).await?;
        tokio::try_join!(
            ACME.deploy(&hub, "shop", shop(ACME)),
            GLOBEX.deploy(&hub, "shop", shop(GLOBEX))
        )?;

        let find = async |node, env: super::Env| {
            Workload::find(&aws, node, &env.namespace(), "shop--web").await
        };
        let (acme, far) = (find(home, ACME).await?, find(other, GLOBEX).await?.host_port()?);
        let outside = Backend::start("outside").await?;
        let calls = [
            ("the outside", outside.address, true),
            ("its own replica", find(other, ACME).await?.host_port()?, true),
            ("an open port at a second address", SocketAddr::from((SECOND_ADDRESS, 80)), true),
            ("globex", find(home, GLOBEX).await?.address()?, false),
            ("globex on another node", far, false),
            ("another port at a second address", (SECOND_ADDRESS, 8080).into(), false),
            ("Nomad's server", aws.nomad().address, false),
            ("Consul's server", aws.consul().address, false),
            ("Vault", vault.api.address, false),
        ];
        for port in [80, 8080] {
            let serve =
                format!("busybox-static httpd -p {SECOND_ADDRESS}:{port} -h /run >/dev/null 2>&1");
            shell(other, &serve).await?;
        }
        acme.await_calls(&calls.map(|(name, to, is_open)| (name.to_owned(), to, is_open))).await?;
        let rule = format!("nft list table inet nomadpaas | grep '{DOCKER_NETWORK}.*drop'");
        shell(home, &rule).await?;
        hub.await_state("aws", "online").await?;

        let key = format!("/kv/nomadpaas/aws/nodes/{}", other.name());
        aws.consul().delete(&key).await?;
        eventually("the node has published its address again", async || {
            aws.consul().get(&key).await
        })
        .await
        .map(drop)
    });
}

#[test]
fn a_node_that_cannot_have_a_firewall_degrades_its_cluster_from_the_second_tenant_on() {
    lab::run(async |lab| {
        let path = lab.dir().join("programs");
        fs::create_dir(&path)?;
        symlink(programs::find("nsenter")?, path.join("nsenter"))?;
        let spec = ClusterSpec::new("aws").agent_env("PATH", path.display().to_string());
        let (hub, [aws]) = lab.fleet([spec]).await?;
        create_tenants(&hub).await?;
        ACME.deploy(&hub, "shop", shop(ACME)).await?;
        throughout(A_FEW_PASSES, "one tenant needs no firewall", async || {
            let member = hub.fleet_member("aws").await?;
            ensure!(member["state"] == "online", "{member}");
            Ok(())
        })
        .await?;

        GLOBEX.submit(&hub, "shop", shop(GLOBEX)).await?;
        hub.await_problem("aws", "install nftables").await?;

        aws.node().agent.configure("firewall.enabled = false")?;
        hub.await_state("aws", "online").await.map(drop)
    });
}

#[test]
fn a_node_that_runs_tenants_and_has_no_agent_degrades_its_cluster_until_it_joins() {
    lab::run(async |lab| {
        let (hub, aws) =
            tokio::try_join!(lab.hub(), lab.cluster(ClusterSpec::new("aws").nodes(2)))?;
        hub.cli(["cluster", "create", "aws"]).await?.success()?;
        let token = async || hub.cli(["cluster", "join-token", "aws"]).await?.success();
        aws.nodes[0].agent.join(token().await?.trim())?;
        hub.await_state("aws", "online").await?;
        create_tenants(&hub).await?;
        for env in [ACME, GLOBEX] {
            env.submit(&hub, "shop", shop(env)).await?;
        }
        hub.await_problem("aws", &format!("have no agent: {};", aws.nodes[1].name())).await?;

        aws.nodes[1].agent.join(token().await?.trim())?;
        hub.await_state("aws", "online").await.map(drop)
    });
}
