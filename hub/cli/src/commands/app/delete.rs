//! `nomadpaas delete`.

use std::ops::ControlFlow;

use anyhow::Result;
use nomadpaas_shared::api::AppView;
use reqwest::Method;

use super::outcome;
use crate::args::{AppRef, Confirm, EnvFlags, WaitFlags};
use crate::commands::Cli;
use crate::terminal::human;

#[derive(clap::Args)]
pub struct Delete {
    /// The app's name, or TENANT/ENV/APP
    app: AppRef,
    #[command(flatten)]
    flags: EnvFlags,
    /// Delete the app's volumes and their data too
    #[arg(long)]
    volumes: bool,
    /// Delete it even if that exceeds a cluster's deletion budget, a Git source owns it, or another
    /// app reads a secret that its file defines
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    confirm: Confirm,
    #[command(flatten)]
    wait: WaitFlags,
}

impl Delete {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let app = self.flags.locate(&self.app, &cli.context)?;
        let read = || app.call(&cli.hub, Method::GET);
        if !self.confirm.yes {
            let AppView { cluster_count, .. } = read().read().await?;
            let action = format!("delete {app} from {}", human::count(cluster_count, "cluster"));
            if self.volumes {
                self.confirm
                    .ask_name(app.name.as_str(), action + ", with the data in its volumes")?;
            } else {
                self.confirm.ask(action)?;
            }
        }
        let call = app.call(&cli.hub, Method::DELETE);
        let view: AppView =
            call.query("volumes", self.volumes).query("force", self.force).read().await?;
        let Some(deadline) = self.wait.deadline() else {
            return cli.out.done(&view, format_args!("deleting {}", app.name));
        };
        let check = |seen: Option<AppView>| {
            Ok(seen.map_or(ControlFlow::Break(()), |it| ControlFlow::Continue(outcome::parts(&it))))
        };
        deadline.follow(&format!("the deletion of {}", app.name), read, check).await?;
        cli.out.done(&view, format_args!("{} is deleted", app.name))
    }
}
