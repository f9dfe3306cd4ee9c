//! A container that boots real systemd, for installing packages in.

use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use crate::programs::{self, Finished};
use crate::sandbox::{Host, processes};
use crate::{Daemon, Lab, Node, Part};

/// A booted systemd container. It has Traefik and Caddy but none of the product's programs, and
/// cannot see the checkout.
pub struct Machine {
    container: Daemon,
    host: Host,
}

impl Lab {
    /// A folder that every machine can read as `/srv`.
    pub fn served(&self) -> PathBuf {
        self.dir().join("served")
    }

    /// A machine on a host of its own.
    pub async fn machine(&self, name: &str) -> Result<Machine> {
        Machine::boot(self, self.node_host(name.to_owned()).await?).await
    }

    /// A machine that shares a node's network, and takes over from its Traefik and its agent. Nomad,
    /// Consul and Docker stay outside it.
    pub async fn machine_on(&self, node: &Node) -> Result<Machine> {
        node.daemon(Part::Traefik).kill().await?;
        Machine::boot(self, node.agent.host().clone()).await
    }
}

impl Machine {
    async fn boot(lab: &Lab, host: Host) -> Result<Self> {
        let image = programs::tools_dir().join("systemd-root");
        ensure!(image.exists(), "{} is missing: `make test` installs it", image.display());
        let mut container = Daemon::new(&host, "container", "bash")
            .arg(host.write("container.sh", include_str!("sandbox/container.sh"))?)
            .arg(image)
            .arg(host.dir.join("container"))
            .arg("/var/lib/cni:/var/lib/cni")
            .arg(format!("{}:/srv", lab.served().display()));
        for proxy in ["traefik", "caddy"] {
            let program = programs::find(proxy)?;
            container = container.arg(format!("{}:/usr/local/bin/{proxy}", program.display()));
        }
        let machine = Self { container, host };
        machine.power_on().await.map(|()| machine)
    }

    pub fn address(&self) -> Ipv4Addr {
        self.host.address
    }

    /// Returns once every enabled unit has started.
    pub async fn power_on(&self) -> Result<()> {
        self.container.start()?;
        self.container.ready(async || self.run("systemctl is-system-running").await).await?;
        // Copies the machine's journal into the lab's logs, until the machine stops.
        let journal = File::options()
            .create(true)
            .append(true)
            .open(self.host.logs.join(format!("{}.journal.log", self.host.name)))?;
        self.shell("exec journalctl --boot --follow --no-tail")?.stdout(journal).spawn()?;
        Ok(())
    }

    /// Ends all its processes at once, as a power cut would. Its files stay.
    pub async fn power_off(&self) -> Result<()> {
        self.container.kill_with_descendants().await
    }

    /// Runs a script as root, and returns what it printed. Each of its commands must succeed.
    pub async fn run(&self, script: &str) -> Result<String> {
        self.attempt(script).await?.success()
    }

    /// Runs a script that may fail.
    pub async fn attempt(&self, script: &str) -> Result<Finished> {
        Finished::run(&mut self.shell(script)?).await
    }

    fn shell(&self, script: &str) -> Result<Command> {
        let family = processes::descendants(self.container.pid()?)?;
        let init = family.first().map(|it| it.pid.as_raw_pid()).context("it has not started")?;
        // Before systemd has started, a script would see the lab's files and not the container's.
        ensure!(fs::read_to_string(format!("/proc/{init}/comm"))? == "systemd\n", "it is booting");

        let mut command = self.host.command("nsenter")?;
        command.args(["--mount", "--pid", "--ipc", "--uts", "--target", &init.to_string()]);
        command.args(["/usr/bin/env", "-i", "-C", "/root", "HOME=/root"]);
        command.arg("PATH=/usr/local/bin:/usr/sbin:/usr/bin");
        command.args(["bash", "-euo", "pipefail", "-c", script]);
        Ok(command)
    }
}
