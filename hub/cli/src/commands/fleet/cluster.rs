//! `nomadpaas cluster`.

use std::time::Duration;

use anyhow::Result;
use nomadpaas_shared::api::{
    ClusterPatch, ClusterView, ConfirmedRemovals, IssuedJoinToken, NewCluster, NewJoinToken,
};
use nomadpaas_shared::names::ClusterName;
use serde_json::json;

use super::{drain, inventory, overview};
use crate::args::Confirm;
use crate::commands::Cli;
use crate::terminal::{self, Format, human};

#[derive(clap::Subcommand)]
pub enum Cluster {
    /// List clusters
    #[command(visible_alias = "ls")]
    List(overview::Filter),
    /// Show a cluster's state, capacity and agents
    Show(ClusterArg),
    /// Create a cluster
    ///
    /// This only registers the name with the hub. Next, run `nomadpaas cluster join-token`, and
    /// start an agent on each node.
    Create {
        #[command(flatten)]
        cluster: ClusterArg,
        /// A label such as cloud=aws; may be repeated
        #[arg(short, long = "label", value_name = "KEY=VALUE", value_parser = label)]
        labels: Vec<(String, String)>,
    },
    /// Create a join token, with which agents join the cluster
    ///
    /// The token is printed once and cannot be read again. Give it to the agent on each node.
    #[command(after_long_help = "\
Examples:
  nomadpaas cluster join-token aws
  nomadpaas cluster join-token aws --ttl 10m --uses 3")]
    JoinToken {
        #[command(flatten)]
        cluster: ClusterArg,
        /// How long the token is valid [default: 1h]
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
        ttl: Option<Duration>,
        /// How many agents may use it [default: any number]
        #[arg(long, value_name = "N")]
        uses: Option<u32>,
    },
    /// Set or remove a cluster's labels
    ///
    /// Apps that select clusters by label may move as a result. An app that must leave keeps
    /// running until it is healthy elsewhere.
    Label {
        #[command(flatten)]
        cluster: ClusterArg,
        /// The labels to set
        #[arg(value_name = "KEY=VALUE", value_parser = label, required_unless_present = "remove")]
        labels: Vec<(String, String)>,
        /// A label to remove; may be repeated
        #[arg(long, value_name = "KEY")]
        remove: Vec<String>,
        /// Change the labels even if an app would lose its last cluster or leave a volume behind,
        /// or a Git source owns the cluster
        #[arg(long)]
        force: bool,
    },
    /// List a cluster's Nomad nodes
    Nodes(ClusterArg),
    /// List a cluster's Nomad jobs, including unmanaged ones
    Jobs(inventory::NamespaceFilter),
    /// List a cluster's Nomad allocations
    #[command(alias = "allocs")]
    Allocations(inventory::NamespaceFilter),
    /// Keep new apps off a cluster
    ///
    /// The apps that are there stay, and still get their updates. This also stops a drain.
    Cordon(ClusterArg),
    /// Let a cluster take apps again
    Uncordon(ClusterArg),
    /// Cordon a cluster and move its apps to other clusters
    ///
    /// Each app keeps running until it is healthy elsewhere. An app that cannot move, such as one
    /// with a volume, is shown as blocked.
    Drain(drain::Drain),
    /// Confirm the removals that a cluster's deletion budget is blocking
    ///
    /// A cluster removes only a limited number of apps in a short time, and then waits for this
    /// confirmation.
    ConfirmRemovals {
        #[command(flatten)]
        cluster: ClusterArg,
        #[command(flatten)]
        confirm: Confirm,
    },
    /// Delete a cluster from the hub, and revoke its agents
    ///
    /// The cluster's workloads keep running.
    Delete {
        #[command(flatten)]
        cluster: ClusterArg,
        /// Delete the cluster even if it has apps, and leave them running
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        confirm: Confirm,
    },
}

#[derive(clap::Args)]
pub struct ClusterArg {
    /// The cluster's name
    pub name: ClusterName,
}

