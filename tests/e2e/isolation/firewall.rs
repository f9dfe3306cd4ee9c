//! The node firewall. Every address called here is one that the lab itself serves.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::Router;
use nomadpaas_lab::programs::{self, Finished};
use nomadpaas_lab::{
    Backend, Cluster, Hub, Lab, Node, Part, Registration, WEB_IMAGES, eventually, throughout,
};
use tokio::net::TcpListener;
use tokio::process::Command;

use super::workloads::{Call, Workload};
use super::{ACME, GLOBEX, STAGING};

/// The test's own address on the lab's bridge, which is no node's.
const TEST: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 2);

/// No cloud uses this one.
const LINK_LOCAL: Ipv4Addr = Ipv4Addr::new(169, 254, 77, 7);

/// Longer than the agent takes between two looks at its table.
const A_FEW_PASSES: Duration = Duration::from_secs(7);

/// All of the second agent's `PATH`.
pub fn programs(lab: &Lab) -> PathBuf {
    lab.dir().join("programs")
}

/// Gives the second agent the program `name`, which is run through the command `wrapper`.
pub fn install(lab: &Lab, name: &str, wrapper: &str) -> Result<()> {
    let (staged, real) = (programs(lab).join("staged"), programs::find(name)?);
    let script =
        format!("#!/bin/sh\nPATH=/usr/bin:/bin exec {wrapper} {} \"$@\"\n", real.display());
    fs::write(&staged, script)?;
    fs::set_permissions(&staged, fs::Permissions::from_mode(0o755))?;
    Ok(fs::rename(staged, programs(lab).join(name))?)
}

pub async fn check(lab: &Lab, hub: &Hub, aws: &Cluster) -> Result<()> {
    let [first, second] = &aws.nodes[..] else { unreachable!("the cluster has two nodes") };
    serve_the_surroundings(aws).await?;
    let unmanaged = Workload::run(aws, first, "default", 7001).await?;
    let mut callers = Vec::new();
    for node in &aws.nodes {
        let caller = Workload::find(aws, node, &ACME.namespace(), "shop--web").await?;
        callers.push((caller, calls_of_acme(aws, node, &unmanaged).await?));
    }
    let are_confined = async || {
        let [(one, its), (other, others)] = &callers[..] else { unreachable!() };
        tokio::try_join!(one.await_calls(its), other.await_calls(others)).map(drop)
    };
    let (acme, calls) = &callers[0];
    let all_open: Vec<_> = calls.iter().map(|(name, to, _)| (name.clone(), *to, true)).collect();
    acme.await_calls(&all_open).await.context("with no firewall")?;

    for node in &aws.nodes {
        node.agent.configure("[firewall]\nenabled = true\nclosedNetworks = ['fd00:7::/64']")?;
        node.agent.restart().await?;
    }
    says_why_it_cannot_enforce(lab, hub, second).await?;
    are_confined().await?;
    let others = all_open.iter().filter(|(name, ..)| name != "an unmanaged job");
    unmanaged.await_calls(&others.cloned().collect::<Vec<_>>()).await?;
    for node in &aws.nodes {
        let served = async || node.serves("web.default.globex.example", WEB_IMAGES[0]).await;
        eventually("the edge reaches a tenant", served).await?;
    }

    the_edge_ignores_a_planted_backend(aws).await?;

    tokio::try_join!(is_restored(hub, first), is_kept_without_nomad(hub, second))?;
    are_confined().await?;
    a_newcomer_inherits_nothing(aws, acme, &callers[1].0).await?;
    GLOBEX.await_phase(hub, "shop", "healthy").await?;

    first.agent.configure("firewall.enabled = false")?;
    first.agent.restart().await?;
    acme.await_calls(&all_open).await.context("with the firewall off again")
}

/// Web servers that stand for the internet, a link-local service, and resolvers.
async fn serve_the_surroundings(aws: &Cluster) -> Result<()> {
    let mut ip = Command::new(programs::find("ip")?);
    Finished::run(ip.args(["address", "add", &format!("{LINK_LOCAL}/32"), "dev", "lab"]))
        .await?
        .success()?;
    for address in [(TEST, 8000), (LINK_LOCAL, 8000), (LINK_LOCAL, 53)] {
        tokio::spawn(axum::serve(TcpListener::bind(address).await?, Router::new()).into_future());
    }
    for node in &aws.nodes {
        shell(node, &format!("ip route add {LINK_LOCAL}/32 via {TEST}")).await?;
        shell(node, "busybox-static httpd -p 53 -h /run >/dev/null 2>&1").await?;
    }
    Ok(())
}

/// What acme's `web` on `home` tries.
async fn calls_of_acme(aws: &Cluster, home: &Node, unmanaged: &Workload<'_>) -> Result<Vec<Call>> {
    let mut calls = vec![
        ("the outside".to_owned(), (TEST, 8000).into(), true),
        ("a link-local service".to_owned(), (LINK_LOCAL, 8000).into(), false),
        ("a link-local resolver".to_owned(), (LINK_LOCAL, 53).into(), true),
        ("an unmanaged job".to_owned(), unmanaged.host_port()?, false),
        ("Nomad's server".to_owned(), aws.nomad().address, false),
    ];
    for node in &aws.nodes {
        let mut add = |name: &str, to, is_open| {
            calls.push((format!("{name} on {}", node.name()), to, is_open));
        };
        let port = |port| SocketAddr::new(node.web().ip(), port);
        add("Nomad", node.nomad().address, false);
        add("Consul", port(aws.consul().address.port()), false);
        add("the resolver", port(53), true);
        add("the edge", node.web(), true);
        for (env, job) in [(ACME, "shop--api"), (STAGING, "shop--web"), (GLOBEX, "shop--web")] {
            let (namespace, is_own) = (env.namespace(), job == "shop--api");
            let peer = Workload::find(aws, node, &namespace, job).await?;
            add(&format!("the host port of {namespace}"), peer.host_port()?, is_own);
            // Every node's bridge has the same addresses, so another node's have no route.
            if node.name() == home.name() {
                add(&format!("the address of {namespace}"), peer.address()?, is_own);
            }
        }
    }
    Ok(calls)
}

