//! The product's agent on one node.

use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::timeout;

use crate::programs::Finished;
use crate::sandbox::Host;
use crate::{Api, Daemon};

/// How long [`Agent::fail_to_join`] waits. Only an agent that keeps running takes this long.
const REFUSAL_LIMIT: Duration = Duration::from_secs(30);

/// A [`Daemon`] with management tokens for its node's Nomad and Consul.
pub struct Agent {
    daemon: Daemon,
    host: Host,
    config: PathBuf,
    consul_token: PathBuf,
    pub data_dir: PathBuf,
}

impl Agent {
    pub(crate) fn new(host: &Host, nomad: &Api, consul: &Api, route_file: &Path) -> Result<Self> {
        let data_dir = host.dir.join("agent");
        let config = host.write("agent.toml", "")?;
        let consul_token = host.write("consul.token", &consul.token)?;
        let daemon = Daemon::new(host, "agent", "nomadpaas-agent")
            .arg("run")
            .option("--data-dir", &data_dir)
            .option("--node-name", &host.name)
            .option("--traefik-file", route_file)
            .option("--config", &config)
            .env("NOMAD_ADDR", nomad.url())
            .env("NOMAD_TOKEN", nomad.token.clone())
            .env("CONSUL_HTTP_ADDR", consul.url())
            .env("CONSUL_HTTP_TOKEN_FILE", consul_token.display().to_string());
        // Outside a sandbox, an agent run by root would put its firewall on the developer's own
        // machine.
        let spares_the_machine = !host.is_isolated() && rustix::process::geteuid().is_root();
        let daemon = if spares_the_machine { daemon.option("--firewall", "off") } else { daemon };
        Ok(Self { daemon, host: host.clone(), config, consul_token, data_dir })
    }

    #[must_use]
    pub fn with_env(self, name: &'static str, value: String) -> Self {
        Self { daemon: self.daemon.env(name, value), ..self }
    }

    /// Replaces the config file.
    pub fn configure(&self, toml: &str) -> Result<()> {
        Ok(fs::write(&self.config, toml)?)
    }

    /// Replaces the token file.
    pub fn use_consul_token(&self, token: &str) -> Result<()> {
        Ok(fs::write(&self.consul_token, token)?)
    }

    /// Adds top-level keys to the config file.
    pub(crate) fn prepend_config(&self, toml: &str) -> Result<()> {
        self.configure(&(toml.to_owned() + &fs::read_to_string(&self.config)?))
    }

    /// Starts with a join token. Later starts go without it.
    pub fn join(&self, token: &str) -> Result<()> {
        self.daemon.start_with(&["--join", token])
    }

    /// Runs one of the operator's commands on the node, as `ada`.
    pub async fn cli<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Result<Finished> {
        let mut command = self.host.command("nomadpaas-agent")?;
        command.args(args).env("NOMADPAAS_DATA_DIR", &self.data_dir).env("SUDO_USER", "ada");
        Finished::run(&mut command).await
    }

    /// Writes a file on the node, and returns its path.
    pub fn write(&self, name: &str, content: &str) -> Result<String> {
        Ok(self.host.write(name, content)?.display().to_string())
    }

    /// Moves the stopped agent's data to a small disk that only its node sees, and fills that.
    pub async fn fill_disk(&self) -> Result<()> {
        self.script(
            r#"cp -a "$1" "$1.copy" && mount -t tmpfs -o size=1m,mode=700 small "$1" &&
               cp -a "$1.copy/." "$1" && ! cat /dev/zero >"$1/filler""#,
        )
        .await
    }

    pub async fn free_disk(&self) -> Result<()> {
        self.script(r#"rm "$1/filler""#).await
    }

    async fn script(&self, script: &str) -> Result<()> {
        let mut command = self.host.command("sh")?;
        command.args(["-c", script, "disk"]).arg(&self.data_dir);
        Finished::run(&mut command).await?.success().map(drop)
    }

    /// Runs with a join token that is expected to end the agent.
    pub async fn fail_to_join(&self, token: &str) -> Result<Finished> {
        let mut command = self.daemon.command()?;
        timeout(REFUSAL_LIMIT, Finished::run(command.args(["--join", token])))
            .await
            .context("the agent kept running")?
    }
}

impl Deref for Agent {
    type Target = Daemon;

    fn deref(&self) -> &Daemon {
        &self.daemon
    }
}
