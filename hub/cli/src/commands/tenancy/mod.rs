//! The commands for tenants and what they own.

mod certificate;
mod class;
mod consul_token;
mod key;
mod resource;
mod secret;
mod settings;
mod tenant;
mod volume;

use anyhow::Result;

use super::Cli;

#[derive(clap::Subcommand)]
pub enum Tenancy {
    /// Manage tenants and their quotas
    #[command(subcommand, alias = "tenants")]
    Tenant(tenant::Tenant),
    /// Manage secrets
    #[command(subcommand, alias = "secrets")]
    Secret(secret::Secret),
    /// List, show and delete claims for databases and cloud resources
    #[command(subcommand, alias = "resources")]
    Resource(resource::Resource),
    /// List and delete host volumes
    #[command(subcommand, alias = "volumes")]
    Volume(volume::Volume),
    /// Manage the classes that define kinds of resources
    #[command(subcommand, alias = "classes")]
    Class(class::Class),
    /// Manage a tenant's uploaded TLS certificates
    #[command(subcommand, aliases = ["certificates", "certs"])]
    Certificate(certificate::Certificate),
    /// Manage API keys
    #[command(subcommand, alias = "keys")]
    Key(key::Key),
    /// Print an environment's Consul token, or rotate it
    ConsulToken(consul_token::Fetch),
}

impl Tenancy {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        match self {
            Self::Tenant(command) => command.run(cli).await,
            Self::Secret(command) => command.run(cli).await,
            Self::Resource(command) => command.run(cli).await,
            Self::Volume(command) => command.run(cli).await,
            Self::Class(command) => command.run(cli).await,
            Self::Certificate(command) => command.run(cli).await,
            Self::Key(command) => command.run(cli).await,
            Self::ConsulToken(command) => command.run(cli).await,
        }
    }
}
