//! `nomadpaas-agent join` and `leave`, on a node that has the package.

mod join;
mod leave;
mod listeners;
mod pending;
mod tokens;
mod unit;

use std::path::PathBuf;

use anyhow::{Context, ensure};
use nomadpaas_daemon::Sources;
use serde::Deserialize;

use crate::commands::config::Flags;
use crate::model::settings::{Access, firewall};
use crate::node::firewall::share_cni_results;

/// The systemd unit refers to both of these paths.
const CONFIG: &str = "/etc/nomadpaas/agent.toml";
const CREDENTIALS: &str = "/etc/nomadpaas/credentials";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make this node a member of a cluster, and start the agent's unit
    ///
    /// It finds the local Nomad and Consul, and checks the tokens in NOMAD_TOKEN, CONSUL_HTTP_TOKEN
    /// and VAULT_TOKEN as `doctor` does. Management tokens are used once, to make this node's own.
    /// It saves those, with any address and TLS variables. It is safe to run again.
    Join(join::Join),
    /// Stop the unit, revoke the agent, and delete its identity, ledger, tokens and firewall
    Leave(leave::Leave),
    /// The step of `join` that runs as the agent's own user
    #[command(hide = true)]
    Enrol(Flags),
    /// What nomadpaas-cni.service runs
    #[command(hide = true)]
    ShareCniResults,
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Join(join) => join.run().await,
            Self::Leave(leave) => leave.run().await,
            Self::Enrol(flags) => join::enrol(&flags).await,
            Self::ShareCniResults => share_cni_results(),
        }
    }
}

/// The parts of the installed config file that `join` and `leave` need.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Installed {
    data_dir: PathBuf,
    traefik_file: Option<PathBuf>,
    writer: Option<bool>,
    #[serde(default)]
    nomad: Access,
    #[serde(default)]
    consul: Access,
    vault: Option<Access>,
    #[serde(default)]
    firewall: firewall::Settings,
}

impl Installed {
    fn read() -> anyhow::Result<Self> {
        ensure!(rustix::process::geteuid().is_root(), "run this as root");
        unit::ensure_installed().context("without the unit, use `nomadpaas-agent run`")?;
        Sources::default().toml(Some(CONFIG.as_ref()))
    }
}

/// Falls back on the token that `join` saved. A token in the caller's environment still wins.
fn with_saved_token(table: &str, mut access: Access) -> Access {
    let saved = Some(credential(table)).filter(|path| path.exists());
    access.token_file = access.token_file.or(saved.map(|path| path.display().to_string()));
    access
}

fn credential(table: &str) -> PathBuf {
    format!("{CREDENTIALS}/{table}-token").into()
}