async fn says_why_it_cannot_enforce(lab: &Lab, hub: &Hub, node: &Node) -> Result<()> {
    hub.await_problem("aws", "install nftables").await?;

    let setpriv = programs::find("setpriv")?;
    let confined = format!("{} --bounding-set=-net_admin --inh-caps=-net_admin", setpriv.display());
    install(lab, "nft", &confined)?;
    hub.await_problem("aws", "CAP_NET_ADMIN").await?;
    install(lab, "nft", "")?;

    shell(node, "echo 0 >/proc/sys/net/bridge/bridge-nf-call-iptables").await?;
    hub.await_problem("aws", "bridge-nf-call-iptables").await?;
    shell(node, "echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables").await?;
    hub.await_state("aws", "online").await.map(drop)
}

async fn is_restored(hub: &Hub, node: &Node) -> Result<()> {
    let list = async || shell(node, "nft --stateless list table inet nomadpaas").await;
    let whole = list().await?;
    for damage in ["flush", "delete"] {
        shell(node, &format!("nft {damage} table inet nomadpaas")).await?;
        eventually(&format!("the table is back after a {damage}"), async || {
            ensure!(list().await? == whole, "it differs");
            Ok(())
        })
        .await?;
    }
    crate::events::await_event(hub, "type=firewall.drift", node.name()).await.map(drop)
}

async fn is_kept_without_nomad(hub: &Hub, node: &Node) -> Result<()> {
    // A table that is written again has a new handle.
    let list = async || shell(node, "nft --stateless --handle list table inet nomadpaas").await;
    let written = list().await?;
    let is_untouched = async || {
        let now = list().await?;
        ensure!(now == written, "it was\n{written}and is\n{now}");
        Ok(())
    };
    node.cut_off(Part::Nomad).await?;
    node.agent.stop().await?;
    is_untouched().await?;
    node.agent.start()?;
    hub.await_problem("aws", "not being kept up to date").await?;
    is_untouched().await?;
    node.reconnect(Part::Nomad).await?;
    hub.await_state("aws", "online").await?;
    throughout(A_FEW_PASSES, "the table was left alone", is_untouched).await
}

/// With the first node's agent stopped, globex gets the address and the port that acme just left.
async fn a_newcomer_inherits_nothing(
    aws: &Cluster,
    near: &Workload<'_>,
    far: &Workload<'_>,
) -> Result<()> {
    let node = aws.node();
    let leaver = Workload::run(aws, node, &ACME.namespace(), 7002).await?;
    let (address, port) = (leaver.address()?, leaver.host_port()?);
    let calls =
        |is_open| [("the port".into(), port, is_open), ("the address".into(), address, is_open)];
    let (open, closed) = (calls(true), calls(false));
    tokio::try_join!(near.await_calls(&open), far.await_calls(&open[..1]))?;

    node.agent.stop().await?;
    leaver.stop(aws).await?;
    // CNI hands out addresses in turn, so this stands for its having gone round.
    let SocketAddr::V4(lease) = address else { unreachable!("the bridge has only IPv4") };
    let (ip, previous) = (lease.ip(), Ipv4Addr::from_bits(lease.ip().to_bits() - 1));
    let rewind =
        format!("cd /run/cni/nomad && test ! -e {ip} && printf {previous} >last_reserved_ip.0");
    eventually("the address is free", async || shell(node, &rewind).await).await?;
    let newcomer = Workload::run(aws, node, &GLOBEX.namespace(), 7002).await?;
    ensure!(newcomer.address()? == address, "it was given {}", newcomer.address()?);

    let globex = Workload::find(aws, node, &GLOBEX.namespace(), "shop--web").await?;
    let from_newcomer = [
        ("acme".into(), near.address()?, false),
        ("acme on the other node".into(), far.host_port()?, false),
        ("the outside".into(), (TEST, 8000).into(), true),
    ];
    tokio::try_join!(
        near.await_calls(&closed),
        far.await_calls(&closed[..1]),
        newcomer.await_calls(&from_newcomer),
    )?;
    node.agent.start()?;
    globex.await_calls(&open).await?;
    near.await_calls(&closed).await
}

async fn shell(node: &Node, script: &str) -> Result<String> {
    Finished::run(node.command("sh")?.args(["-c", script])).await?.success()
}

/// An environment's Consul token can register any address under its own services.
async fn the_edge_ignores_a_planted_backend(aws: &Cluster) -> Result<()> {
    let (planted, marker) = (Backend::start("planted").await?, Backend::start("marker").await?);
    let instance = Registration::new("acme--default--shop--web", planted.address);
    aws.consul().put("/catalog/register", &instance.register()).await?;
    super::consul::await_edges(aws, &marker).await?;
    for node in &aws.nodes {
        let routes = fs::read_to_string(&node.route_file)?;
        ensure!(!routes.contains(&planted.address.to_string()), "{} routes to it", node.name());
    }
    aws.consul().put("/catalog/deregister", &instance.deregister()).await.map(drop)
}
