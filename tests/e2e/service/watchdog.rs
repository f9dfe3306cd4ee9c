//! systemd's watchdog fires when a loop is stuck, and never because a server is unreachable.

use std::time::Duration;

use anyhow::{Result, ensure};
use nomadpaas_lab::programs::Finished;
use nomadpaas_lab::{self as lab, ClusterSpec, Engine, Node, Part, eventually, throughout, within};

use super::{supervise, supervise_hub};
use crate::acme::{self, App};

const STARVING: &str = "no longer notifying the systemd watchdog";

/// The firewall reads every file in this folder, and reading a pipe never ends.
const PIPE: &str = "/var/lib/cni/results/pipe";

const HAS_TABLE: &str = "nft list table inet nomadpaas";

#[test]
fn only_a_stuck_loop_starves_the_watchdog() {
    lab::run(async |lab| {
        let store = lab.store(Engine::Etcd).await?;
        let spec = ClusterSpec::new("aws").nodes(2).agent_config("firewall.enabled = true");
        let url = store.url();
        let (hub, mut aws) = tokio::try_join!(lab.hub_on(&url), lab.cluster(spec))?;
        let (of_hub, of_agents) =
            (lab.supervisor("hub")?, [lab.supervisor("1")?, lab.supervisor("2")?]);
        supervise(&mut aws, &of_agents);
        let hub = supervise_hub(hub, &of_hub).await?;
        aws.nodes[1].agent.configure("firewall.enabled = false")?;
        hub.enrol(&aws).await?;
        acme::create(&hub).await?;
        App::new("shop", &["aws"]).deploy(&hub).await?;
        let ([of_sound, of_stuck], sound, stuck) = (&of_agents, &aws.nodes[0], &aws.nodes[1]);

        stuck.agent.configure("firewall.enabled = true")?;
        eventually("a reload turns the firewall on", async || shell(stuck, HAS_TABLE).await)
            .await?;

        // Frozen, they take each call and answer none. The hub then has an outage to record.
        store.pause()?;
        sound.daemon(Part::Nomad).pause()?;
        sound.daemon(Part::Consul).pause()?;
        aws.cut_off().await?;
        shell(stuck, &format!("mkdir -p $(dirname {PIPE}) && mkfifo {PIPE}")).await?;

        within(Duration::from_mins(3), "the stuck loop is named", async || {
            let log = stuck.agent.log()?;
            let line = log.lines().find(|line| line.contains(STARVING));
            ensure!(line.is_some_and(|line| line.ends_with(" in firewall")), "{line:?}");
            Ok(())
        })
        .await?;
        for supervisor in [of_stuck, of_sound, &of_hub] {
            supervisor.take();
        }
        throughout(Duration::from_secs(15), "only that agent starves", async || {
            assert_eq!(of_stuck.take(), [""; 0]);
            ensure!(!hub.log()?.contains(STARVING), "the hub starves");
            ensure!(!sound.agent.log()?.contains(STARVING), "the sound agent starves");
            Ok(())
        })
        .await?;
        tokio::try_join!(of_sound.expect(&["WATCHDOG=1"]), of_hub.expect(&["WATCHDOG=1"]))?;

        shell(stuck, &format!("exec 3>{PIPE} && rm {PIPE}")).await?;
        of_stuck.expect(&["WATCHDOG=1"]).await?;
        stuck.agent.configure("firewall.enabled = false")?;
        eventually("a reload turns it off", async || shell(stuck, &format!("! {HAS_TABLE}")).await)
            .await
    });
}

async fn shell(node: &Node, script: &str) -> Result<()> {
    Finished::run(node.command("sh")?.args(["-c", script])).await?.success().map(drop)
}
