//! `nomadpaas status`.

use std::cmp::Reverse;
use std::path::Path;

use anyhow::Result;
use nomadpaas_shared::api::rollout::RolloutState;
use nomadpaas_shared::api::{AppView, Verdict};
use nomadpaas_shared::model::status::Phase;
use reqwest::Method;

use super::{failures, list, rollout};
use crate::args::{App, DEFAULT_FILE, EnvFlags, Named};
use crate::commands::Cli;
use crate::commands::fleet::overview;
use crate::commands::git;
use crate::terminal::{Report, Text, Tone, cells, text, words};

/// How many rows a table has without `--all`.
const GLANCE: usize = 20;

/// How many failed instances are shown, and how many lines of each of their streams.
const FAILURES: usize = 3;
const LAST_LINES: u32 = 10;

#[derive(clap::Args)]
pub struct Status {
    /// An app's name, or TENANT/ENV/APP [default: the one in ./app.yaml, or else the tenant's
    /// apps, or with no tenant the fleet]
    app: Option<Named>,
    #[command(flatten)]
    flags: EnvFlags,
    /// Show every one of an app's clusters, however many there are
    #[arg(short, long)]
    all: bool,
}

impl Status {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let has_scope = self.flags.env.is_some() || self.flags.resolve(&cli.context).is_ok();
        let named = match self.app {
            Some(app) => app,
            None if !has_scope => return overview::table(cli, cli.hub.get("fleet")).await,
            None if Path::new(DEFAULT_FILE).exists() => Named::local()?,
            None => return list::in_scope(cli, &self.flags.resolve(&cli.context)?).await,
        };
        let app = self.flags.locate(&named, &cli.context)?;
        let mut view: AppView = app.call(&cli.hub, Method::GET).read().await?;
        if self.all {
            view.clusters = app.get(&cli.hub, "clusters").list().await?;
            view.placement = app.get(&cli.hub, "placement").list().await?;
        }
        let most = if self.all { usize::MAX } else { GLANCE };
        cli.out.show(&view, |report| draw(report, &view, most))?;
        if cli.out.is_text() && matches!(view.phase, Phase::Failed | Phase::RolledBack) {
            explain_failure(cli, &app).await?;
        }
        Ok(())
    }
}

/// The lines come from the route for logs, since a status also goes into events and webhooks.
async fn explain_failure(cli: &Cli, app: &App) -> Result<()> {
    for it in failures::list(app.get(&cli.hub, "instances")).await.iter().take(FAILURES) {
        let call = app.get(&cli.hub, "logs").query("cluster", &it.cluster);
        let call = call.query("instance", &it.id).query("tail", LAST_LINES);
        let lines = failures::lines(call).await.unwrap_or_default();
        cli.out.tell(|report| {
            report.line("");
            report.hang("", failures::headline(it));
            for line in &lines {
                report.line(text![Tone::Faint.on("  | "), Text::with_tabs(line)]);
            }
        })?;
    }
    Ok(())
}

fn draw(report: &mut Report, app: &AppView, most: usize) {
    let revision = format!(" revision {} is ", app.revision);
    report.line(text![Tone::Strong.on(App::from(app)), revision, words::phase(app.phase)]);
    let rollout = app.rollout.as_ref().filter(|it| it.state != RolloutState::Complete);
    // Otherwise the rollout's line, or the table of clusters, says it.
    let needs_reason = app.phase != Phase::Healthy && rollout.is_none() && app.clusters.is_empty();
    let phases = app.phases.iter().map(|(phase, count)| text![count, " ", words::phase(*phase)]);
    report.fields([
        ("URL", Text::join(app.urls.iter().map(|it| Tone::Link.on(it)), " ")),
        ("Updated", words::age(app.updated_at).into()),
        ("Git", words::maybe(app.git.as_ref().map(git::state::provenance))),
        ("Reason", words::maybe(needs_reason.then_some(&app.message))),
        ("Clusters", words::maybe((app.cluster_count > most).then(|| Text::join(phases, ", ")))),
        (
            "Rollout",
            words::maybe(rollout.map(|it| text![rollout::state(it.state), ": ", &it.message])),
        ),
    ]);
    if let Some(rollout) = rollout {
        rollout::draw_waves(report, rollout);
    }

    let mut clusters: Vec<_> = app.clusters.iter().collect();
    clusters.sort_by_key(|it| Reverse(it.phase));
    let rows = clusters.iter().map(|it| {
        let seen = words::maybe(it.observed_at.map(words::age));
        cells![&it.name, words::maybe(it.revision), words::phase(it.phase), seen, &it.message]
    });
    section(report, ["CLUSTER", "REVISION", "PHASE", "SEEN", "MESSAGE"], rows, most);

    let rows = app
        .placement
        .iter()
        .map(|Verdict { cluster, picked, reason }| cells![cluster, words::yes_no(*picked), reason]);
    section(report, ["CLUSTER", "PICKED", "WHY"], rows, most);

    let rows = app.clusters.iter().flat_map(|cluster| {
        cluster
            .endpoints
            .iter()
            .map(|it| cells![&cluster.name, &it.component, &it.name, &it.address])
    });
    section(report, ["CLUSTER", "COMPONENT", "PORT", "ENDPOINT"], rows, most);
}

fn section<const N: usize>(
    report: &mut Report,
    header: [&str; N],
    mut rows: impl Iterator<Item = [Text; N]>,
    most: usize,
) {
    report.section(header, rows.by_ref().take(most));
    if rows.next().is_some() {
        report.line(Tone::Faint.on("and more, which --all shows"));
    }
}
