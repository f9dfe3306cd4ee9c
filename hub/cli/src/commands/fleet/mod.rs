//! The commands for clusters, their agents and the hub.

mod cluster;
mod drain;
mod hub;
mod inventory;
pub mod overrides;
pub mod overview;
mod trust;

use anyhow::Result;

use super::Cli;

#[derive(clap::Subcommand)]
pub enum Fleet {
    /// Count the clusters by cloud, region and state
    #[command(name = "fleet")]
    Summary(overview::Filter),
    /// Enrol, look into, drain and forget clusters
    #[command(subcommand, alias = "clusters")]
    Cluster(cluster::Cluster),
    /// List and revoke a cluster's agents
    #[command(subcommand, alias = "agents")]
    Agent(trust::Agent),
    /// Accept or revert what a cluster's operator ran without the hub
    #[command(subcommand, alias = "overrides")]
    Override(overrides::Override),
    /// Manage the CA that the hub and its agents know each other by
    #[command(subcommand)]
    Authority(trust::Authority),
    /// Check on the hub itself
    #[command(subcommand)]
    Hub(hub::Hub),
}

impl Fleet {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        match self {
            Self::Summary(filter) => overview::summary(cli, &filter).await,
            Self::Cluster(command) => command.run(cli).await,
            Self::Agent(command) => command.run(cli).await,
            Self::Override(command) => command.run(cli).await,
            Self::Authority(command) => command.run(cli).await,
            Self::Hub(command) => command.run(cli).await,
        }
    }
}
