//! `nomadpaas consul-token`.

use anyhow::Result;
use nomadpaas_shared::api::consul_token::ConsulToken;
use nomadpaas_shared::names::ClusterName;
use reqwest::Method;

use crate::args::{Confirm, EnvFlags};
use crate::commands::Cli;

#[derive(clap::Args)]
pub struct Fetch {
    #[command(flatten)]
    flags: EnvFlags,
    /// The cluster to ask; each cluster has its own token
    #[arg(long, value_name = "NAME")]
    cluster: ClusterName,
    /// Replace the token first; the old one stops working
    #[arg(long)]
    rotate: bool,
    #[command(flatten)]
    confirm: Confirm,
}

impl Fetch {
    pub async fn run(self, Cli { hub, context, out }: &Cli) -> Result<()> {
        let scope = self.flags.resolve(context)?;
        let call = if self.rotate {
            self.confirm
                .ask(format_args!("replace the Consul token of {scope} on {}", self.cluster))?;
            scope.call(hub, Method::POST, "consul-token/rotate")
        } else {
            scope.call(hub, Method::GET, "consul-token")
        };
        let token: ConsulToken = call.query("cluster", self.cluster).read().await?;
        out.show(&token, |report| report.line(&token.secret_id))
    }
}
