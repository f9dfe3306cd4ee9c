//! `nomadpaas status`.

use std::cmp::Reverse;
use std::path::Path;

use anyhow::Result;
use nomadpaas_shared::api::rollout::RolloutState;
use nomadpaas_shared::api::{AppView, Verdict};
use nomadpaas_shared::model::status::Phase;
use reqwest::Method;

use super::{failures, list, rollout};
use crate::args::{App, AppRef, DEFAULT_FILE, EnvFlags, local_app};
use crate::commands::fleet::overview;
use crate::commands::{Cli, git};
use crate::terminal::{Report, Text, Tone, cells, human, text};

/// How many rows a table has without `--all`.
const MAX_ROWS: usize = 20;

/// How many failed instances are shown, and how many lines of each of their streams.
const FAILURES: usize = 3;
const LAST_LINES: u32 = 10;

#[derive(clap::Args)]
pub struct Status {
    /// The app's name, or TENANT/ENV/APP [default: the app in ./app.yaml; without that file, the
    /// tenant's apps; without a tenant, the fleet]
    app: Option<AppRef>,
    #[command(flatten)]
    flags: EnvFlags,
    /// Show all of the app's clusters, instead of the first 20
    #[arg(short, long)]
    all: bool,
}

impl Status {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let has_scope = self.flags.env.is_some() || self.flags.resolve(&cli.context).is_ok();
        let named = match self.app {
            Some(app) => app,
            None if !has_scope => return overview::table(cli, cli.hub.get("fleet")).await,
            None if Path::new(DEFAULT_FILE).exists() => local_app()?,
            None => return list::in_scope(cli, &self.flags.resolve(&cli.context)?).await,
        };
        let app = self.flags.locate(&named, &cli.context)?;
        let mut view: AppView = app.call(&cli.hub, Method::GET).read().await?;
        if self.all {
            view.clusters = app.get(&cli.hub, "clusters").list().await?;
            view.placement = app.get(&cli.hub, "placement").list().await?;
        }
        let max_rows = if self.all { usize::MAX } else { MAX_ROWS };
        cli.out.show(&view, |report| draw(report, &view, max_rows))?;
        if cli.out.is_text() && matches!(view.phase, Phase::Failed | Phase::RolledBack) {
            explain_failure(cli, &app).await?;
        }
        Ok(())
    }
}

/// Prints the failed instances' last log lines. They come from the logs route, because a status is
/// copied into events and webhooks, where log lines must not go.
async fn explain_failure(cli: &Cli, app: &App) -> Result<()> {
    for it in failures::list(app.get(&cli.hub, "instances")).await.iter().take(FAILURES) {
        let call = app.get(&cli.hub, "logs").query("cluster", &it.cluster);
        let call = call.query("instance", &it.id).query("tail", LAST_LINES);
        let lines = failures::lines(call).await.unwrap_or_default();
        cli.out.print(|report| {
            report.line("");
            report.wrap("", failures::headline(it));
            for line in &lines {
                report.line(text![Tone::Dim.on("  | "), Text::with_tabs(line)]);
            }
        })?;
    }
    Ok(())
}

fn draw(report: &mut Report, app: &AppView, max_rows: usize) {
    let revision = format!(" revision {} is ", app.revision);
    report.line(text![Tone::Bold.on(App::from(app)), revision, human::phase(app.phase)]);
    let rollout = app.rollout.as_ref().filter(|it| it.state != RolloutState::Complete);
    // Otherwise the rollout's line, or the table of clusters, says it.
    let needs_reason = app.phase != Phase::Healthy && rollout.is_none() && app.clusters.is_empty();
    let phases = app.phases.iter().map(|(phase, count)| text![count, " ", human::phase(*phase)]);
    report.fields([
        ("URL", Text::join(app.urls.iter().map(|it| Tone::Link.on(it)), " ")),
        ("Updated", human::age(app.updated_at).into()),
        ("Git", human::or_empty(app.git.as_ref().map(git::state::provenance))),
        ("Reason", human::or_empty(needs_reason.then_some(&app.message))),
        (
            "Clusters",
            human::or_empty((app.cluster_count > max_rows).then(|| Text::join(phases, ", "))),
        ),
        (
            "Rollout",
            human::or_empty(rollout.map(|it| text![rollout::state(it.state), ": ", &it.message])),
        ),
    ]);
    if let Some(rollout) = rollout {
        rollout::draw_waves(report, rollout);
    }

    let mut clusters: Vec<_> = app.clusters.iter().collect();
    clusters.sort_by_key(|it| Reverse(it.phase));
    let rows = clusters.iter().map(|it| {
        let seen = human::or_empty(it.observed_at.map(human::age));
        cells![&it.name, human::or_empty(it.revision), human::phase(it.phase), seen, &it.message]
    });
    section(report, ["CLUSTER", "REVISION", "PHASE", "SEEN", "MESSAGE"], rows, max_rows);

    let rows = app
        .placement
        .iter()
        .map(|Verdict { cluster, picked, reason }| cells![cluster, human::yes_no(*picked), reason]);
    section(report, ["CLUSTER", "PICKED", "WHY"], rows, max_rows);

    let rows = app.clusters.iter().flat_map(|cluster| {
        cluster
            .endpoints
            .iter()
            .map(|it| cells![&cluster.name, &it.component, &it.name, &it.address])
    });
    section(report, ["CLUSTER", "COMPONENT", "PORT", "ENDPOINT"], rows, max_rows);
}

fn section<const N: usize>(
    report: &mut Report,
    header: [&str; N],
    mut rows: impl Iterator<Item = [Text; N]>,
    max_rows: usize,
) {
    report.section(header, rows.by_ref().take(max_rows));
    if rows.next().is_some() {
        report.line(Tone::Dim.on("and more, which --all shows"));
    }
}
