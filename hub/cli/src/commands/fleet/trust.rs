//! `nomadpaas agent` and `nomadpaas authority`.

use std::time::Duration;

use anyhow::Result;
use nomadpaas_shared::api::{
    AuthorityPatch, AuthorityView, EnrolledAgent, Retirement, RevokedAgent,
};
use nomadpaas_shared::names::{ClusterName, NodeName};

use crate::args::Confirm;
use crate::commands::Cli;
use crate::terminal::{self, Text, Tone, cells, human, text};

#[derive(clap::Subcommand)]
pub enum Agent {
    /// List the agents that have joined a cluster
    #[command(visible_alias = "ls")]
    List {
        /// The cluster's name
        #[arg(long, value_name = "NAME")]
        cluster: ClusterName,
    },
    /// Revoke an agent permanently
    ///
    /// The hub disconnects the agent and never accepts its key again. Workloads on its node keep
    /// running.
    Revoke {
        /// The agent's node name, or its id
        agent: NodeName,
        /// The cluster's name
        #[arg(long, value_name = "NAME")]
        cluster: ClusterName,
        /// Keep the join token that the agent used valid for other agents
        #[arg(long)]
        keep_token: bool,
        #[command(flatten)]
        confirm: Confirm,
    },
}

impl Agent {
    pub async fn run(self, Cli { hub, out, .. }: &Cli) -> Result<()> {
        match self {
            Self::List { cluster } => {
                let agents = hub.get(format!("clusters/{cluster}/agents")).list().await?;
                let header = ["NODE", "ID", "STATE", "CA", "ENROLLED", "CERTIFICATE EXPIRES"];
                out.list(&agents, format_args!("no agent has joined {cluster}"), header, row)
            }
            Self::Revoke { agent, cluster, keep_token, confirm } => {
                confirm.ask(format_args!("revoke the agent {agent} of {cluster} permanently"))?;
                let call = hub.delete(format!("clusters/{cluster}/agents/{agent}"));
                let revoked: RevokedAgent = call.query("keepToken", keep_token).read().await?;
                let EnrolledAgent { id, node, .. } = &revoked.agent;
                let token =
                    if revoked.token_voided { ", and the join token that it used" } else { "" };
                out.done(
                    &revoked,
                    format_args!("revoked the agent {id} of the node {node}{token}"),
                )?;
                if out.is_text() {
                    terminal::note(
                        "the machine is still a Nomad client and still serves requests, so take it \
                         out of DNS and drain it; if it was stolen, replace the cluster's secrets \
                         and certificates",
                    );
                }
                Ok(())
            }
        }
    }
}

fn row(agent: &EnrolledAgent) -> [Text; 6] {
    let state = match (agent.revoked_at, agent.connected) {
        (Some(_), _) => Tone::Bad.on("revoked"),
        (None, true) => Tone::Good.on("connected"),
        (None, false) => Tone::Warning.on("away"),
    };
    let expiry = human::or_empty(agent.certificate_expires_at.map(human::expiry));
    cells![&agent.node, &agent.id, state, agent.epoch, human::age(agent.enrolled_at), expiry]
}

#[derive(clap::Subcommand)]
pub enum Authority {
    /// Show the current CA, and how many agents still have a key from an older one
    Show,
    /// Set how long the certificates of the hub and its agents last
    Set {
        /// The certificates' lifetime, from 3s to 366days
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
        lifetime: Duration,
    },
    /// Start a new CA, for which every agent makes a new key
    Rotate,
    /// Retire the older CAs and their join tokens
    Retire {
        /// Also revoke agents that still have a key from an older CA, which could otherwise
        /// reconnect
        #[arg(long)]
        revoke_behind: bool,
        #[command(flatten)]
        confirm: Confirm,
    },
}

impl Authority {
    pub async fn run(self, Cli { hub, out, .. }: &Cli) -> Result<()> {
        let call = match self {
            Self::Show => hub.get("authority"),
            Self::Set { lifetime } => hub.patch("authority").json(&AuthorityPatch { lifetime }),
            Self::Rotate => hub.post("authority/rotate"),
            Self::Retire { revoke_behind, confirm } => {
                let agents =
                    if revoke_behind { ", and revoke the agents that are behind" } else { "" };
                confirm.ask(format_args!("retire the older CAs and their join tokens{agents}"))?;
                hub.post("authority/retire").json(&Retirement { revoke_behind })
            }
        };
        let view: AuthorityView = call.read().await?;
        out.show(&view, |report| {
            let tone = if view.agents_behind == 0 { Tone::Plain } else { Tone::Warning };
            report.line(Tone::Bold.on(format_args!("CA {}", view.epoch)));
            report.fields([
                ("Pin", text![&view.pin]),
                ("Oldest in use", text![view.oldest]),
                ("Lifetime", text![humantime::format_duration(view.lifetime)]),
                ("Agents current", text![view.agents_current]),
                ("Agents behind", tone.on(view.agents_behind)),
            ]);
        })
    }
}
