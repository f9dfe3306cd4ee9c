//! Deploying a revision that the hub already has: `nomadpaas promote` and `nomadpaas rollback`.

use anyhow::Result;
use nomadpaas_shared::api::{Deployment, rollout};
use nomadpaas_shared::names::EnvName;

use super::{outcome, plan};
use crate::args::{Locator, PastGit, Waiting};
use crate::commands::Cli;
use crate::hub::Call;

#[derive(clap::Args)]
pub struct Promote {
    #[command(flatten)]
    app: Locator,
    /// The environment to deploy it to
    #[arg(long, value_name = "ENV")]
    to: EnvName,
    /// Refuse unless this is still the newest revision
    #[arg(long, value_name = "N")]
    revision: Option<u32>,
    #[command(flatten)]
    manner: Manner,
}

impl Promote {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let call = self.app.resolve(&cli.context)?.post(&cli.hub, "promote");
        self.manner.submit(cli, call.query("to", self.to).query("revision", self.revision)).await
    }
}

#[derive(clap::Args)]
pub struct Rollback {
    #[command(flatten)]
    app: Locator,
    /// The revision to go back to [default: the last good one before the current]
    #[arg(long, value_name = "N")]
    to: Option<u32>,
    #[command(flatten)]
    manner: Manner,
}

impl Rollback {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let call = self.app.resolve(&cli.context)?.post(&cli.hub, "rollback");
        self.manner.submit(cli, call.json(&rollout::Rollback { revision: self.to })).await
    }
}

#[derive(clap::Args)]
struct Manner {
    /// Only show what it would do
    #[arg(long, conflicts_with_all = ["wait", "detach", "timeout"])]
    plan: bool,
    #[command(flatten)]
    past_git: PastGit,
    #[command(flatten)]
    waiting: Waiting,
}

impl Manner {
    async fn submit(&self, cli: &Cli, call: Call<'_>) -> Result<()> {
        let deployment: Deployment =
            self.past_git.on(call).query("dryRun", self.plan).read().await?;
        if self.plan {
            cli.out.show(&deployment, |report| plan::draw(report, &deployment))?;
            return plan::check(&[deployment]);
        }
        outcome::conclude(cli, deployment, &self.waiting).await
    }
}
