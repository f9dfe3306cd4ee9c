//! `nomadpaas override` and `nomadpaas retry`.

use anyhow::Result;
use nomadpaas_shared::api::AppView;
use nomadpaas_shared::api::site::OverrideView;
use nomadpaas_shared::names::ClusterName;
use serde_json::json;

use crate::args::{App, AppArgs, Confirm};
use crate::commands::Cli;
use crate::hub::Call;
use crate::terminal::cells;

#[derive(clap::Subcommand)]
pub enum Override {
    /// List a cluster's overrides
    #[command(visible_alias = "ls")]
    List {
        /// The cluster's name
        #[arg(long, value_name = "NAME")]
        cluster: ClusterName,
    },
    /// Deploy an override as the app's newest revision, on every cluster that its file names
    Accept(Target),
    /// End an override, so that the cluster runs the hub's revision again
    Revert {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        confirm: Confirm,
    },
}

/// One app on one cluster.
#[derive(clap::Args)]
pub struct Target {
    #[command(flatten)]
    app: AppArgs,
    /// The cluster's name
    #[arg(long, value_name = "NAME")]
    cluster: ClusterName,
}

impl Target {
    pub async fn retry(self, cli: &Cli) -> Result<()> {
        let app = self.app.resolve(&cli.context)?;
        self.call(cli, &app, "rollbacks", "retry").send().await?;
        let message = format!("{} is trying {} again", self.cluster, app.name);
        cli.out.done(&json!({"retried": app.to_string()}), message)
    }

    fn call<'a>(
        &self,
        cli: &'a Cli,
        App { scope, name }: &App,
        list: &str,
        verb: &str,
    ) -> Call<'a> {
        let route = format!("clusters/{}/{list}/{}/{name}/{verb}", self.cluster, scope.tenant);
        cli.hub.post(route).query("env", &scope.env)
    }
}

impl Override {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        match self {
            Self::List { cluster } => {
                let overrides = cli.hub.get(format!("clusters/{cluster}/overrides")).list().await?;
                let (if_none, header) =
                    (format!("{cluster} has no overrides"), ["APP", "RUNS", "IMAGES", "APPLIED"]);
                cli.out.list(&overrides, if_none, header, |it: &OverrideView| {
                    let source =
                        it.rollback_to.map_or("a file".into(), |n| format!("revision {n}"));
                    let app = format!("{}/{}/{}", it.tenant, it.env, it.app);
                    cells![app, source, it.images.join(","), &it.note]
                })
            }
            Self::Accept(target) => {
                let app = target.app.resolve(&cli.context)?;
                let view: AppView = target.call(cli, &app, "overrides", "accept").read().await?;
                let message =
                    format!("the override is now revision {} of {}", view.revision, app.name);
                cli.out.done(&view, message)
            }
            Self::Revert { target, confirm } => {
                let app = target.app.resolve(&cli.context)?;
                confirm.ask(format_args!("discard the override of {app} on {}", target.cluster))?;
                target.call(cli, &app, "overrides", "revert").send().await?;
                let message = format!("reverted the override of {}", app.name);
                cli.out.done(&json!({"reverted": app.to_string()}), message)
            }
        }
    }
}
