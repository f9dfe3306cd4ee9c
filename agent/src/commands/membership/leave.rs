//! `nomadpaas-agent leave`.
//!
//! It removes the firewall, because rules that no agent updates would block new containers. So
//! tenants' workloads have to be off the node first, and stay off it.

use nomadpaas_shared::names::ClusterName;
use nomadpaas_shared::tls::Pin;
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use humantime_serde::re::humantime::parse_duration;
use nomadpaas_daemon::Sources;
use nomadpaas_shared::wire::LeaveReply;
use tokio::time::{sleep, timeout};

use super::pending::SERVERS;
use super::{Installed, credential, unit, with_saved_token};
use crate::clients::Nomad;
use crate::commands::diagnosis::Connections;
use crate::link;
use crate::model::error::ApiError;
use crate::model::settings::Access;
use crate::node::firewall;
use crate::node::tokens::acl;
use crate::node::tokens::rights::Role;
use crate::store::data_dir;
use crate::store::identity::{Enrolment, Identity};

const POLL: Duration = Duration::from_secs(1);

/// Extra time for the tasks that Nomad stops at the drain's deadline to end.
const GRACE: Duration = Duration::from_mins(2);

/// Long, since the hub may first wait for a killed or cloned agent's connection to time out.
const HUB_TIMEOUT: Duration = Duration::from_secs(45);

const EXAMPLES: &str = "\
Examples:
  # Move this node's workloads to other nodes, then leave
  sudo nomadpaas-agent leave --drain

  # Leave from a node that runs no tenant's workload
  sudo nomadpaas-agent leave";

#[derive(clap::Args)]
#[command(after_long_help = EXAMPLES)]
pub struct Leave {
    /// Have Nomad move every allocation off this node first
    ///
    /// This moves all workloads, including those that NomadPaaS does not manage, and then removes
    /// the file with Traefik's routes. On a reader, set NOMAD_TOKEN to a token that may write
    /// nodes.
    #[arg(long)]
    drain: bool,
    /// Leave even if this is the cluster's last writer, or tenants' workloads still run here
    ///
    /// Workloads that stay on the node keep running with no firewall between tenants. A cluster
    /// with no writer keeps its apps running, but deploys and repairs nothing.
    #[arg(long)]
    force: bool,
    /// How long --drain waits for allocations to move, before Nomad stops those that remain
    #[arg(long, requires = "drain", value_name = "DURATION", default_value = "10m")]
    #[arg(value_parser = parse_duration)]
    deadline: Duration,
}

impl Leave {
    pub async fn run(self) -> anyhow::Result<()> {
        let (Installed { data_dir, traefik_file, nomad, .. }, mut out) =
            (Installed::read()?, io::stdout());
        let Enrolment { cluster, node, id, .. } =
            Enrolment::read(&data_dir)?.context("this node has not joined a cluster")?;
        if !self.force {
            // A reader's token may not list tokens, so an error counts as "not the last writer".
            ensure!(
                !is_last_writer(&connect(nomad.clone())?, &cluster, id).await.unwrap_or(false),
                "this is the cluster's last writer; first run `nomadpaas-agent join --role \
                 writer` with management tokens on another node, or use --force"
            );
        }
        let is_ineligible = if self.drain {
            // The agent is still running, so its routes follow the allocations.
            writeln!(out, "Draining this node")?;
            let nomad = connect(nomad)?;
            drain(&nomad, self.deadline).await.map_err(|error| not_left(&nomad, error))?;
            true
        } else if self.force {
            false
        } else {
            let nomad = connect(nomad)?;
            keep_tenants_off(&nomad).await.map_err(|error| not_left(&nomad, error))?
        };

        unit::disable()?;
        let _data_dir = data_dir::lock(&data_dir)?;
        firewall::remove(&data_dir).await?;
        if self.drain {
            traefik_file.as_deref().map_or(Ok(()), data_dir::remove)?;
        }
        let reply = revoke(&data_dir).await;
        for server in &SERVERS {
            data_dir::remove(&credential(server.table))?;
        }
        Enrolment::forget(&data_dir)?;

        writeln!(out, "{node} has left {cluster}.")?;
        if is_ineligible {
            writeln!(
                out,
                "Nomad places nothing here until you run `nomad node eligibility -enable -self`."
            )?;
        }
        let command = format!("nomadpaas agent revoke {id:.16} --cluster {cluster}");
        Ok(match reply {
            Ok(LeaveReply::Revoked) => writeln!(out, "The hub has revoked its agent."),
            Ok(LeaveReply::InUse) => {
                writeln!(out, "Its agent is not revoked, since another machine runs as that agent.")
            }
            Err(error) => {
                writeln!(out, "Its agent is not revoked: {error:#}\nTo revoke it, run: {command}")
            }
        }?)
    }
}

