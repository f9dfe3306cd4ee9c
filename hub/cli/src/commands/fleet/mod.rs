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
    /// Create, inspect, drain and delete clusters
    #[command(subcommand, alias = "clusters")]
    Cluster(cluster::Cluster),
    /// List and revoke a cluster's agents
    #[command(subcommand, alias = "agents")]
    Agent(trust::Agent),
    /// List, accept or revert emergency overrides
    ///
    /// An override is an emergency deploy that an operator made on a node, without the hub.
    #[command(subcommand, alias = "overrides")]
    Override(overrides::Override),
    /// Manage the CA that authenticates the hub and its agents
    #[command(subcommand)]
    Authority(trust::Authority),
    /// Show the hub's health, metrics or OpenAPI document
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
