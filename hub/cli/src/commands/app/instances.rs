//! `nomadpaas instances`, `restart`, `scale` and `run`.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use nomadpaas_shared::api::instances::{
    self, ClusterOutcome, Instance, InstanceId, InstanceState, Instances, Outcomes,
};
use nomadpaas_shared::names::{ClusterName, ComponentName};
use serde::Serialize;

use crate::args::AppArgs;
use crate::commands::Cli;
use crate::hub::Call;
use crate::terminal::{self, Format, Text, Tone, cells, human, text};

/// An app, or a part of it.
#[derive(clap::Args)]
pub struct Selection {
    #[command(flatten)]
    app: AppArgs,
    /// Limit the command to this component
    #[arg(short, long, value_name = "NAME")]
    component: Option<ComponentName>,
    /// Limit the command to this cluster
    #[arg(long, value_name = "NAME")]
    cluster: Option<ClusterName>,
}

impl Selection {
    pub fn get<'a>(&self, cli: &'a Cli, route: &str) -> Result<Call<'a>> {
        let call = self.app.resolve(&cli.context)?.get(&cli.hub, route);
        Ok(call.query("component", &self.component).query("cluster", &self.cluster))
    }
}

#[derive(clap::Args)]
pub struct List {
    #[command(flatten)]
    selection: Selection,
    /// Also list instances that were stopped or have finished
    #[arg(short, long)]
    all: bool,
}

impl List {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let call = self.selection.get(cli, "instances")?;
        let (mut instances, mut cursor) = (Vec::new(), None);
        loop {
            let Instances { items, unreachable, next } = call.page(cursor).await?;
            for it in unreachable {
                terminal::warn(format_args!("{} is left out: {}", it.cluster, it.message));
            }
            instances.extend(items);
            cursor = next;
            if cursor.is_none() {
                break;
            }
        }
        let total = instances.len();
        instances.retain(|it| self.all || it.state != InstanceState::Complete);
        let if_none = match total {
            0 => "no instance was found",
            _ => "no instance is running; --all shows those that have ended",
        };
        let header = [
            "ID",
            "COMPONENT",
            "CLUSTER",
            "NODE",
            "STATE",
            "RESTARTS",
            "CREATED",
            "REVISION",
            "IMAGE",
            "NOTE",
        ];
        cli.out.list(&instances, if_none, header, row)
    }
}

fn row(it: &Instance) -> [Text; 10] {
    let state = match (it.state, it.healthy) {
        (InstanceState::Running, Some(false)) => Tone::Bad.on("unhealthy"),
        (state, _) => human::nomad_status(&human::variant_name(&state)),
    };
    let restarts: u32 = it.tasks.iter().map(|task| task.restarts).sum();
    let notes = it.tasks.iter().filter_map(|task| {
        let last_event =
            (task.state != "running" && !task.message.is_empty()).then_some(&task.message);
        Some(text![&task.name, ": ", task.cause.as_ref().or(last_event)?])
    });
    let notes = Text::join(notes, "; ");
    let images: BTreeSet<_> = it.tasks.iter().filter_map(|task| task.image.as_ref()).collect();
    let images = Text::join(images.into_iter().map(Text::from), ",");
    let (id, age) = (human::short_id(&it.id), human::age(it.created_at));
    let revision = human::or_empty(it.revision);
    cells![id, &it.component, &it.cluster, &it.node, state, restarts, age, revision, images, notes]
}

#[derive(clap::Args)]
pub struct Restart {
    #[command(flatten)]
    selection: Selection,
    /// Restart only this instance, immediately and on the same node
    #[arg(short, long, value_name = "ID")]
    instance: Option<InstanceId>,
}

impl Restart {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let Self { selection: Selection { app, component, cluster }, instance } = self;
        send_action(cli, &app, "restart", &instances::Restart { component, cluster, instance })
            .await
    }
}

#[derive(clap::Args)]
pub struct Scale {
    #[command(flatten)]
    selection: Selection,
    /// The number of replicas on each cluster. It applies until --reset, or until a deploy changes
    /// the component's scaler trait
    #[arg(short, long, value_name = "N", required_unless_present = "reset")]
    replicas: Option<u32>,
    /// Go back to the number in the app's file
    #[arg(long, conflicts_with = "replicas")]
    reset: bool,
}

impl Scale {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let Self { selection: Selection { app, component, cluster }, replicas, .. } = self;
        send_action(cli, &app, "scale", &instances::Rescale { component, cluster, replicas }).await
    }
}

pub async fn run(cli: &Cli, Selection { app, component, cluster }: Selection) -> Result<()> {
    send_action(cli, &app, "run", &instances::Run { component, cluster }).await
}

/// Fails unless every cluster takes it.
async fn send_action(cli: &Cli, app: &AppArgs, verb: &str, body: &impl Serialize) -> Result<()> {
    let call = app.resolve(&cli.context)?.post(&cli.hub, verb);
    let outcomes: Outcomes = call.json(body).read().await?;
    cli.out.show(&outcomes, |report| {
        for ClusterOutcome { cluster, accepted, message } in &outcomes.clusters {
            let sign = if *accepted { Format::tick() } else { Tone::Error.on("✗ ") };
            report.wrap(text![sign, Tone::Bold.on(cluster), ": "], message);
        }
    })?;
    let missed = outcomes.clusters.iter().filter(|it| !it.accepted).map(|it| &it.cluster);
    let missed = human::short_list(missed);
    ensure!(
        missed.is_empty(),
        "{missed} did not accept the {verb}, and will not do it later; run the command again \
         with --cluster once the cause is fixed"
    );
    Ok(())
}