fn connect(access: Access) -> anyhow::Result<Nomad> {
    Nomad::new(&with_saved_token("nomad", access), &mut Sources::default())
}

/// Says that the node is still a member and, if a call to Nomad failed, what to do about that.
fn not_left(nomad: &Nomad, error: anyhow::Error) -> anyhow::Error {
    let is_nomads = error.is::<ApiError>();
    let forced = " (--force alone does not ask Nomad, and leaves tenants' workloads here with no \
                  firewall)";
    let what = if is_nomads { forced } else { "" };
    let error = error.context(format!("the node has not left{what}"));
    Connections(Vec::from_iter(nomad.connection_info())).explain(error)
}

async fn revoke(data_dir: &Path) -> anyhow::Result<LeaveReply> {
    let identity =
        Identity::read(data_dir)?.context("its identity is missing from the data directory")?;
    ensure!(
        !identity.is_from_another_machine(),
        "its data directory is from another machine, which may still need it"
    );
    timeout(HUB_TIMEOUT, link::leave(&identity)).await.context("the hub did not answer")?
}

/// Fails if tenants' workloads run on this node. If any run elsewhere, makes the node ineligible
/// and returns true.
async fn keep_tenants_off(nomad: &Nomad) -> anyhow::Result<bool> {
    let Some(node) = nomad.own_node().await? else { return Ok(false) };
    let mut tenants = nomad.live_allocations().await?;
    tenants.retain(|(_, namespace)| namespace.starts_with("tenant-"));
    let here = tenants.iter().filter(|(it, _)| *it == node).map(|(_, namespace)| &**namespace);
    let here = Vec::from_iter(here.collect::<BTreeSet<_>>());
    ensure!(
        here.is_empty(),
        "tenants' workloads run here, in {}; use --drain to move them, or --force to leave them \
         running with no firewall",
        here.join(", ")
    );
    if !tenants.is_empty() {
        nomad.make_ineligible(&node).await.context(
            "cannot make this node ineligible, which keeps Nomad from placing tenants' workloads \
             on it",
        )?;
    }
    Ok(!tenants.is_empty())
}

async fn drain(nomad: &Nomad, deadline: Duration) -> anyhow::Result<()> {
    let node = nomad.own_node().await?.context(
        "this node's Nomad is not a client, so there is nothing to drain; run this without --drain",
    )?;
    nomad.drain(&node, deadline).await?;
    let emptied = async {
        while nomad.is_occupied(&node).await? {
            sleep(POLL).await;
        }
        Ok::<_, ApiError>(())
    };
    let emptied = timeout(deadline.saturating_add(GRACE), emptied).await;
    Ok(emptied.ok().context(
        "allocations still run here, past the drain's deadline; see them with `nomad node status \
         -self`, and run this again when they have stopped",
    )??)
}

/// Whether `agent` has a writer's token, and its leaving would leave other nodes without a writer.
async fn is_last_writer(
    nomad: &Nomad,
    cluster: &ClusterName,
    agent: Pin,
) -> Result<bool, ApiError> {
    let (prefix, name) = (acl::agent_prefix(cluster), acl::agent_name(cluster, agent));
    let all = nomad.agent_tokens().await?.unwrap_or_default();
    let Some(own) = all.iter().find(|it| it.is_management() && it.name.starts_with(&name)) else {
        return Ok(false);
    };
    let mut others = nomad.ready_nodes().await?;
    others.retain(|(node, is_eligible)| *is_eligible && !own.name.ends_with(node));
    // The shared token from `setup` names no node, so assume that some other node has it.
    let has_peer = all.iter().filter(|it| it.is_management()).any(|it| {
        it.name == acl::name(cluster, Role::Writer)
            || it.name.starts_with(&prefix)
                && others.iter().any(|(node, _)| it.name.ends_with(node))
    });
    Ok(!has_peer && !others.is_empty())
}
