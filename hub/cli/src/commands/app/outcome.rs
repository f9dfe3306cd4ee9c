//! Follows a submitted revision until it is healthy or has failed, and prints the result.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::ControlFlow;

use anyhow::{Context, Result, bail, ensure};
use nomadpaas_shared::api::rollout::RolloutState;
use nomadpaas_shared::api::{AppOnCluster, AppView, Deployment};
use nomadpaas_shared::model::status::Phase;
use reqwest::Method;

use super::rollout;
use crate::args::{App, AppArgs, Deadline, Timeout};
use crate::commands::Cli;
use crate::exit::Exit;
use crate::terminal::{self, Format, Row, Tone, human, text};

#[derive(clap::Args)]
pub struct Wait {
    #[command(flatten)]
    app: AppArgs,
    #[command(flatten)]
    limit: Timeout,
}

impl Wait {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let view = self.app.resolve(&cli.context)?.call(&cli.hub, Method::GET).read().await?;
        follow_and_show(cli, view, Some(self.limit.deadline())).await
    }
}

pub fn announce(cli: &Cli, name: impl Display, deployment: &Deployment) -> Result<()> {
    let verdict = if deployment.changed { "submitted to" } else { "is unchanged on" };
    let clusters: BTreeSet<_> = deployment.submitted.iter().map(|it| &it.cluster).collect();
    let clusters = human::short_list(clusters);
    let clusters = if clusters.is_empty() { "no cluster so far" } else { &clusters };
    let message = format!(" revision {} {verdict} {clusters}", deployment.app.revision);
    cli.out.print(|report| report.wrap(Format::tick(), text![Tone::Bold.on(name), message]))
}

/// Follows the app if there is a deadline, then prints its last status for `-o json` or `-o yaml`.
pub async fn follow_and_show(
    cli: &Cli,
    mut view: AppView,
    deadline: Option<Deadline>,
) -> Result<()> {
    let done = follow(cli, &mut view, deadline).await;
    cli.out.show(&view, |_| {})?;
    done
}

/// Given a deadline, fails unless the revision of `view` turns healthy. Keeps `view` up to date.
pub async fn follow(cli: &Cli, view: &mut AppView, deadline: Option<Deadline>) -> Result<()> {
    let Some(deadline) = deadline else { return Ok(()) };
    let (app, revision) = (App::from(&*view), view.revision);
    let subject = format!("{} revision {revision}", app.name);
    let check = |seen: Option<AppView>| {
        *view = seen.with_context(|| format!("{} was deleted meanwhile", app.name))?;
        let newest = view.revision;
        ensure!(newest == revision, "revision {newest} of {} has replaced {revision}", app.name);
        Ok(match view.phase {
            Phase::Healthy | Phase::Failed | Phase::RolledBack | Phase::Deleting => {
                ControlFlow::Break(())
            }
            Phase::Pending | Phase::Progressing | Phase::Degraded | Phase::Unknown => {
                ControlFlow::Continue(parts(view))
            }
        })
    };
    deadline.follow(&subject, || app.call(&cli.hub, Method::GET), check).await?;

    if view.phase != Phase::Healthy {
        let message = format!("{subject} is {}: {}", view.phase, view.message);
        bail!(Exit::Unhealthy { app: app.to_string(), message });
    }
    cli.out.print(|report| {
        let message = format!(" revision {revision} is ");
        report.line(text![
            Format::tick(),
            Tone::Bold.on(&app.name),
            message,
            human::phase(view.phase)
        ]);
        view.urls.iter().for_each(|url| report.line(Tone::Link.on(url)));
    })
}

/// The rows of the progress display: the rollout, then the clusters, worst first if there are many.
pub fn parts(view: &AppView) -> Vec<Row> {
    let mut parts = Vec::new();
    if let Some(it) = view.rollout.as_ref().filter(|it| !it.state.is_over()) {
        parts.push(Row::new("rollout", rollout::state(it.state), &it.message));
        if matches!(it.state, RolloutState::AwaitingApproval | RolloutState::Paused) {
            let command = format!("rollout resume {}", App::from(view));
            parts.push(Row::new("", "", terminal::suggestion("go on with", command)));
        }
    }
    if view.cluster_count > view.clusters.len() {
        let phases = view.phases.iter().map(|(phase, count)| format!("{count} {phase}"));
        parts.push(Row::new("all clusters", human::phase(view.phase), human::list(phases)));
    }
    let mut clusters: Vec<&AppOnCluster> = view.clusters.iter().collect();
    // A few clusters fit on any screen, and are easier to follow in a fixed order.
    if clusters.len() > 8 {
        clusters.sort_by_key(|it| Reverse(it.phase));
    }
    parts.extend(clusters.iter().map(|it| Row::new(&it.name, human::phase(it.phase), &it.message)));
    if parts.is_empty() {
        parts.push(Row::new(&view.name, human::phase(view.phase), &view.message));
    }
    parts
}