impl Cluster {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let Cli { hub, out, .. } = cli;
        match self {
            Self::List(filter) => overview::table(cli, filter.narrow(hub.get("clusters"))).await,
            Self::Show(ClusterArg { name }) => {
                let view = hub.get(format!("clusters/{name}")).read().await?;
                out.show(&view, |report| overview::draw(report, &view))
            }
            Self::Create { cluster: ClusterArg { name }, labels } => {
                let new = NewCluster { name, labels: labels.into_iter().collect() };
                let view: ClusterView = hub.post("clusters").json(&new).read().await?;
                out.done(&view, format_args!("created the cluster {}", view.name))?;
                terminal::hint(
                    "create a join token for its agents with",
                    format!("cluster join-token {}", view.name),
                );
                Ok(())
            }
            Self::JoinToken { cluster: ClusterArg { name }, ttl, uses } => {
                let call = hub.post(format!("clusters/{name}/join-tokens"));
                let issued: IssuedJoinToken = call.json(&NewJoinToken { ttl, uses }).read().await?;
                out.show(&issued, |report| report.line(&issued.token))?;
                terminal::tty_note(format_args!(
                    "until {}, on each node: nomadpaas-agent run --data-dir DIR --join TOKEN",
                    human::date_time(issued.expires_at)
                ));
                Ok(())
            }
            Self::Label { cluster: ClusterArg { name }, labels, remove, force } => {
                let set = labels.into_iter().map(|(key, value)| (key, Some(value)));
                let labels = remove.into_iter().map(|key| (key, None)).chain(set).collect();
                let call = hub.patch(format!("clusters/{name}")).json(&ClusterPatch { labels });
                let view: ClusterView = call.force(force).read().await?;
                let message = match overview::labels(&view) {
                    none if none.is_empty() => format!("{name} has no labels"),
                    labels => format!("the labels of {name}: {labels}"),
                };
                out.show(&view, |report| {
                    report.wrap(Format::tick(), message);
                    overview::draw_leaving(report, &view.leaving);
                })
            }
            Self::Nodes(ClusterArg { name }) => inventory::nodes(cli, &name).await,
            Self::Jobs(within) => within.jobs(cli).await,
            Self::Allocations(within) => within.allocations(cli).await,
            Self::Cordon(ClusterArg { name }) => {
                let view: ClusterView = hub.post(format!("clusters/{name}/cordon")).read().await?;
                out.done(
                    &view,
                    format_args!("{name} is cordoned: it keeps its apps, and takes no more"),
                )
            }
            Self::Uncordon(ClusterArg { name }) => {
                let view: ClusterView =
                    hub.post(format!("clusters/{name}/uncordon")).read().await?;
                out.done(&view, format_args!("{name} takes apps again"))
            }
            Self::Drain(command) => command.run(cli).await,
            Self::ConfirmRemovals { cluster: ClusterArg { name }, confirm } => {
                confirm.ask(format_args!(
                    "let {name} carry out every removal that its deletion budget is blocking"
                ))?;
                confirm_removals(cli, &name).await
            }
            Self::Delete { cluster: ClusterArg { name }, force, confirm } => {
                confirm.ask_name(name.as_str(), format!("forget {name} and revoke its agents"))?;
                hub.delete(format!("clusters/{name}")).query("force", force).send().await?;
                out.done(&json!({"deleted": name}), format_args!("deleted the cluster {name}"))
            }
        }
    }
}

async fn confirm_removals(cli: &Cli, name: &ClusterName) -> Result<()> {
    let call = cli.hub.post(format!("clusters/{name}/removals/confirm"));
    let removals: ConfirmedRemovals = call.read().await?;
    cli.out.show(&removals, |report| {
        if removals.objects.is_empty() {
            report.line(format_args!("no removal on {name} waits for a confirmation"));
        }
        for object in &removals.objects {
            report.wrap(Format::tick(), format_args!("removing {object} from {name}"));
        }
    })
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}
