//! What keeps running stays routed and confined. Only a drain takes routes and firewall away.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Context;
use humantime_serde::re::humantime::parse_duration;
use nomadpaas_daemon::Sources;
use tokio::time::{sleep, timeout};

use super::draft::SERVERS;
use super::{Installed, credential, unit};
use crate::clients::{Access, ApiError, Nomad};
use crate::identity::Enrolment;
use crate::{data_dir, firewall};

const POLL: Duration = Duration::from_secs(1);

/// For the tasks that Nomad stops at the deadline to end.
const GRACE: Duration = Duration::from_mins(2);

#[derive(clap::Args)]
pub struct Leave {
    /// First have Nomad move every allocation off this node; then remove routes and firewall too
    ///
    /// It takes a writer's token, or in NOMAD_TOKEN another that may write nodes.
    #[arg(long)]
    drain: bool,
    /// When a drain stops what has found no other node
    #[arg(long, requires = "drain", value_name = "DURATION", default_value = "10m")]
    #[arg(value_parser = parse_duration)]
    deadline: Duration,
}

impl Leave {
    pub async fn run(self) -> anyhow::Result<()> {
        let (Installed { data_dir, traefik_file, nomad, .. }, mut out) =
            (Installed::read()?, io::stdout());
        let Enrolment { cluster, node, .. } =
            Enrolment::read(&data_dir)?.context("this node has not joined a cluster")?;
        if self.drain {
            // The agent is still running, so its routes follow the allocations.
            writeln!(out, "Draining this node")?;
            drain(&connect(nomad)?, self.deadline).await.context("the node has not left")?;
        }

        unit::disable()?;
        let _data_dir = data_dir::lock(&data_dir)?;
        if self.drain {
            firewall::remove(&data_dir).await?;
            traefik_file.as_deref().map_or(Ok(()), data_dir::remove)?;
        }
        for server in &SERVERS {
            data_dir::remove(&credential(server.table))?;
        }
        Enrolment::forget(&data_dir)?;

        let remains = if self.drain {
            "Nomad places nothing here until `nomad node eligibility -enable -self`."
        } else {
            "Its workloads keep running. Its routes and firewall stay as they are, and follow no change."
        };
        writeln!(out, "{node} has left {cluster}. {remains}")?;
        Ok(writeln!(out, "Tell the hub: nomadpaas agent revoke {node} --cluster {cluster}")?)
    }
}

/// With the caller's token, or else the unit's.
fn connect(mut access: Access) -> anyhow::Result<Nomad> {
    let saved = Some(credential("nomad")).filter(|path| path.exists());
    access.token_file = access.token_file.or(saved.map(|path| path.display().to_string()));
    Nomad::new(&access, &mut Sources::default())
}

async fn drain(nomad: &Nomad, deadline: Duration) -> anyhow::Result<()> {
    let node = nomad.own_node().await?.context("this node's Nomad is not a client")?;
    nomad.drain(&node, deadline).await?;
    let emptied = async {
        while nomad.is_occupied(&node).await? {
            sleep(POLL).await;
        }
        Ok::<_, ApiError>(())
    };
    let emptied = timeout(deadline.saturating_add(GRACE), emptied).await;
    Ok(emptied.ok().context("allocations still run here, past the drain's deadline")??)
}
