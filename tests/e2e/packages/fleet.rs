//! From bare machines to a served app, by the steps of `docs/operators/install.md`, and then
//! through a power cut, an upgrade, a new token and a hang.

use std::fs;

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::{self as lab, Cluster, ClusterSpec, Machine, eventually, under_load};
use serde_json::json;

use super::{package, property, refused};
use crate::acme::App;
use crate::manual;

const SHOP: App = App::new("shop", &["aws"]);
const AGENT: &str = "nomadpaas-agent";
const ROUTES: &str = "/var/lib/nomadpaas-edge/nomadpaas.yml";

/// Checks that the firewall's table has the container's MAC address, which only root can read from
/// CNI's results.
const KNOWS_THE_CONTAINER: &str = r#"
    mac=$(grep -oh '"mac":"[^"]*"' /var/lib/cni/results/* | tail -1 | cut -d'"' -f4)
    nft list table inet nomadpaas | grep "$mac""#;

struct Fleet {
    hub: Machine,
    node: Machine,
    aws: Cluster,
}

#[test]
fn an_installed_fleet_serves_through_a_power_cut_an_upgrade_and_a_frozen_agent() {
    lab::run(async |lab| {
        let (hub, aws, (), ()) = tokio::try_join!(
            lab.machine("hub"),
            lab.cluster(ClusterSpec::new("aws")),
            package(lab, 1, &["deb"]),
            package(lab, 2, &["deb"]),
        )?;
        fs::write(lab.served().join("shop.yaml"), SHOP.yaml())?;
        let fleet = Fleet { hub, node: lab.machine_on(aws.node()).await?, aws };

        fleet.install().await?;
        let footprint = SHOP.footprint(&fleet.aws).await?;
        fleet.check_rights().await?;
        fleet.boot_without_the_hub().await?;
        under_load(&fleet.aws.nodes, &SHOP.host(), "an upgrade", fleet.upgrade()).await?;
        under_load(&fleet.aws.nodes, &SHOP.host(), "a new token", fleet.rotate()).await?;
        under_load(&fleet.aws.nodes, &SHOP.host(), "a hang", fleet.freeze()).await?;
        assert_eq!(SHOP.footprint(&fleet.aws).await?, footprint, "nothing was restarted");
        Ok(())
    });
}

impl Fleet {
    async fn install(&self) -> Result<()> {
        let (address, nomad, consul) = (self.hub.address(), self.aws.nomad(), self.aws.consul());
        let start_hub = format!(
            "dpkg --install /srv/1/nomadpaas_*.deb /srv/1/nomadpaas-hub_*.deb
            sed -i 's/^#quicListen/quicListen/; s/^#advertise.*/advertise = [\"{address}:4700\"]/' \
              /etc/nomadpaas/hub.toml
            systemctl enable --now nomadpaas-hub
            nomadpaas login 127.0.0.1:4700 </var/lib/nomadpaas-hub/admin.key
            nomadpaas cluster create aws"
        );
        self.hub.run(&start_hub).await?;
        let token = self.hub.run("nomadpaas cluster join-token aws").await?;

        // No address is given, and the lab's servers are not on loopback.
        let join = format!(
            "dpkg --install /srv/1/nomadpaas-agent_*.deb
            NOMAD_TOKEN={} CONSUL_HTTP_TOKEN={} nomadpaas-agent join {token}",
            nomad.token, consul.token
        );
        self.node.run(&join).await?;
        let mut steps = manual::examples("docs/operators/install.md")?.into_iter();
        let start_traefik = steps.find(|step| step.text.contains("traefik.service"));
        self.node.run(&start_traefik.context("no step starts Traefik")?.text).await?;

        let deploy = "
            nomadpaas tenant create acme --domain acme.example --rate-limit 0
            nomadpaas deploy -f /srv/shop.yaml --tenant acme --wait
            runuser -u nomadpaas-hub -- \
              nomadpaas-hub backup /var/lib/nomadpaas-hub/backup --config /etc/nomadpaas/hub.toml";
        self.hub.run(deploy).await?;
        SHOP.await_served(self.aws.node()).await?;
        let doctor = self.node.run("NOMAD_TOKEN=stale nomadpaas-agent doctor").await;
        doctor.context("it checks what `join` saved")?;
        self.await_sound_agent().await
    }

    /// The agent is linked and the writer, and finds no fault with its firewall.
    async fn await_sound_agent(&self) -> Result<()> {
        eventually("the agent is at work", async || {
            let status = self.node.run("nomadpaas-agent status").await?;
            let is_at_work = ["connected at", "writer   aws-1", "jobs     healthy"];
            ensure!(is_at_work.iter().all(|line| status.contains(line)), "{status}");
            ensure!(!status.contains("problem"), "{status}");
            Ok(())
        })
        .await
    }

    async fn check_rights(&self) -> Result<()> {
        const ONLY_NET_ADMIN: &str = "CapEff:\t0000000000001000";

        let pid = property(&self.node, AGENT, "MainPID").await?;
        let process = self.node.run(&format!("cat /proc/{pid}/{{status,environ}}")).await?;
        assert!(process.contains(ONLY_NET_ADMIN) && !process.contains("Uid:\t0\t"), "{process}");
        assert!(!process.contains(&self.aws.nomad().token), "a token is in its environment");

        let probe = async || self.node.run(KNOWS_THE_CONTAINER).await;
        eventually("the firewall knows the container", probe).await?;
        self.node.run("systemctl is-active nomadpaas-cni.service").await?;

        // Once the file holds keys, only its group can read it.
        assert_eq!(self.node.run(&format!("stat -c %G {ROUTES}")).await?, "nomadpaas-edge\n");
        for (user, file) in [
            ("nobody", ROUTES),
            ("nobody", "/var/lib/nomadpaas-agent/keyring.json"),
            (AGENT, "/etc/nomadpaas/credentials/nomad-token"),
        ] {
            let read = format!("test -s {file}; runuser --user {user} cat {file}");
            refused(&self.node, &read, "Permission denied").await?;
        }
        Ok(())
    }

    async fn boot_without_the_hub(&self) -> Result<()> {
        self.hub.power_off().await?;
        self.node.run("systemctl stop nomadpaas-cni.socket").await?;
        let misses_it = async || self.node.run("nomadpaas-agent status | grep cni.socket").await;
        eventually("the agent reports that it cannot read CNI's results", misses_it).await?;
        self.node.run("systemctl stop nomadpaas-agent").await?;
        SHOP.is_served(self.aws.node()).await?;
        self.node.run(KNOWS_THE_CONTAINER).await.context("the firewall stays as it was")?;

        // A real boot loses the table. Without the file, only the agent can bring the routes back.
        self.node.run(&format!("nft delete table inet nomadpaas; rm {ROUTES}")).await?;
        self.node.power_off().await?;
        assert!(SHOP.is_served(self.aws.node()).await.is_err(), "Traefik went with the machine");
        self.node.power_on().await?;
        SHOP.await_served(self.aws.node()).await?;
        self.check_rights().await?;

        self.hub.power_on().await?;
        self.await_sound_agent().await
    }

    async fn upgrade(&self) -> Result<()> {
        for (machine, name) in [(&self.hub, "nomadpaas-hub"), (&self.node, AGENT)] {
            let config = async || machine.run("cat /etc/nomadpaas/*.toml").await;
            let (old_config, old_pid) =
                (config().await?, property(machine, name, "MainPID").await?);

            machine.run(&format!("dpkg --install /srv/2/{name}_*.deb")).await?;

            let pid = property(machine, name, "MainPID").await?;
            assert_ne!(pid, old_pid);
            let program = machine.run(&format!("readlink /proc/{pid}/exe")).await?;
            assert_eq!(program.trim(), format!("/usr/bin/{name}"), "the new file runs");
            assert_eq!(config().await?, old_config);
            machine.run(&format!("systemctl reload {name}")).await?;
        }
        self.await_sound_agent().await?;
        let app = async || self.hub.run("nomadpaas status shop --tenant acme | grep healthy").await;
        eventually("the hub still has the app", app).await.map(drop)
    }

    async fn rotate(&self) -> Result<()> {
        let made = self.aws.nomad().post("/acl/token", &json!({"Type": "management"})).await?;
        let token = made["SecretID"].as_str().context("a token has a secret")?;
        self.node.run(&format!("echo {token} >/etc/nomadpaas/credentials/nomad-token")).await?;

        let has_it = format!(
            "grep {token} /run/credentials/{AGENT}.service/nomad-token; systemctl is-active {AGENT}"
        );
        eventually("the agent has the new token", async || self.node.run(&has_it).await).await?;
        self.await_sound_agent().await
    }

    async fn freeze(&self) -> Result<()> {
        let frozen = property(&self.node, AGENT, "MainPID").await?;
        self.node.run(&format!("kill -STOP {frozen}")).await?;

        let replaced = format!(
            "test ! -e /proc/{frozen}
            journalctl --unit {AGENT} | grep 'Killing process {frozen} .* SIGABRT'
            systemctl is-active {AGENT}"
        );
        eventually("the watchdog replaces it", async || self.node.run(&replaced).await).await?;
        self.await_sound_agent().await
    }
}
