//! `nomadpaas history` and `nomadpaas diff`.

use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use nomadpaas_shared::api::rollout::{Outcome, RevisionDiff, RevisionView};

use super::rollout;
use crate::args::AppArgs;
use crate::commands::Cli;
use crate::terminal::{self, Report, Text, Tone, cells, human, text};

#[derive(clap::Args)]
pub struct History {
    #[command(flatten)]
    app: AppArgs,
    /// Print this revision's app file, with the values of inline secrets hidden
    #[arg(short, long, value_name = "N")]
    revision: Option<u32>,
}

impl History {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let app = self.app.resolve(&cli.context)?;
        let Some(number) = self.revision else {
            let revisions = app.get(&cli.hub, "revisions").list().await?;
            let header = ["REVISION", "DEPLOYED", "BY", "OUTCOME", "ROLLOUT", "IMAGES", "NOTE"];
            return cli.out.list(&revisions, "the hub has no revision on record", header, row);
        };
        let view: RevisionView = app.get(&cli.hub, format!("revisions/{number}")).read().await?;
        let document = view.document.as_deref().unwrap_or_default();
        if cli.out.is_text() && !io::stdout().is_terminal() {
            // It may be on its way to a file or a deploy, so it goes out byte for byte.
            return Ok(io::stdout().write_all(document.as_bytes())?);
        }
        cli.out.show(&view, |it| document.lines().for_each(|line| it.line(Text::with_tabs(line))))
    }
}

fn row(it: &RevisionView) -> [Text; 7] {
    let tone = match it.outcome {
        Outcome::Pending => Tone::Busy,
        Outcome::Healthy => Tone::Good,
        Outcome::Failed | Outcome::RolledBack => Tone::Bad,
        Outcome::Superseded => Tone::Dim,
    };
    let notes = [
        it.current.then(|| Tone::Good.on("current")),
        it.restores.map(|number| text!["restores ", number]),
        (!it.message.is_empty()).then(|| text![&it.message]),
    ];
    cells![
        it.revision,
        human::age(it.created_at),
        &it.actor,
        tone.on(it.outcome),
        human::or_empty(it.rollout.map(rollout::state)),
        it.images.join(","),
        Text::join(notes.into_iter().flatten(), "; "),
    ]
}

#[derive(clap::Args)]
pub struct Diff {
    #[command(flatten)]
    app: AppArgs,
    /// The older revision [default: the one before the newer]
    #[arg(long, value_name = "N")]
    from: Option<u32>,
    /// The newer revision [default: the newest]
    #[arg(long, value_name = "N")]
    to: Option<u32>,
}

impl Diff {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let call = self.app.resolve(&cli.context)?.get(&cli.hub, "diff");
        let diff: RevisionDiff = call.query("from", self.from).query("to", self.to).read().await?;
        if cli.out.is_text() && diff.diff.is_empty() && diff.changed_secrets.is_empty() {
            terminal::note("the two revisions do not differ");
        }
        cli.out.show(&diff, |report| draw(report, &diff))
    }
}

fn draw(report: &mut Report, diff: &RevisionDiff) {
    let mut is_in_hunk = false;
    for line in diff.diff.lines() {
        let tone = match line.as_bytes() {
            [b'@', b'@', ..] => Tone::Link,
            _ if !is_in_hunk => Tone::Bold,
            [b'+', ..] => Tone::Good,
            [b'-', ..] => Tone::Bad,
            _ => Tone::Plain,
        };
        is_in_hunk |= tone == Tone::Link;
        report.line(tone.on(line));
    }
    for path in &diff.changed_secrets {
        report.line(Tone::Warning.on(format_args!("~ the values of the secret {path} differ")));
    }
}
