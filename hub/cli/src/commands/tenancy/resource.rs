//! `nomadpaas resource`. A claim is made and changed by `nomadpaas deploy`.

use std::ops::ControlFlow;

use anyhow::Result;
use nomadpaas_shared::api::resources::ResourceView;
use nomadpaas_shared::model::app::DeletionPolicy;
use nomadpaas_shared::names::AppName;
use reqwest::Method;

use crate::args::{Consent, EnvFlags, Waiting};
use crate::commands::{Cli, git};
use crate::terminal::{Part, Report, Text, Tone, cells, text, words};

#[derive(clap::Subcommand)]
pub enum Resource {
    /// List an environment's claims
    #[command(visible_alias = "ls")]
    List {
        #[command(flatten)]
        flags: EnvFlags,
        /// Of every tenant and environment that you may see
        #[arg(short, long, conflicts_with_all = ["tenant", "env"])]
        all: bool,
    },
    /// Show a claim's parameters, status and apps
    Show(Target),
    /// Delete a claim. Its deletionPolicy decides what becomes of the data
    Delete(Delete),
}

#[derive(clap::Args)]
pub struct Target {
    /// The claim's name
    name: AppName,
    #[command(flatten)]
    flags: EnvFlags,
}

#[derive(clap::Args)]
pub struct Delete {
    #[command(flatten)]
    target: Target,
    /// Go ahead even past the cluster's deletion budget, and although a Git source owns it
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    waiting: Waiting,
}

impl Resource {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let Cli { hub, context, out } = cli;
        match self {
            Self::List { flags, all } => {
                let call = if all {
                    hub.get("resources")
                } else {
                    flags.resolve(context)?.call(hub, Method::GET, "resources")
                };
                let header =
                    ["RESOURCE", "CLASS", "CLUSTER", "READY", "SYNCED", "USED BY", "PHASE"];
                out.list(
                    &call.list().await?,
                    "there are no resources",
                    header,
                    |it: &ResourceView| {
                        let place =
                            if all { format!("{}/{}/", it.tenant, it.env) } else { String::new() };
                        cells![
                            format!("{place}{}", it.name),
                            it.class.to_string(),
                            words::maybe(it.cluster.as_ref()),
                            answer(it.ready),
                            answer(it.synced),
                            words::list(&it.used_by),
                            words::phase(it.phase)
                        ]
                    },
                )
            }
            Self::Show(Target { name, flags }) => {
                let (scope, route) = (flags.resolve(context)?, format!("resources/{name}"));
                let view = scope.call(hub, Method::GET, route).read().await?;
                out.show(&view, |report| draw(report, &view))
            }
            Self::Delete(command) => command.run(cli).await,
        }
    }
}

impl Delete {
    async fn run(self, cli: &Cli) -> Result<()> {
        let (scope, name) = (self.target.flags.resolve(&cli.context)?, &self.target.name);
        let call = |method| scope.call(&cli.hub, method, format_args!("resources/{name}"));
        if !self.consent.is_given() {
            let ResourceView { deletion_policy, .. } = call(Method::GET).read().await?;
            let deed = format!("delete the resource {name} of {scope}");
            match deletion_policy {
                DeletionPolicy::Retain => self.consent.to(deed + ", and retain its data")?,
                DeletionPolicy::Delete => {
                    self.consent.by_name(name.as_str(), deed + ", with its data")?;
                }
            }
        }
        let view: ResourceView = call(Method::DELETE).query("force", self.force).read().await?;
        let data = match view.deletion_policy {
            DeletionPolicy::Retain => "; its data is retained",
            DeletionPolicy::Delete => ", with its data",
        };
        let Some(deadline) = self.waiting.deadline() else {
            return cli.out.done(&view, format_args!("deleting {name}{data}"));
        };
        let judge = |seen: Option<ResourceView>| {
            let parts =
                seen.map(|it| vec![Part::new(&it.name, words::phase(it.phase), &it.message)]);
            Ok(parts.map_or(ControlFlow::Break(()), ControlFlow::Continue))
        };
        deadline.follow(&format!("the deletion of {name}"), || call(Method::GET), judge).await?;
        cli.out.done(&view, format_args!("{name} is deleted{data}"))
    }
}

fn answer(answer: Option<bool>) -> Text {
    answer.map_or_else(|| Tone::Doubtful.on("unknown"), words::yes_no)
}

fn draw(report: &mut Report, view: &ResourceView) {
    let place = format!(" in {}/{} is ", view.tenant, view.env);
    report.line(text![Tone::Strong.on(&view.name), place, words::phase(view.phase)]);
    let changed = if view.class_changed {
        ", which has changed; deploy the claim again to follow"
    } else {
        ""
    };
    let parameters = view.parameters.iter().map(|(name, value)| format!("{name}={value}"));
    report.fields([
        ("Status", view.message.clone().into()),
        ("Ready", answer(view.ready)),
        ("Synced", answer(view.synced)),
        ("Class", format!("{}{changed}", view.class).into()),
        ("Parameters", words::list(parameters).into()),
        ("Cluster", words::maybe(view.cluster.as_ref())),
        ("On deletion", words::name_of(&view.deletion_policy).into()),
        ("Used by", words::list(&view.used_by).into()),
        ("Git", words::maybe(view.git.as_ref().map(git::state::provenance))),
        ("Updated", words::age(view.updated_at).into()),
    ]);
}
