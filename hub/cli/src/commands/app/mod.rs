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
    ///
    /// The file describes one small app, which you can deploy as it is. If you are signed in and
    /// have a tenant, a webservice gets a host name under the tenant's domain.
    #[command(after_long_help = "\
Examples:
  nomadpaas init shop
  nomadpaas init shop --image ghcr.io/acme/shop:1.0 --port 3000")]
    Init(init::Init),
    /// Show what a deploy would do on each cluster
    ///
    /// Nothing is changed. Each job is marked + (create), ~ (update), - (remove), = (unchanged) or
    /// ! (refused). The command fails if a cluster would refuse a job or has no room for it.
    #[command(after_long_help = "\
Examples:
  nomadpaas plan
  nomadpaas plan -f apps/ --env prod")]
    Plan(deploy::Request),
    /// Create or update apps, and claims for resources
    ///
    /// The hub accepts all of the files or none. Each app that has changed gets a new revision. In
    /// a terminal, the command waits until the apps are healthy or have failed; in a script, give
    /// --wait for that.
    #[command(after_help = deploy::EXAMPLES)]
    Deploy(deploy::Deploy),
    /// Wait until an app is healthy or has failed
    ///
    /// The exit code is 0 if the app is healthy, 1 if it failed or was rolled back, and 3 after a
    /// timeout.
    Wait(outcome::Wait),
    /// Deploy an app's newest revision to another environment
    ///
    /// The same app file is deployed, with the policies that it has for the target environment. The
    /// revision must be healthy.
    #[command(after_long_help = "\
Examples:
  nomadpaas promote shop --env staging --to prod --plan
  nomadpaas promote shop --env staging --to prod")]
    Promote(promote::Promote),
    /// Pause, resume or abort a rollout
    ///
    /// A rollout is a deploy that reaches the clusters in groups, called waves.
    #[command(subcommand)]
    Rollout(rollout::Rollout),
    /// Go back to an earlier revision
    ///
    /// The earlier app file is deployed as a new revision, to all clusters at once if that
    /// revision completed its rollout. `nomadpaas history` lists the revisions.
    #[command(after_long_help = "\
Examples:
  nomadpaas rollback shop
  nomadpaas rollback shop --to 3 --plan")]
    Rollback(promote::Rollback),
    /// Print the Nomad jobs for an app file, without a hub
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
    /// Show the status of an app, a tenant's apps or the fleet
    ///
    /// For an app, this shows its phase on each cluster, its URLs, any rollout, and why each
    /// cluster was or was not picked. After a failure it also shows the last log lines.
    #[command(after_long_help = "\
Examples:
  nomadpaas status
  nomadpaas status acme/prod/shop -o json")]
    Status(status::Status),
    /// List apps
    Apps(list::Apps),
    /// List apps and resources with what each depends on
    ///
    /// With --backstage, it prints them as entities for Backstage.
    Catalog(catalog::Catalog),
    /// List an app's components, with their images and routes
    Components(AppArgs),
    /// List an app's instances on all its clusters
    #[command(visible_alias = "ps")]
    Instances(instances::List),
    /// Print an app's logs, from all its instances and clusters
    #[command(after_long_help = "\
Examples:
  nomadpaas logs shop --follow
  nomadpaas logs shop --component web --cluster aws --tail 20")]
    Logs(logs::Logs),
    /// Show the event log: what happened, and who did it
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
    ///
    /// The instances are replaced as in a deploy, following each component's update strategy. No
    /// new revision is made.
    Restart(instances::Restart),
    /// Change how many replicas a component has on each cluster
    Scale(instances::Scale),
    /// Run a cron-task now
    Run(instances::Selection),
    /// Retry a revision that a cluster rolled back
    Retry(overrides::Target),
    /// Delete an app
    ///
    /// The app is removed from every cluster. Its volumes are kept unless you give --volumes.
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
