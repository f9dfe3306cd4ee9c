//! `nomadpaas-agent doctor`: tries each server and each right that an agent needs, and changes
//! nothing.

mod checks;
mod report;

use std::io::{self, Write};

use anyhow::bail;
use nomadpaas_shared::names::ClusterName;
use report::Report;

use crate::clients::Clients;
use crate::commands::config::ConfigFile;
use crate::commands::diagnosis::Connections;
use crate::node::tokens::rights::Role;
use crate::store::cluster::binding;

const AFTER_HELP: &str = "\
It connects to Nomad, Consul and Vault with the same variables and config file as `run`, tries \
each right that the role needs, and checks that this node can run the firewall. It changes nothing. \
It exits with 1 if a line says MISSING (a token or a right) or FAILED (anything else), and \
prints what to do under that line.

Examples:
  # Check the tokens for an agent that may become the writer
  NOMAD_TOKEN=... CONSUL_HTTP_TOKEN=... nomadpaas-agent doctor --cluster aws

  # Check the reader's tokens that `nomadpaas-agent setup` wrote
  env $(cat reader.env) nomadpaas-agent doctor --cluster aws --role reader";

#[derive(Debug, clap::Args)]
#[command(after_long_help = AFTER_HELP)]
pub struct Doctor {
    /// The cluster's name, as given to `nomadpaas cluster create`
    #[arg(long, value_name = "NAME")]
    cluster: ClusterName,
    /// The role to check the tokens for; a reader needs fewer rights
    #[arg(long, default_value_t = Role::Writer)]
    role: Role,
    #[command(flatten)]
    file: ConfigFile,
}

impl Doctor {
    /// Prints the findings, and fails if an agent could not work with these settings.
    pub async fn run(self) -> anyhow::Result<()> {
        let clients = self.file.clients()?;
        binding::check_name(&clients.0, &self.cluster).await?;
        let mut report = check_servers(&clients, self.role, &self.cluster).await;
        report.add("Firewall", Ok(checks::firewall(&self.file.firewall()?).await));
        write!(io::stdout(), "{report}")?;
        if let Some(failure) = report.failure(self.role) {
            bail!(failure);
        }
        Ok(())
    }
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
