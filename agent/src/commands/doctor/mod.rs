//! `nomadpaas-agent doctor`: tries each right that an agent needs, and changes nothing.

mod checks;

use std::io::{self, Write};

use anyhow::ensure;
use nomadpaas_shared::names::ClusterName;

use crate::commands::config::ConfigFile;
use crate::model::error::{ApiError, Fault};
use crate::node::tokens::rights::Role;
use crate::store::cluster::binding;

#[derive(Debug, clap::Args)]
pub struct Doctor {
    /// The cluster's name at the hub
    #[arg(long, value_name = "NAME")]
    cluster: ClusterName,
    /// What the agent is meant to be
    #[arg(long, default_value_t = Role::Writer)]
    role: Role,
    #[command(flatten)]
    file: ConfigFile,
}

#[derive(derive_more::Display)]
enum Finding {
    #[display("ok       {_0}")]
    Fine(String),
    /// Something that an operator should know, although the agent works.
    #[display("warning  {_0}")]
    Warning(String),
    /// This command has no way to find out.
    #[display("unknown  {_0}")]
    Unchecked(String),
    #[display("MISSING  {what}\n           {remedy}")]
    Missing { what: String, remedy: String },
}

impl Doctor {
    /// Prints the findings, and fails if a right is missing.
    pub async fn run(self) -> anyhow::Result<()> {
        let (nomad, consul, vault) = self.file.clients()?;
        binding::check_name(&nomad, &self.cluster).await?;
        let mut reports = vec![
            ("Nomad", checks::nomad(&nomad, self.role).await),
            ("Consul", checks::consul(&consul, self.role, &self.cluster).await),
        ];
        let has_passed = |(_, report): &(_, Result<Vec<Finding>, _>)| {
            report.as_ref().is_ok_and(|findings| !findings.iter().any(Finding::is_missing))
        };
        if self.role == Role::Writer && reports.iter().all(has_passed) {
            reports.push(("Workloads", checks::logins(&nomad, &consul).await));
        }
        if self.role == Role::Writer {
            reports.push(("Vault", checks::vault(vault.as_ref(), &nomad).await));
        }
        reports.push(("Firewall", Ok(checks::firewall(&self.file.firewall()?).await)));

        let (mut out, mut missing) = (io::stdout(), 0);
        for (subject, report) in reports {
            writeln!(out, "{subject}")?;
            for finding in report.unwrap_or_else(|error| vec![Finding::of_failure(&error)]) {
                missing += usize::from(finding.is_missing());
                writeln!(out, "  {finding}")?;
            }
        }
        ensure!(
            missing == 0,
            "a {} lacks {missing} of the above; `nomadpaas-agent setup` makes tokens with every right",
            self.role
        );
        Ok(())
    }
}

impl Finding {
    fn is_missing(&self) -> bool {
        matches!(self, Self::Missing { .. })
    }

    fn of_failure(error: &ApiError) -> Self {
        let remedy = match error.fault {
            Fault::Denied { .. } => "give it a token that the server knows",
            _ => "check its address and TLS settings, and that the server has a leader",
        };
        Self::Missing { what: error.to_string(), remedy: remedy.to_owned() }
    }
}
