//! `nomadpaas volume`.

use anyhow::{Result, ensure};
use nomadpaas_shared::api::volumes::{DeletedVolume, VolumeView};
use nomadpaas_shared::names::{AppName, ClusterName, VolumeName};
use serde_json::json;

use crate::args::{Confirm, EnvFlags, TenantFlag};
use crate::commands::Cli;
use crate::terminal::cells;

#[derive(clap::Subcommand)]
pub enum Volume {
    /// List a tenant's host volumes, including those of deleted apps
    ///
    /// NODE is the start of the node's ID in Nomad, which `nomad node status` accepts.
    #[command(visible_alias = "ls")]
    List(TenantFlag),
    /// Delete a host volume with its data
    Delete {
        /// The volume's name as `volume list` shows it, such as shop--data
        #[arg(value_parser = parse_name)]
        name: String,
        #[command(flatten)]
        scope: EnvFlags,
        /// The volume's cluster; required only if several clusters have a volume of this name
        #[arg(long, value_name = "NAME")]
        cluster: Option<ClusterName>,
        /// Delete the volume even if an app still declares it, provided that no instance is running
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        confirm: Confirm,
    },
}

impl Volume {
    pub async fn run(self, Cli { hub, context, out }: &Cli) -> Result<()> {
        match self {
            Self::List(owner) => {
                let tenant = owner.resolve(context)?;
                let all = hub.get(format!("tenants/{tenant}/volumes")).list().await?;
                let header = ["VOLUME", "ENV", "CLUSTER", "NODE", "STATE"];
                out.list(&all, format!("{tenant} has no host volume"), header, |it: &VolumeView| {
                    let state = if it.retained { "retained" } else { "in use" };
                    cells![&it.name, &it.env, &it.cluster, format!("{:.8}", it.node), state]
                })
            }
            Self::Delete { name, scope, cluster, force, confirm } => {
                let scope = scope.resolve(context)?;
                confirm.ask_name(&name, format!("delete the volume {name} with its data"))?;
                let call = hub.delete(format!("tenants/{}/volumes/{name}", scope.tenant));
                let call = call.query("env", &scope.env).query("cluster", cluster);
                let DeletedVolume { leftovers } = call.force(force).read().await?;
                let sentences = [&[format!("deleted the volume {name}")], &leftovers[..]].concat();
                out.done(&json!({"deleted": name, "leftovers": leftovers}), sentences.join(". "))
            }
        }
    }
}

fn parse_name(text: &str) -> Result<String> {
    let halves = text.split_once("--");
    ensure!(
        halves
            .is_some_and(|(a, v)| a.parse::<AppName>().is_ok() && v.parse::<VolumeName>().is_ok()),
        "write it as APP--VOLUME, as `nomadpaas volume list` does"
    );
    Ok(text.to_owned())
}
