//! Consul Enterprise's namespaces.

use std::collections::BTreeMap;

use reqwest::Method;
use serde::{Deserialize, Serialize};

use super::{Consul, Result};
use crate::clients::call::{optional, unless_says};
use crate::clients::or_default;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Namespace {
    pub name: String,
    pub description: String,
    #[serde(deserialize_with = "or_default")]
    pub meta: BTreeMap<String, String>,
    /// Set once the namespace is deleted, while Consul empties it in the background.
    #[serde(skip_serializing)]
    pub deleted_at: Option<String>,
}

impl Consul {
    /// Whether this is Consul Enterprise. The community edition has no API for namespaces.
    pub async fn has_namespaces(&self) -> Result<bool> {
        Ok(unless_says("unlicensed", self.namespace("default").await)?.flatten().is_some())
    }

    pub async fn namespace(&self, name: &str) -> Result<Option<Namespace>> {
        optional(self.0.get(["namespace", name]).read().await)
    }

    pub async fn create_namespace(&self, namespace: &Namespace) -> Result<()> {
        self.0.request(Method::PUT, ["namespace"]).json(namespace).done().await
    }

    /// Deletes all that is in it, too.
    pub async fn delete_namespace(&self, name: &str) -> Result<()> {
        self.0.request(Method::DELETE, ["namespace", name]).done().await
    }
}
