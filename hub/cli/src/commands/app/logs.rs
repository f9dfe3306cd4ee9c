//! `nomadpaas logs`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use nomadpaas_shared::api::instances::InstanceId;
use nomadpaas_shared::api::logs::{LogEntry, LogLine, LogNotice, LogStream, MEDIA_TYPE};

use super::failures;
use super::instances::Selection;
use crate::args::variant;
use crate::commands::Cli;
use crate::terminal::{self, Text, Tone, human, text};

#[derive(clap::Args)]
pub struct Logs {
    #[command(flatten)]
    selection: Selection,
    /// Print only the logs of this instance
    #[arg(short, long, value_name = "ID")]
    instance: Option<InstanceId>,
    /// Print only the logs of this container
    #[arg(long, value_name = "NAME")]
    task: Option<String>,
    /// Print only one stream: stdout or stderr
    #[arg(long, value_parser = variant::<LogStream>)]
    stream: Option<LogStream>,
    /// How many of the last lines to print from each container's stream [default: 100]
    #[arg(short = 'n', long, value_name = "N")]
    tail: Option<u32>,
    /// Keep printing lines as they are written
    #[arg(short, long)]
    follow: bool,
    /// Do not prefix each line with its cluster, component and instance
    #[arg(long)]
    no_prefix: bool,
}

impl Logs {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        if cli.out.is_text() {
            let failed = failures::list(self.selection.get(cli, "instances")?).await;
            let picked = failed.iter().filter(|it| {
                self.instance.as_ref().is_none_or(|id| it.id.starts_with(id.as_str()))
            });
            picked.map(failures::headline).for_each(terminal::note);
        }
        let call = self.selection.get(cli, "logs")?.query("follow", self.follow);
        let call = call.query("instance", self.instance).query("task", self.task);
        let call = call.query("stream", self.stream).query("tail", self.tail);
        let (mut entries, mut sources) = (call.stream(MEDIA_TYPE).await?, Sources::default());
        let (mut is_empty, mut is_whole) = (true, true);
        while let Some(json) = entries.next().await? {
            let entry = serde_json::from_str(&json).context("cannot read the hub's stream")?;
            is_empty = false;
            is_whole &= matches!(entry, LogEntry::Line(_));
            cli.out.item(&entry, |report| match &entry {
                LogEntry::Line(line) => {
                    let prefix = if self.no_prefix { text![] } else { sources.prefix(line) };
                    report.line(prefix.and(Text::with_tabs(line.text.trim_end_matches('\r'))));
                }
                LogEntry::Notice(LogNotice { cluster: Some(cluster), message }) => {
                    terminal::warn(format_args!("{cluster}: {message}"));
                }
                LogEntry::Notice(LogNotice { cluster: None, message }) => terminal::warn(message),
            })?;
        }
        ensure!(!self.follow, "the hub ended the stream; run the command again to keep following");
        ensure!(is_whole, "some of the logs are missing; the warnings above say why");
        if is_empty && cli.out.is_text() {
            terminal::note("nothing has been logged");
        }
        Ok(())
    }
}

/// Gives each container a colour, and keeps the lines of all aligned.
#[derive(Default)]
struct Sources {
    numbers: BTreeMap<String, usize>,
    widest: usize,
}

impl Sources {
    fn prefix(&mut self, LogLine { cluster, component, instance, task, .. }: &LogLine) -> Text {
        let task = if task == component.as_str() { String::new() } else { format!("/{task}") };
        let name = format!("{cluster} {component}{task} {}", human::short_id(instance));
        self.widest = self.widest.max(name.len());
        let next = self.numbers.len();
        let tone = Tone::Source(*self.numbers.entry(name.clone()).or_insert(next));
        text![tone.on(name).padded(self.widest), tone.on(" | ")]
    }
}
