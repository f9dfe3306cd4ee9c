//! `nomadpaas-agent join` and `leave`, on a node that has the package.

pub mod join;
pub mod leave;
mod listeners;
mod pending;
mod tokens;
mod unit;

use std::path::PathBuf;

use anyhow::{Context, ensure};
use nomadpaas_daemon::Sources;
use serde::Deserialize;

use crate::model::settings::{Access, firewall};

/// The systemd unit refers to both of these paths.
const CONFIG: &str = "/etc/nomadpaas/agent.toml";
const CREDENTIALS: &str = "/etc/nomadpaas/credentials";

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
        unit::ensure_installed().context(
            "`join` and `leave` need the agent's systemd unit; without it, start the agent with \
             `nomadpaas-agent run --join TOKEN`",
        )?;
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
