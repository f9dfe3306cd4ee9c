//! The hub keeps what it has, and what was revoked stays revoked.

mod clock;
mod quota;
mod revocations;
mod store;

use anyhow::{Result, ensure};
use nomadpaas_lab::programs::Finished;
use nomadpaas_lab::{Api, Hub};
use serde_json::json;

async fn cli(hub: &Hub, line: &str) -> Result<String> {
    hub.cli(line.split(' ')).await?.success()
}

/// Has `maker` create a key under `path`, and returns the API as the holder of that key.
async fn mint(maker: &Api, path: &str, name: &str, role: &str) -> Result<Api> {
    let issued = maker.post(path, &json!({"name": name, "role": role})).await?;
    let mut api = maker.clone();
    issued["key"].as_str().unwrap_or_default().clone_into(&mut api.token);
    Ok(api)
}

fn refused(ended: &Finished, cause: &str) -> Result<()> {
    ensure!(ended.code == Some(1) && ended.stderr.contains(cause), "not {cause:?}: {ended:?}");
    Ok(())
}
