//! Namespaces, and what has to leave one before it can be deleted.

use std::collections::BTreeSet;

use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Allocation, Meta, Nomad, Result, Scoped};
use crate::clients::call::optional;
use crate::clients::or_default;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Namespace {
    pub name: String,
    pub description: String,
    #[serde(deserialize_with = "or_default")]
    pub meta: Meta,
    #[serde(deserialize_with = "or_default")]
    pub capabilities: Capabilities,
    /// A write replaces the whole namespace, so its quota and the like are sent back.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// What Nomad admits to a namespace. An empty list admits everything.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Capabilities {
    #[serde(rename = "EnabledTaskDrivers", deserialize_with = "or_default")]
    pub drivers: BTreeSet<String>,
    #[serde(rename = "EnabledNetworkModes", deserialize_with = "or_default")]
    pub network_modes: BTreeSet<String>,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

impl Nomad {
    pub async fn namespace(&self, name: &str) -> Result<Option<Namespace>> {
        optional(self.get(["namespace", name]).read().await)
    }

    pub async fn namespaces(&self) -> Result<Vec<Namespace>> {
        self.get(["namespaces"]).read().await
    }

    pub async fn put_namespace(&self, namespace: &Namespace) -> Result<()> {
        let request = self.request(Method::POST, ["namespace", &namespace.name]).json(namespace);
        let written = request.done().await;
        // Even after an error, since it may be only the answer that was lost.
        self.namespace_written.notify_one();
        written
    }

    pub async fn delete_namespace(&self, name: &str) -> Result<()> {
        self.request(Method::DELETE, ["namespace", name]).done().await
    }
}

impl Scoped<'_> {
    /// Every allocation in the namespace, including those of purged jobs.
    pub async fn all_allocations(self) -> Result<Vec<Allocation>> {
        let all = self.get(["allocations"]).query(&[("task_states", false)]).list().await?;
        Ok(self.mark_stale_as_complete(all).await)
    }

    /// Has its node delete an ended allocation's files and logs.
    pub async fn collect(self, allocation: &str) -> Result<()> {
        self.get(["client", "allocation", allocation, "gc"]).done().await
    }

    /// The path of every variable in the namespace.
    pub async fn all_variables(self) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Listed {
            path: String,
        }
        let listed: Vec<Listed> = self.get(["vars"]).list().await?;
        Ok(listed.into_iter().map(|it| it.path).collect())
    }

    pub async fn erase_variable(self, path: &str) -> Result<()> {
        self.at_variable(Method::DELETE, path).done().await
    }
}
