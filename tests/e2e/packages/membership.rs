//! `join` and `leave`, on a node that runs Caddy and is never the writer.

use std::fs;

use anyhow::{Result, ensure};
use nomadpaas_lab::{self as lab, Cluster, ClusterSpec, Hub, Machine, Node, eventually};
use serde_json::json;

use super::{package, property, refused};
use crate::acme::{self, App, items};

const SHOP: App = App::new("shop", &["aws"]);

const START_CADDY: &str = "
    cd /usr/share/nomadpaas-agent/caddy
    install -D --mode 644 caddy.json /etc/caddy/caddy.json
    cp caddy.service /etc/systemd/system
    systemctl enable --now caddy
    sed -i 's/^#caddyAdmin/caddyAdmin/' /etc/nomadpaas/agent.toml";

#[test]
fn a_node_joins_only_with_what_it_needs_and_leaves_with_or_without_its_workloads() {
    lab::run(async |lab| {
        let (hub, aws, ()) = tokio::try_join!(
            lab.hub(),
            lab.cluster(ClusterSpec::new("aws").nodes(2)),
            package(lab, 1, &["deb"]),
        )?;
        let (writer, node) = (&aws.nodes[0], &aws.nodes[1]);
        hub.cli(["cluster", "create", "aws"]).await?.success()?;
        let once = hub.cli(["cluster", "join-token", "aws", "--uses", "1"]).await?.success()?;
        let spent = once.trim();
        writer.agent.join(spent)?;

        let machine = &lab.machine_on(node).await?;
        machine.run("dpkg --install /srv/1/nomadpaas-agent_*.deb").await?;
        machine.run(START_CADDY).await?;
        let admin = format!(
            "NOMAD_ADDR={} NOMAD_TOKEN={} CONSUL_HTTP_ADDR={} CONSUL_HTTP_TOKEN={}",
            node.nomad().url(),
            aws.nomad().token,
            aws.consul().url(),
            aws.consul().token
        );
        machine.run(&format!("{admin} nomadpaas-agent setup --cluster aws --out tokens")).await?;
        let join = |token: &str| {
            format!("env $(<tokens/reader.env) nomadpaas-agent join --role reader {token}")
        };

        let good = token(&hub, "aws").await?;
        hub.cli(["cluster", "create", "gone"]).await?.success()?;
        let foreign = token(&hub, "gone").await?;
        hub.api.delete("/clusters/gone").await?;
        let mark = async || aws.nomad().get("/namespace/nomadpaas").await;
        eventually("the writer has marked its Nomad", mark).await?;
        let config = machine.run("cat /etc/nomadpaas/agent.toml").await?;
        for (script, reason) in [
            (join("not-a-token"), "the join token is not valid"),
            (format!("runuser --user nobody nomadpaas-agent join {good}"), "as root"),
            (format!("nomadpaas-agent join {good}"), "no token is set for"),
            (format!("{admin} nomadpaas-agent join {spent}"), "the hub refused"),
            (format!("{admin} nomadpaas-agent join {foreign}"), "the cluster aws, not to gone"),
            ("nomadpaas-agent leave --drain".to_owned(), "has not joined"),
        ] {
            refused(machine, &script, reason).await?;
            assert_eq!(machine.run("cat /etc/nomadpaas/agent.toml").await?, config);
            ensure_no_member(machine).await?;
        }

        machine.run(&join(&good)).await?;
        deploy_beside(writer, &hub, &aws).await?;
        SHOP.await_served(node).await?;
        let footprint = SHOP.footprint(&aws).await?;

        // Again, as a tool that converges would: the tokens are already there.
        let pid = property(machine, "nomadpaas-agent", "MainPID").await?;
        machine.run(&format!("nomadpaas-agent join {good}")).await?;
        assert_eq!(property(machine, "nomadpaas-agent", "MainPID").await?, pid);
        refused(machine, &format!("{admin} nomadpaas-agent join {foreign}"), "leave").await?;
        refused(machine, "nomadpaas-agent leave --drain", "denied").await?;
        machine.run("systemctl is-active nomadpaas-agent").await?;

        refused(machine, "nomadpaas-agent leave", "tenants' workloads run here").await?;
        assert!(has_firewall(machine).await?, "what keeps running stays confined");

        machine.run("nomadpaas-agent leave --force").await?;
        ensure_no_member(machine).await?;
        SHOP.is_served(node).await?;
        assert!(!has_firewall(machine).await?, "no table is left to shut new containers in");
        let agents = hub.api.get("/clusters/aws/agents?name=aws-2").await?;
        assert!(agents["items"][0]["revokedAt"].is_string(), "{agents}");
        assert_eq!(SHOP.footprint(&aws).await?, footprint);

        fs::write(lab.served().join("token"), token(&hub, "aws").await?)?;
        machine.run(&join("- </srv/token")).await?;
        let has_a_table = "test -e /var/lib/nomadpaas-agent/firewall.json";
        eventually("the table is the new agent's", async || machine.run(has_a_table).await).await?;
        machine.run(&format!("{admin} nomadpaas-agent leave --drain")).await?;
        ensure_no_member(machine).await?;
        assert!(!has_firewall(machine).await?);
        machine.run("test ! -e /var/lib/nomadpaas-edge/nomadpaas.yml").await?;
        assert_ne!(SHOP.footprint(&aws).await?["allocations"], footprint["allocations"]);
        SHOP.await_served(writer).await?;

        // An empty node leaves only once no tenant's workload can land on it.
        set_eligibility(&aws, node, "eligible").await?;
        machine.run(&join(&good)).await?;
        refused(machine, "nomadpaas-agent leave", "cannot make this node ineligible").await?;
        assert!(
            machine
                .run(&format!("{admin} nomadpaas-agent leave"))
                .await?
                .contains("places nothing")
        );
        ensure_no_member(machine).await
    });
}

async fn token(hub: &Hub, cluster: &str) -> Result<String> {
    Ok(hub.cli(["cluster", "join-token", cluster]).await?.success()?.trim().to_owned())
}

/// Deploys the shop on any node but `avoided`.
async fn deploy_beside(avoided: &Node, hub: &Hub, aws: &Cluster) -> Result<()> {
    set_eligibility(aws, avoided, "ineligible").await?;
    acme::create(hub).await?;
    SHOP.deploy(hub).await?;
    set_eligibility(aws, avoided, "eligible").await
}

async fn set_eligibility(aws: &Cluster, node: &Node, eligibility: &str) -> Result<()> {
    let nodes = aws.nomad().get("/nodes").await?;
    let id = items(&nodes).find(|it| it["Name"] == node.name()).and_then(|it| it["ID"].as_str());
    let path = format!("/node/{}/eligibility", id.unwrap_or_default());
    aws.nomad().post(&path, &json!({"Eligibility": eligibility})).await.map(drop)
}

async fn has_firewall(machine: &Machine) -> Result<bool> {
    Ok(machine.run("nft list tables").await?.contains("inet nomadpaas"))
}

async fn ensure_no_member(machine: &Machine) -> Result<()> {
    for (name, expected) in [("UnitFileState", "disabled"), ("ActiveState", "inactive")] {
        assert_eq!(property(machine, "nomadpaas-agent", name).await?, expected);
    }
    let secrets = "find /etc/nomadpaas /var/lib -type f -path '*/nomadpaas*' \
        '(' -name '*-token' -o -name enrolment.json -o -path '*/ledger/*' ')'";
    let left = machine.run(secrets).await?;
    ensure!(left.is_empty(), "{left}");
    Ok(())
}
