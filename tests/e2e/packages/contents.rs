//! What each format installs, and what it leaves.

use anyhow::{Context, Result};
use nomadpaas_lab::{self as lab, ClusterSpec, Machine};
use serde_json::json;

use super::{package, property};

const NAMES: [&str; 3] = ["nomadpaas", "nomadpaas-hub", "nomadpaas-agent"];
const HUB: &str = "nomadpaas-hub";

#[test]
fn each_format_installs_sound_units_and_none_takes_the_state_with_it() {
    lab::run(async |lab| {
        let (machine, ()) = tokio::try_join!(lab.machine("bare"), package(lab, 1, &[]))?;
        let checked = machine.run("cd /srv/1; sha256sum --check SHA256SUMS").await?;
        assert_eq!(checked.lines().count(), 9, "{checked}");

        machine.run("dpkg --install /srv/1/*.deb").await?;
        check_units(&machine).await?;
        check_configs(&machine).await?;
        let key = start_hub(&machine).await?;
        let packages = NAMES.join(" ");
        machine.run(&format!("dpkg --remove {packages}; test -s /etc/nomadpaas/hub.toml")).await?;
        check_removed(&machine).await?;
        machine.run(&format!("dpkg --purge {packages}; test ! -e /etc/nomadpaas")).await?;

        // Debian's rpm knows of no other package.
        machine.run("rpm --install --nodeps /srv/1/*.rpm").await?;
        assert_eq!(start_hub(&machine).await?, key);
        let old = property(&machine, HUB, "MainPID").await?;
        machine.run("rpm --reinstall --nodeps /srv/1/nomadpaas-hub-*.rpm").await?;
        machine
            .run("systemctl is-active nomadpaas-hub; systemctl is-enabled nomadpaas-hub")
            .await?;
        assert_ne!(property(&machine, HUB, "MainPID").await?, old);
        machine.run(&format!("rpm --erase {packages}; rm -r /etc/nomadpaas")).await?;
        check_removed(&machine).await?;

        let unpack = "
            for archive in /srv/1/*.tar.gz; do tar -xf $archive -C /usr --strip-components 1; done
            systemd-sysusers && systemd-tmpfiles --create nomadpaas-{hub,agent}.conf && systemctl daemon-reload";
        machine.run(unpack).await?;
        assert_eq!(start_hub(&machine).await?, key);
        Ok(())
    });
}

async fn check_units(machine: &Machine) -> Result<()> {
    let verify = "systemd-analyze verify \
        /usr/lib/systemd/system/nomadpaas-* /usr/share/nomadpaas-agent/*/*.service 2>&1";
    assert_eq!(machine.run(verify).await?, "");

    for unit in ["nomadpaas-hub", "nomadpaas-agent", "nomadpaas-cni", "nomadpaas-firewall"] {
        let report = machine.run(&format!("systemd-analyze security {unit}")).await?;
        let verdict = report.lines().last().unwrap_or_default();
        let exposure = verdict.split(' ').find_map(|word| word.parse::<f32>().ok());
        println!("{verdict}");
        assert!(exposure.context("no exposure is given")? <= 2.5, "{report}");
    }
    Ok(())
}

/// Each config is valid as it comes, and with every example in it turned on.
async fn check_configs(machine: &Machine) -> Result<()> {
    let script = r"
        openssl req -x509 -newkey ed25519 -nodes -subj /CN=hub \
          -keyout /etc/nomadpaas/tls.key -out /etc/nomadpaas/tls.crt
        for role in hub agent; do
          nomadpaas-$role check-config --config /etc/nomadpaas/$role.toml
          sed 's/^#\([^ ]\)/\1/' /etc/nomadpaas/$role.toml >examples.toml
          nomadpaas-$role check-config --config examples.toml
        done
        rm /etc/nomadpaas/tls.{crt,key}";
    machine.run(script).await.map(drop)
}

/// Checks that the programs are installed with their manuals, starts the hub, and returns its key.
async fn start_hub(machine: &Machine) -> Result<String> {
    for (name, command) in NAMES.into_iter().zip(["deploy", "serve", "join"]) {
        let manuals = format!(
            "man {name}-{command} | grep SYNOPSIS
            source /usr/share/bash-completion/completions/{name}
            COMP_WORDS=({name} {command} --hel) COMP_CWORD=2
            $(complete -p {name} | grep -o ' _[a-z_]*') {name} --hel {command}
            test \"${{COMPREPLY[*]}}\" = --help
            grep --quiet {command} /usr/share/zsh/*/_{name}
            grep --quiet {command} /usr/share/fish/*/{name}.fish"
        );
        machine.run(&manuals).await?;
    }
    let start = "
        systemctl enable --now nomadpaas-hub
        NOMADPAAS_TOKEN=$(</var/lib/nomadpaas-hub/admin.key) nomadpaas whoami";
    machine.run(start).await?;
    machine.run("cat /var/lib/nomadpaas-hub/hub.key").await
}

async fn check_removed(machine: &Machine) -> Result<()> {
    assert_eq!(property(machine, HUB, "ActiveState").await?, "inactive");
    assert_eq!(machine.run("find /usr /etc/systemd -name '*nomadpaas*'").await?, "");
    Ok(())
}

/// Stands in for Docker and Nomad, and notes the rules that each finds when it starts.
const WITNESSES: &str = r"
    for name in docker nomad; do
      printf '[Service]\nType=oneshot\nExecStart=nft list ruleset\nStandardOutput=truncate:/root/%%N\n' \
        >/etc/systemd/system/$name.service
      systemctl add-wants multi-user.target $name.service
    done";

#[test]
fn a_member_boots_with_its_firewall_closed_before_docker_and_nomad_start() {
    lab::run(async |lab| {
        let (hub, aws, ()) = tokio::try_join!(
            lab.hub(),
            lab.cluster(ClusterSpec::new("aws")),
            package(lab, 1, &["deb"]),
        )?;
        let machine = lab.machine_on(aws.node()).await?;
        machine.run("dpkg --install /srv/1/nomadpaas-agent_*.deb").await?;
        machine.run(WITNESSES).await?;
        let loads_nothing = "nft add table inet nomadpaas; nft delete table inet nomadpaas
             systemctl start nomadpaas-firewall; test -z \"$(nft list tables | grep nomadpaas)\"";
        machine.run(loads_nothing).await.context("before it has joined")?;

        hub.cli(["cluster", "create", "aws"]).await?.success()?;
        let token = hub.cli(["cluster", "join-token", "aws"]).await?.success()?;
        let (nomad, consul) = (aws.node().nomad(), aws.consul());
        let join = format!(
            "NOMAD_ADDR={} NOMAD_TOKEN={} CONSUL_HTTP_ADDR={} CONSUL_HTTP_TOKEN={} \
             nomadpaas-agent join {token}",
            nomad.url(),
            nomad.token,
            consul.url(),
            consul.token
        );
        machine.run(&join).await?;
        let node = aws.node().web().ip();
        let is_noted = format!("grep {node} /var/lib/nomadpaas-agent/firewall.json");
        lab::eventually("the node's address is closed", async || machine.run(&is_noted).await)
            .await?;

        // The machine shares the node's network, which a real boot would empty.
        machine.run("systemctl stop nomadpaas-agent; nft delete table inet nomadpaas").await?;
        machine.power_off().await?;
        machine.power_on().await?;
        for name in ["docker", "nomad"] {
            let found = format!("sed -n '/inet nomadpaas/,/^}}/p' {name} | grep '{node}.* drop'");
            machine.run(&found).await.context(name)?;
        }

        machine.run("systemctl stop nomadpaas-agent").await?;
        machine
            .run("sed -i 's/^enabled = true/enabled = false/' /etc/nomadpaas/agent.toml")
            .await?;
        machine.run(loads_nothing).await.context("with the firewall off").map(drop)
    });
}

#[test]
fn nomad_accepts_the_hubs_job() {
    lab::run(async |lab| {
        let nomad = lab.nomad_server().await?.api;
        let source = json!({
            "JobHCL": include_str!("../../../packaging/hub/hub.nomad.hcl"),
            "Variables": "image = \"nomadpaas-hub:1\"\nadvertise = \"hub.example:4700\"",
        });
        let job = nomad.post("/jobs/parse", &source).await?;
        let verdict = nomad.post("/validate/job", &json!({"Job": job})).await?;
        assert_eq!(verdict["Error"], "", "{verdict}");
        Ok(())
    });
}
