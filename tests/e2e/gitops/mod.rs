//! Git sources, on real repositories.

mod access;
mod flow;
pub mod forge;
mod neighbours;
mod templates;

use anyhow::{Result, ensure};
use nomadpaas_lab::{Hub, eventually};
use serde_json::Value;

use crate::acme::items;

pub const SOURCE: &str = "/tenants/acme/sources/main";

/// Waits until the source at `path` has read `commit` and is in `state`, and returns it.
pub async fn await_source(hub: &Hub, path: &str, commit: &str, state: &str) -> Result<Value> {
    eventually(&format!("{path} is {state} at {commit}"), async || {
        let source = hub.api.get(path).await?;
        ensure!(source["commit"] == commit && source["state"] == state, "{source}");
        Ok(source)
    })
    .await
}

/// Each object of a source, with its state.
fn objects(source: &Value) -> String {
    let said = items(&source["objects"]).map(|it| format!("{} {}", it["name"], it["state"]));
    said.collect::<Vec<_>>().join(", ").replace('"', "")
}

/// Runs a line of the CLI that must fail for `cause`.
async fn refuses(hub: &Hub, line: &str, cause: &str) -> Result<()> {
    let ended = hub.cli(line.split(' ')).await?;
    ensure!(ended.code == Some(1) && ended.stderr.contains(cause), "not {cause:?}: {ended:?}");
    Ok(())
}

async fn runs(hub: &Hub, line: &str) -> Result<String> {
    hub.cli(line.split(' ')).await?.success()
}
