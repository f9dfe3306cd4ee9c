//! `nomadpaas resource`. A claim is made and changed by `nomadpaas deploy`.

use std::ops::ControlFlow;

use anyhow::Result;
use nomadpaas_shared::api::resources::ResourceView;
use nomadpaas_shared::model::app::DeletionPolicy;
use nomadpaas_shared::names::AppName;
use reqwest::Method;

use crate::args::{Confirm, EnvFlags, WaitFlags};
use crate::commands::{Cli, git};
use crate::terminal::{Report, Row, Text, Tone, cells, human, text};

#[derive(clap::Subcommand)]
pub enum Resource {
    /// List an environment's claims
    #[command(visible_alias = "ls")]
    List {
        #[command(flatten)]
        flags: EnvFlags,
        /// List the claims of every tenant and environment that you may see
        #[arg(short, long, conflicts_with_all = ["tenant", "env"])]
        all: bool,
    },
    /// Show a claim's parameters, status and apps
    Show(Target),
    /// Delete a claim
    ///
    /// The claim's deletionPolicy decides whether its data is kept.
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
    /// Delete it even if that exceeds the cluster's deletion budget, or a Git source owns it
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    confirm: Confirm,
    #[command(flatten)]
    wait: WaitFlags,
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
                out.list(&call.list().await?, "there are no resources", header, |it| row(it, all))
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
        if !self.confirm.yes {
            let ResourceView { deletion_policy, .. } = call(Method::GET).read().await?;
            let action = format!("delete the resource {name} of {scope}");
            match deletion_policy {
                DeletionPolicy::Retain => self.confirm.ask(action + ", and retain its data")?,
                DeletionPolicy::Delete => {
                    self.confirm.ask_name(name.as_str(), action + ", with its data")?;
                }
            }
        }
        let view: ResourceView = call(Method::DELETE).query("force", self.force).read().await?;
        let data = match view.deletion_policy {
            DeletionPolicy::Retain => "; its data is retained",
            DeletionPolicy::Delete => ", with its data",
        };
        let Some(deadline) = self.wait.deadline() else {
            return cli.out.done(&view, format_args!("deleting {name}{data}"));
        };
        let check = |seen: Option<ResourceView>| {
            let parts =
                seen.map(|it| vec![Row::new(&it.name, human::phase(it.phase), &it.message)]);
            Ok(parts.map_or(ControlFlow::Break(()), ControlFlow::Continue))
        };
        deadline.follow(&format!("the deletion of {name}"), || call(Method::GET), check).await?;
        cli.out.done(&view, format_args!("{name} is deleted{data}"))
    }
}

fn row(it: &ResourceView, with_env: bool) -> [Text; 7] {
    let place = if with_env { format!("{}/{}/", it.tenant, it.env) } else { String::new() };
    let (name, cluster) = (format!("{place}{}", it.name), human::or_empty(it.cluster.as_ref()));
    let (users, phase) = (human::list(&it.used_by), human::phase(it.phase));
    cells![name, &it.class, cluster, answer(it.ready), answer(it.synced), users, phase]
}

fn answer(answer: Option<bool>) -> Text {
    answer.map_or_else(|| Tone::Warning.on("unknown"), human::yes_no)
}

fn draw(report: &mut Report, view: &ResourceView) {
    let place = format!(" in {}/{} is ", view.tenant, view.env);
    report.line(text![Tone::Bold.on(&view.name), place, human::phase(view.phase)]);
    let changed = if view.class_changed {
        ", which has changed; deploy the claim again to apply the change"
    } else {
        ""
    };
    let parameters = view.parameters.iter().map(|(name, value)| format!("{name}={value}"));
    report.fields([
        ("Status", view.message.clone().into()),
        ("Ready", answer(view.ready)),
        ("Synced", answer(view.synced)),
        ("Class", format!("{}{changed}", view.class).into()),
        ("Parameters", human::list(parameters).into()),
        ("Cluster", human::or_empty(view.cluster.as_ref())),
        ("On deletion", human::variant_name(&view.deletion_policy).into()),
        ("Used by", human::list(&view.used_by).into()),
        ("Git", human::or_empty(view.git.as_ref().map(git::state::provenance))),
        ("Updated", human::age(view.updated_at).into()),
    ]);
}
