//! Looks for secrets' text wherever it must not be.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use nomadpaas_lab::Lab;

use super::MARKER;
use super::scene::Scene;
use crate::acme::items;

/// Fails if a secret value has leaked. JSON escaping leaves the marker unchanged, so searching for
/// the marker also finds escaped values.
pub async fn none(lab: &Lab, scene: &Scene, values: &[&str]) -> Result<()> {
    assert!(values.iter().all(|value| value.contains(MARKER)));
    let mut places = Vec::new();
    let node = lab.dir().join("state").join(scene.aws.node().name());
    let (agent, servers) = (&scene.aws.node().agent.data_dir, ["nomad-server", "consul"]);
    for folder in [lab.logs(), scene.hub.data_dir.clone(), agent.clone()] {
        read_all(&folder, &mut places)?;
    }
    for server in servers {
        read_all(&node.join(server), &mut places)?;
    }

    let (hub, nomad) = (&scene.hub.api, scene.aws.nomad());
    for (api, path) in [
        (hub, "/events?limit=500"),
        (hub, "/tenants/acme/apps/shop"),
        (hub, "/tenants/acme/secrets"),
        (nomad, "/job/shop--web/versions?namespace=tenant-acme"),
        (nomad, "/job/shop--private/versions?namespace=tenant-acme"),
        (nomad, "/allocations?namespace=*"),
    ] {
        places.push((path.to_owned(), api.get(path).await?.to_string().into_bytes()));
    }
    for pair in items(&scene.aws.consul().get("/kv/?recurse").await?) {
        let value = BASE64_STANDARD.decode(pair["Value"].as_str().unwrap_or_default())?;
        places.push((format!("the Consul key {}", pair["Key"]), value));
    }

    for (place, bytes) in places {
        let text = String::from_utf8_lossy(&bytes);
        for form in forms() {
            ensure!(!text.contains(&form), "{place} holds a secret, as {form}");
        }
    }
    Ok(())
}

/// The marker, and its base64 at each of the three alignments.
fn forms() -> impl Iterator<Item = String> {
    let encoded = [(0, 0..9), (1, 2..10), (2, 3..12)].map(|(offset, its_own)| {
        BASE64_STANDARD.encode(format!("{}{MARKER}", " ".repeat(offset)))[its_own].to_owned()
    });
    encoded.into_iter().chain([MARKER.to_owned()])
}

pub fn read_all(folder: &Path, files: &mut Vec<(String, Vec<u8>)>) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            read_all(&path, files)?;
        } else if path.is_file() {
            files.push((path.display().to_string(), fs::read(path)?));
        }
    }
    Ok(())
}
