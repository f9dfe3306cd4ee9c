//! Version 2 of the KV engine. A path here is the one that is read: `{mount}/data/{name}`.

use std::collections::BTreeMap;

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Result, Vault};
use crate::clients::call::{optional, unless_says};
use crate::clients::or_default;

type Texts = BTreeMap<String, String>;

/// A secret in the KV engine. It has no `Debug`, so that its items cannot be logged.
pub struct Entry {
    /// The current version. 0 if the entry has metadata but no data yet.
    pub version: u64,
    pub labels: Texts,
    /// `None` if that version was deleted. A value that is not text is given as JSON.
    pub items: Option<Texts>,
}

#[derive(Deserialize)]
struct Metadata {
    current_version: u64,
    #[serde(default, deserialize_with = "or_default")]
    custom_metadata: Texts,
}

impl Vault {
    pub async fn entry(&self, path: &str) -> Result<Option<Entry>> {
        let Some(found) = self.read(&metadata(path)).await? else { return Ok(None) };
        let Metadata { current_version: version, custom_metadata: labels } = found;
        let request = self.request(Method::GET, path).query(&[("version", version)]);
        let text = |value| match value {
            Value::String(text) => text,
            other => other.to_string(),
        };
        let items: Option<Map<_, _>> = optional(request.read_at("/data/data").await)?;
        let items = items.map(|it| it.into_iter().map(|(key, value)| (key, text(value))).collect());
        Ok(Some(Entry { version, labels, items }))
    }

    /// Adds a version if the entry is still at `version`, and returns the new one.
    pub async fn swap_entry(&self, path: &str, version: u64, items: &Texts) -> Result<Option<u64>> {
        let body = json!({"options": {"cas": version}, "data": items});
        let written = self.request(Method::POST, path).json(&body).read_at("/data/version").await;
        unless_says("check-and-set parameter did not match", written)
    }

    pub async fn label_entry(&self, path: &str, labels: Texts) -> Result<()> {
        self.write(&metadata(path), &json!({"custom_metadata": labels})).await
    }

    /// Deletes every version, and the metadata.
    pub async fn destroy_entry(&self, path: &str) -> Result<()> {
        self.delete(&metadata(path)).await
    }

    /// Destroys every entry below `folder`, which ends in a slash.
    pub async fn destroy_folder(&self, folder: &str) -> Result<()> {
        let mut paths = vec![metadata(folder)];
        while let Some(path) = paths.pop() {
            if path.ends_with('/') {
                paths.extend(self.list(&path).await?.iter().map(|name| format!("{path}{name}")));
            } else {
                self.delete(&path).await?;
            }
        }
        Ok(())
    }
}

fn metadata(path: &str) -> String {
    path.replacen("/data/", "/metadata/", 1)
}
