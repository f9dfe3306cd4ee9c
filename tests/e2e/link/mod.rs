//! The link between hub and agents: who may connect, for how long, and what they may say.

mod confinement;
mod journal;
mod load;
mod renewal;
mod rotation;
pub mod stand_in;

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use nomadpaas_lab::{Hub, Lab};
use nomadpaas_shared::wire::JoinToken;
use serde_json::Value;

use crate::acme::items;

async fn cli(hub: &Hub, line: &str) -> Result<String> {
    Ok(hub.cli(line.split(' ')).await?.success()?.trim().to_owned())
}

async fn token(hub: &Hub, cluster: &str) -> Result<JoinToken> {
    Ok(cli(hub, &format!("cluster join-token {cluster}")).await?.parse()?)
}

/// A hub with the clusters `aws` and `gcp`, which have no nodes.
async fn bare_hub(lab: &Lab) -> Result<Hub> {
    let hub = lab.hub().await?;
    cli(&hub, "cluster create aws").await?;
    cli(&hub, "cluster create gcp").await?;
    Ok(hub)
}

/// The item for a node of `aws` in the list of agents.
async fn listed(hub: &Hub, node: &str) -> Result<Value> {
    let agents = hub.api.get("/clusters/aws/agents").await?;
    let agent = items(&agents["items"]).find(|agent| agent["node"] == node);
    Ok(agent.cloned().unwrap_or_default())
}

/// The files of the hub's data directory, as they were.
struct Backup(Vec<(PathBuf, Vec<u8>)>);

impl Backup {
    async fn take(hub: &Hub) -> Result<Self> {
        hub.stop().await?;
        let read = |path: PathBuf| Ok((path.clone(), fs::read(path)?));
        let files = fs::read_dir(&hub.data_dir)?.map(|entry| read(entry?.path()));
        let backup = Self(files.collect::<Result<_>>()?);
        hub.start().await?;
        Ok(backup)
    }

    /// Without the store.
    fn keys_only(mut self) -> Self {
        self.0.retain(|(path, _)| path.extension().is_some_and(|it| it == "key"));
        self
    }

    async fn restore(&self, hub: &Hub) -> Result<()> {
        hub.kill().await?;
        fs::remove_dir_all(&hub.data_dir)?;
        fs::create_dir(&hub.data_dir)?;
        self.0.iter().try_for_each(|(path, bytes)| fs::write(path, bytes))?;
        hub.start().await
    }
}
