//! `nomadpaas cluster drain`.

use std::ops::ControlFlow;

use anyhow::{Context, Result, bail};
use nomadpaas_shared::api::ClusterView;
use nomadpaas_shared::api::{CordonStage, CordonView, Departure};

use super::cluster::ClusterArg;
use crate::args::{Confirm, WaitFlags};
use crate::commands::Cli;
use crate::terminal::{Row, Text, Tone, human};

#[derive(clap::Args)]
pub struct Drain {
    #[command(flatten)]
    cluster: ClusterArg,
    #[command(flatten)]
    confirm: Confirm,
    #[command(flatten)]
    wait: WaitFlags,
}

impl Drain {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let name = self.cluster.name;
        self.confirm.ask(format_args!("move every app off {name}"))?;
        let view: ClusterView = cli.hub.post(format!("clusters/{name}/drain")).read().await?;
        let Some(deadline) = self.wait.deadline() else {
            return cli.out.done(&view, format_args!("draining {name}"));
        };
        let check = |seen: Option<ClusterView>| {
            let view = seen.with_context(|| format!("{name} was deleted meanwhile"))?;
            Ok(match view.cordon.as_ref().map(|it| (it.stage, it)) {
                Some((CordonStage::Drained, _)) => ControlFlow::Break(view),
                Some((CordonStage::Draining, cordon)) => ControlFlow::Continue(parts(cordon)),
                Some((CordonStage::Cordoned, _)) | None => {
                    bail!("the drain of {name} was cancelled")
                }
            })
        };
        let read = || cli.hub.get(format!("clusters/{name}"));
        let view = deadline.follow(&format!("the drain of {name}"), read, check).await?;
        cli.out.done(&view, format_args!("{name} is drained"))
    }
}

/// The rows of the progress display. Blocked apps come first, since they need a person.
fn parts(cordon: &CordonView) -> Vec<Row> {
    let mut apps: Vec<_> = cordon.apps.iter().collect();
    apps.sort_by_key(|it| it.state != Departure::Blocked);
    let unlisted = cordon.remaining.filter(|count| *count > apps.len());
    let total = unlisted.map(|count| Row::new("in all", human::count(count, "app"), ""));
    let apps = apps.iter().map(|it| Row::new(&it.app, departure(it.state), &it.message));
    total.into_iter().chain(apps).collect()
}

pub fn departure(state: Departure) -> Text {
    if state == Departure::Blocked { Tone::Warning.on(state) } else { Tone::Busy.on(state) }
}
