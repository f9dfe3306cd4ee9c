//! `nomadpaas-agent doctor`: tries each server and each right that an agent needs, and changes
//! nothing.

mod checks;
mod report;

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, bail};
use nomadpaas_shared::names::ClusterName;
use report::Report;

use crate::clients::Clients;
use crate::commands::config::ConfigFile;
use crate::commands::diagnosis::Connections;
use crate::commands::membership::Member;
use crate::node::tokens::rights::Role;
use crate::store::cluster::binding;

const AFTER_HELP: &str = "\
It connects to Nomad, Consul and Vault, tries each right that the role needs, and checks that this \
node can run the firewall. With --cluster, it reads the same variables and config file as `run`. \
It changes nothing. \
It exits with 1 if a line says MISSING (a token or a right) or FAILED (anything else), and \
prints what to do under that line.

Examples:
  # Check a node that has joined, as root
  nomadpaas-agent doctor

  # Check the tokens for an agent that may become the writer
  NOMAD_TOKEN=... CONSUL_HTTP_TOKEN=... nomadpaas-agent doctor --cluster aws

  # Check the reader's tokens that `nomadpaas-agent setup` wrote
  env $(cat reader.env) nomadpaas-agent doctor --cluster aws --role reader";

#[derive(Debug, clap::Args)]
#[command(after_long_help = AFTER_HELP, mut_arg("config", |it| it.requires("cluster")))]
pub struct Doctor {
    /// The name of the cluster to check for, on a node that has not joined it with `join`
    ///
    /// Without this, it checks the node as `join` set it up: its cluster, role, config file and
    /// saved tokens. That needs root.
    #[arg(long, value_name = "NAME")]
    cluster: Option<ClusterName>,
    /// The role to check the tokens for; a reader needs fewer rights [default: the node's own, or
    /// with --cluster, writer]
    #[arg(long)]
    role: Option<Role>,
    /// For `join`, which runs this as the agent's user and checks the firewall itself, as root
    #[arg(long, hide = true)]
    skip_firewall: bool,
    #[command(flatten)]
    file: ConfigFile,
}

impl Doctor {
    /// Prints the findings, and fails if an agent could not work with these settings.
    pub async fn run(self) -> anyhow::Result<()> {
        let Member { cluster, role, firewall, clients } = if let Some(cluster) = self.cluster {
            Member {
                cluster,
                role: Role::Writer,
                firewall: self.file.firewall()?,
                clients: self.file.clients()?,
            }
        } else {
            restart_without_variables()?;
            Member::read().context("without --cluster, it checks what `join` saved")?
        };
        let role = self.role.unwrap_or(role);
        binding::check_name(&clients.0, &cluster).await?;
        let mut report = check_servers(&clients, role, &cluster).await;
        if !self.skip_firewall {
            report.add("Firewall", Ok(checks::firewall(&firewall).await));
        }
        write!(io::stdout(), "{report}")?;
        if let Some(failure) = report.failure(role) {
            bail!(failure);
        }
        Ok(())
    }
}

/// Replaces this process with one that lacks the caller's variables for Nomad, Consul and Vault, if
/// there are any. They would win over the saved settings, and the agent's unit does not have them.
fn restart_without_variables() -> io::Result<()> {
    let is_server_variable = |name: &OsString| {
        ["NOMAD_", "CONSUL_", "VAULT_"].iter().any(|it| name.to_string_lossy().starts_with(it))
    };
    let names: Vec<_> = env::vars_os().map(|(name, _)| name).filter(is_server_variable).collect();
    if names.is_empty() {
        return Ok(());
    }
    let mut command = Command::new(env::current_exe()?);
    for name in names {
        command.env_remove(name);
    }
    Err(command.args(env::args_os().skip(1)).exec())
}

async fn check_servers(clients: &Clients, role: Role, cluster: &ClusterName) -> Report {
    let ((nomad, consul, vault), mut report) = (clients, Report::new(Connections::of(clients)));
    report.add("Nomad", checks::nomad(nomad, role).await);
    report.add("Consul", checks::consul(consul, role, cluster).await);
    if role == Role::Writer {
        if report.failure(role).is_none() {
            report.add("Workloads", checks::logins(nomad, consul).await);
        }
        report.add("Vault", checks::vault(vault.as_ref(), nomad).await);
    }
    report
}

#[cfg(test)]
mod tests;
