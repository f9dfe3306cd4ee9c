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
use nomadpaas_shared::names::ClusterName;
use serde::Deserialize;

use crate::clients::{Clients, Consul, Nomad, Vault};
use crate::model::settings::{Access, firewall};
use crate::node::tokens::rights::Role;
use crate::store::identity::Enrolment;

/// The systemd unit refers to both of these paths.
const CONFIG: &str = "/etc/nomadpaas/agent.toml";
const CREDENTIALS: &str = "/etc/nomadpaas/credentials";

/// The parts of the installed config file that `join`, `leave` and `doctor` need.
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
            "the agent's systemd unit is needed; without it, start the agent with \
             `nomadpaas-agent run --join TOKEN`",
        )?;
        Sources::default().toml(Some(CONFIG.as_ref()))
    }

    /// The role that the agent runs with. It is the writer role unless the file turns that off.
    fn role(&self) -> Role {
        if self.writer == Some(false) { Role::Reader } else { Role::Writer }
    }

    /// Builds clients for the servers that the file names, with the tokens that `join` saved.
    fn clients(self) -> anyhow::Result<Clients> {
        let (Self { nomad, consul, vault, .. }, sources) = (self, &mut Sources::default());
        Ok((
            Nomad::new(&with_saved_token("nomad", nomad), sources)?.into(),
            Consul::new(&with_saved_token("consul", consul), sources)?.into(),
            vault.map(|it| Vault::new(&with_saved_token("vault", it), sources)).transpose()?,
        ))
    }
}

/// What the agent of a node that has joined runs with.
pub struct Member {
    pub cluster: ClusterName,
    pub role: Role,
    pub firewall: firewall::Settings,
    pub clients: Clients,
}

impl Member {
    pub fn read() -> anyhow::Result<Self> {
        let mut installed = Installed::read()?;
        let enrolment = Enrolment::read(&installed.data_dir)?;
        Ok(Self {
            cluster: enrolment.context("this node has not joined a cluster")?.cluster,
            role: installed.role(),
            firewall: std::mem::take(&mut installed.firewall),
            clients: installed.clients()?,
        })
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
