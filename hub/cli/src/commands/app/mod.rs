//! The commands for apps.

mod catalog;
mod delete;
mod deploy;
mod exec;
mod failures;
mod history;
mod init;
mod instances;
mod list;
mod logs;
mod outcome;
mod plan;
mod promote;
mod render;
mod rollout;
mod status;

use anyhow::Result;

use super::fleet::overrides;
use super::{Cli, Options, events};
use crate::args::AppArgs;

#[derive(clap::Subcommand)]
pub enum Ship {
    /// Write an app.yaml to start from
    Init(init::Init),
    /// Show what a deploy would do on each cluster
    Plan(deploy::Request),
    /// Create or update apps, and claims for resources
    #[command(after_help = deploy::EXAMPLES)]
    Deploy(deploy::Deploy),
    /// Follow an app until it is healthy or has failed
    Wait(outcome::Wait),
    /// Deploy an app's newest revision to another environment
    Promote(promote::Promote),
    /// Pause, resume or abort a rollout
    #[command(subcommand)]
    Rollout(rollout::Rollout),
    /// Go back to an earlier revision
    Rollback(promote::Rollback),
    /// Print the Nomad jobs for a file; needs no hub
    Render(render::Render),
}

impl Ship {
    pub async fn run(self, options: &Options) -> Result<()> {
        match self {
            Self::Init(command) => command.run(options).await,
            Self::Plan(request) => plan::run(&options.connect()?, request).await,
            Self::Deploy(command) => command.run(&options.connect()?).await,
            Self::Wait(command) => command.run(&options.connect()?).await,
            Self::Promote(command) => command.run(&options.connect()?).await,
            Self::Rollout(command) => command.run(&options.connect()?).await,
            Self::Rollback(command) => command.run(&options.connect()?).await,
            Self::Render(command) => command.run(options),
        }
    }
}

#[derive(clap::Subcommand)]
pub enum Inspect {
    /// Show how an app, a tenant's apps or the fleet is doing
    Status(status::Status),
    /// List apps
    Apps(list::Apps),
    /// List apps and resources with what each depends on
    ///
    /// With --backstage, it prints them as entities for Backstage.
    Catalog(catalog::Catalog),
    /// List what an app is made of
    Components(AppArgs),
    /// List an app's instances on all its clusters
    #[command(visible_alias = "ps")]
    Instances(instances::List),
    /// Print an app's logs, from all its instances and clusters
    Logs(logs::Logs),
    /// Show what has happened, and who did it
    Events(events::Events),
    /// List an app's revisions, or print one
    History(history::History),
    /// Compare two revisions of an app
    Diff(history::Diff),
}

impl Inspect {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        match self {
            Self::Status(command) => command.run(cli).await,
            Self::Apps(command) => command.run(cli).await,
            Self::Catalog(command) => command.run(cli).await,
            Self::Components(app) => list::components(cli, &app).await,
            Self::Instances(command) => command.run(cli).await,
            Self::Logs(command) => command.run(cli).await,
            Self::Events(command) => command.run(cli).await,
            Self::History(command) => command.run(cli).await,
            Self::Diff(command) => command.run(cli).await,
        }
    }
}

#[derive(clap::Subcommand)]
pub enum Operate {
    /// Run a command, or a shell, in one of an app's instances
    #[command(after_help = exec::EXAMPLES)]
    Exec(exec::Exec),
    /// Replace an app's instances, a few at a time
    Restart(instances::Restart),
    /// Change how many replicas a component has on each cluster
    Scale(instances::Scale),
    /// Run a cron-task now
    Run(instances::Selection),
    /// Have a cluster try again a revision that it rolled back
    Retry(overrides::Target),
    /// Delete an app
    Delete(delete::Delete),
}

impl Operate {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        match self {
            Self::Exec(command) => command.run(cli).await,
            Self::Restart(command) => command.run(cli).await,
            Self::Scale(command) => command.run(cli).await,
            Self::Run(selection) => instances::run(cli, selection).await,
            Self::Retry(target) => target.retry(cli).await,
            Self::Delete(command) => command.run(cli).await,
        }
    }
}
