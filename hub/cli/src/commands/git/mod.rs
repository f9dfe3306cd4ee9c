//! The commands for working from a Git repository.

mod new;
mod source;
pub mod state;

use anyhow::Result;

use super::Options;

#[derive(clap::Subcommand)]
pub enum Git {
    /// Add a new service or resource to a Git working copy
    #[command(subcommand)]
    New(new::New),
    /// Manage the Git repositories that the hub deploys from
    #[command(subcommand, alias = "sources")]
    Source(Box<source::Source>),
}

impl Git {
    pub async fn run(self, options: &Options) -> Result<()> {
        match self {
            Self::New(command) => command.run(options),
            Self::Source(command) => command.run(&options.connect()?).await,
        }
    }
}
