//! A node's identity and keys: clones, joining, leaving and rotation.

mod clones;
mod rotation;
mod tokens;

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use nomadpaas_lab::{Hub, eventually};
use serde_json::Value;

use crate::acme::items;

async fn cli(hub: &Hub, line: &str) -> Result<String> {
    Ok(hub.cli(line.split(' ')).await?.success()?.trim().to_owned())
}

/// What a file of an agent's data directory holds.
fn stored(file: &Path) -> Result<Value> {
    Ok(serde_json::from_slice::<Value>(&fs::read(file)?)?["value"].take())
}

/// Waits until `aws` is online with just these nodes' agents.
async fn await_online(hub: &Hub, nodes: &[&str]) -> Result<()> {
    eventually(&format!("aws is online with {nodes:?}"), async || {
        let aws = hub.fleet_member("aws").await?;
        let connected: Vec<_> = items(&aws["agents"]).map(|agent| &agent["node"]).collect();
        ensure!(aws["state"] == "online" && connected == nodes, "{aws}");
        Ok(())
    })
    .await
}
