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

/// Far more than a refusal takes; only an agent that carries on regardless gets here.
const REFUSAL_LIMIT: Duration = Duration::from_secs(30);

/// A [`Daemon`] with management tokens for its node's Nomad and Consul.
pub struct Agent {
    daemon: Daemon,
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
        Ok(Self { daemon, config, consul_token, data_dir })
    }

    pub(crate) fn with_env(self, name: &'static str, value: String) -> Self {
        Self { daemon: self.daemon.env(name, value), ..self }
    }

    /// Replaces the config file.
    pub fn configure(&self, toml: &str) -> Result<()> {
        Ok(fs::write(&self.config, toml)?)
    }

    /// Takes effect at the next start.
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
