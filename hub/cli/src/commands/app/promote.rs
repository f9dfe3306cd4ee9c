//! Deploying a revision that the hub already has: `nomadpaas promote` and `nomadpaas rollback`.

use std::borrow::BorrowMut;
use std::slice;

use anyhow::Result;
use nomadpaas_shared::api::{Deployment, rollout};
use nomadpaas_shared::names::EnvName;
use serde::Serialize;

use super::{outcome, plan};
use crate::args::{Locator, PastGit, Waiting};
use crate::commands::Cli;
use crate::terminal::{self, text};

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
    /// Go ahead although the revision is not healthy, a Git source owns the app there, a volume would
    /// start empty or another app would lose requests
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    manner: Manner,
}

impl Promote {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let call = self.app.resolve(&cli.context)?.post(&cli.hub, "promote");
        let call = call.query("to", self.to).query("revision", self.revision).force(self.force);
        let deployment: Deployment = call.query("dryRun", self.manner.plan).read().await?;
        self.manner.conclude(cli, deployment).await
    }
}

#[derive(clap::Args)]
pub struct Rollback {
    #[command(flatten)]
    app: Locator,
    /// The revision to go back to [default: the last one before the newest that was healthy]
    #[arg(long, value_name = "N")]
    to: Option<u32>,
    #[command(flatten)]
    past_git: PastGit,
    #[command(flatten)]
    manner: Manner,
}

impl Rollback {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let call = self.app.resolve(&cli.context)?.post(&cli.hub, "rollback");
        let call = call.force(self.past_git.force).query("dryRun", self.manner.plan);
        let answer: rollout::RollbackDeployment =
            call.json(&rollout::Rollback { revision: self.to }).read().await?;
        let verb = if self.manner.plan { "would roll" } else { "rolling" };
        let (name, target) = (&answer.deployment.app.name, answer.restores);
        cli.out.tell(|report| {
            report.line(text![format!("{verb} {name} back to revision {target}")]);
        })?;
        self.manner.conclude(cli, answer).await
    }
}

#[derive(clap::Args)]
struct Manner {
    /// Only show what it would do
    #[arg(long, conflicts_with_all = ["wait", "detach", "timeout"])]
    plan: bool,
    #[command(flatten)]
    waiting: Waiting,
}

impl Manner {
    async fn conclude(
        &self,
        cli: &Cli,
        answer: impl BorrowMut<Deployment> + Serialize,
    ) -> Result<()> {
        if !self.plan {
            return outcome::conclude(cli, answer, &self.waiting).await;
        }
        let deployment: &Deployment = answer.borrow();
        deployment.warnings.iter().for_each(|it| terminal::warn(&it.detail));
        cli.out.show(&answer, |report| plan::draw(report, deployment))?;
        plan::check(slice::from_ref(deployment))
    }
}
