//! Deploying a revision that the hub already has: `nomadpaas promote` and `nomadpaas rollback`.

use std::slice;

use anyhow::Result;
use nomadpaas_shared::api::{Deployment, rollout};
use nomadpaas_shared::names::EnvName;
use serde::Serialize;

use super::{outcome, plan};
use crate::args::{App, AppArgs, ForceGit, WaitFlags};
use crate::commands::Cli;
use crate::terminal::{self, text};

#[derive(clap::Args)]
pub struct Promote {
    #[command(flatten)]
    app: AppArgs,
    /// The environment to deploy it to
    #[arg(long, value_name = "ENV")]
    to: EnvName,
    /// Fail unless this is still the newest revision in the source environment
    #[arg(long, value_name = "N")]
    revision: Option<u32>,
    /// Promote even if the revision is not healthy, or if in the target environment a Git source
    /// owns the app, a volume would start empty or another app would lose requests
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    flags: DeployFlags,
}

impl Promote {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let call = self.app.resolve(&cli.context)?.post(&cli.hub, "promote");
        let call = call.query("to", self.to).query("revision", self.revision).force(self.force);
        let deployment: Deployment = call.query("dryRun", self.flags.plan).read().await?;
        self.flags.finish(cli, deployment, |it| it).await
    }
}

#[derive(clap::Args)]
pub struct Rollback {
    #[command(flatten)]
    app: AppArgs,
    /// The revision to go back to [default: the last healthy one before the newest]
    #[arg(long, value_name = "N")]
    to: Option<u32>,
    #[command(flatten)]
    force_git: ForceGit,
    #[command(flatten)]
    flags: DeployFlags,
}

impl Rollback {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let call = self.app.resolve(&cli.context)?.post(&cli.hub, "rollback");
        let call = call.force(self.force_git.force).query("dryRun", self.flags.plan);
        let answer: rollout::RollbackDeployment =
            call.json(&rollout::Rollback { revision: self.to }).read().await?;
        let verb = if self.flags.plan { "would roll" } else { "rolling" };
        let (name, target) = (&answer.deployment.app.name, answer.restores);
        cli.out.print(|report| {
            report.line(text![format!("{verb} {name} back to revision {target}")]);
        })?;
        self.flags.finish(cli, answer, |it| &mut it.deployment).await
    }
}

#[derive(clap::Args)]
struct DeployFlags {
    /// Show what the command would do, and change nothing
    #[arg(long, conflicts_with_all = ["wait", "detach", "timeout"])]
    plan: bool,
    #[command(flatten)]
    wait: WaitFlags,
}

impl DeployFlags {
    /// Shows the plan, or reports the deployment and follows it if the flags ask for that.
    async fn finish<T: Serialize>(
        &self,
        cli: &Cli,
        mut answer: T,
        deployment_in: fn(&mut T) -> &mut Deployment,
    ) -> Result<()> {
        let deployment = deployment_in(&mut answer);
        deployment.warnings.iter().for_each(|it| terminal::warn(&it.detail));
        let done = if self.plan {
            cli.out.print(|report| plan::draw(report, deployment))?;
            plan::check(slice::from_ref(deployment))
        } else {
            outcome::announce(cli, App::from(&deployment.app), deployment)?;
            outcome::follow(cli, &mut deployment.app, self.wait.deadline()).await
        };
        cli.out.show(&answer, |_| {})?;
        done
    }
}
