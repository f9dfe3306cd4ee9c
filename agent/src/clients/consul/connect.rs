//! The service mesh: its certificates, its config entries, and intentions by either of their APIs.

use reqwest::Method;
use secrecy::SecretString;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};

use super::{Consul, Cursor, Result};
use crate::clients::or_default;
use crate::model::error::ApiError;

const ENTRY_KIND: &str = "service-intentions";

/// Kinds of config entry, in the order to delete them in. Each may depend on those after it.
const SERVICE_ENTRY_KINDS: [&str; 4] =
    ["service-router", "service-splitter", "service-resolver", "service-defaults"];

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Allow,
    Deny,
}

/// Every intention that the token may read.
pub enum Intentions {
    /// Before Consul 1.9.
    ById(Vec<Intention>),
    /// From 1.9 on, where the older API cannot edit what this one has touched.
    ByDestination(Vec<ServiceIntentions>),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Intention {
    /// `None` until it has been saved in Consul.
    #[serde(rename = "ID", skip_serializing)]
    pub id: Option<String>,
    pub source_name: String,
    pub destination_name: String,
    pub action: Action,
    #[serde(default)]
    pub description: String,
}

/// All of one destination's intentions, whoever made them.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ServiceIntentions {
    pub name: String,
    #[serde(deserialize_with = "or_default")]
    pub sources: Vec<Source>,
    /// 0 for an entry that is not in Consul yet.
    #[serde(skip_serializing)]
    pub modify_index: u64,
    /// The other fields, which a write sends back unchanged.
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Source {
    pub name: String,
    /// `None` for an L7 intention, which has rules for HTTP requests instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub action: Option<Action>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// The other fields, which a write sends back unchanged.
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize)]
pub struct Leaf {
    #[serde(rename = "CertPEM")]
    pub chain: String,
    #[serde(rename = "PrivateKeyPEM", deserialize_with = "secret")]
    pub key: SecretString,
    /// `spiffe://DOMAIN/ns/default/dc/DATACENTER/svc/SERVICE`.
    #[serde(rename = "ServiceURI")]
    pub uri: String,
}

fn secret<'de, D: Deserializer<'de>>(json: D) -> Result<SecretString, D::Error> {
    String::deserialize(json).map(Into::into)
}

fn predates_config_entries(version: &str) -> bool {
    let mut numbers = version.split('.').map_while(|it| it.parse::<u32>().ok());
    numbers.next().zip(numbers.next()).is_some_and(|release| release < (1, 9))
}

impl ServiceIntentions {
    pub fn new(name: &str) -> Self {
        let rest = [("Kind".to_owned(), ENTRY_KIND.into())].into_iter().collect();
        Self { name: name.to_owned(), rest, ..Self::default() }
    }
}

impl Source {
    pub fn new(name: &str, action: Action, description: &str) -> Self {
        let (name, description) = (name.to_owned(), description.to_owned());
        Self { name, action: Some(action), description, rest: Map::new() }
    }

    /// False for a service of the same name in another cluster, partition or namespace.
    pub fn is_local(&self) -> bool {
        let text = |key| self.rest.get(key).and_then(Value::as_str).unwrap_or_default();
        ["Peer", "SamenessGroup"].into_iter().all(|key| text(key).is_empty())
            && ["Partition", "Namespace"].into_iter().all(|key| matches!(text(key), "" | "default"))
    }
}

impl ApiError {
    pub fn is_connect_off(&self) -> bool {
        self.says("Connect must be enabled")
    }
}

/// A configuration entry.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct ConfigEntry {
    pub kind: String,
    pub name: String,
}

impl Consul {
    /// The PEM of each authority that the mesh trusts: two, while one replaces the other.
    pub async fn mesh_roots(&self) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Root {
            #[serde(rename = "RootCert")]
            pem: String,
        }
        let roots: Option<Vec<Root>> =
            self.0.get(["connect", "ca", "roots"]).read_at("/Roots").await?;
        Ok(roots.into_iter().flatten().map(|root| root.pem).collect())
    }

    /// Watches the service's mesh certificate. The node's Consul agent creates and renews it.
    pub async fn watch_leaf(&self, service: &str, cursor: &mut Cursor) -> Result<Leaf> {
        let request = self.0.get(["agent", "connect", "ca", "leaf", service]);
        let leaf = self.blocking_json(request, cursor).await?;
        leaf.ok_or_else(|| self.0.unreadable("it has no certificate to give"))
    }

    /// Lists the intentions. It uses the older API while any server is from before Consul 1.9.
    pub async fn intentions(&self) -> Result<Intentions> {
        let (servers, _) = self.instances("consul").await?;
        let mut versions = servers.iter().filter_map(|it| it.service.meta.get("version"));
        let cursor = &mut Cursor::default();
        Ok(if versions.any(|version| predates_config_entries(version)) {
            Intentions::ById(
                self.blocking_list(self.0.get(["connect", "intentions"]), cursor).await?,
            )
        } else {
            let request = self.0.get(["config", ENTRY_KIND]);
            Intentions::ByDestination(self.blocking_list(request, cursor).await?)
        })
    }

    /// Creates the intention, or with an ID replaces it.
    pub async fn save_intention(&self, intention: &Intention) -> Result<()> {
        let (id, mut body) = (intention.id.as_deref(), json!(intention));
        body["SourceType"] = "consul".into();
        let method = if id.is_some() { Method::PUT } else { Method::POST };
        let request = self.0.request(method, ["connect", "intentions"].into_iter().chain(id));
        request.json(&body).done().await
    }

    pub async fn delete_intention(&self, id: &str) -> Result<()> {
        self.0.request(Method::DELETE, ["connect", "intentions", id]).done().await
    }

    /// Writes the entry, or with no source deletes it. False if it has changed since it was read.
    pub async fn swap_service_intentions(&self, entry: &ServiceIntentions) -> Result<bool> {
        let request = if entry.sources.is_empty() {
            self.0.request(Method::DELETE, ["config", ENTRY_KIND, &entry.name])
        } else {
            self.0.request(Method::PUT, ["config"]).json(entry)
        };
        // Before 1.11 a deletion has no condition, and its answer is `{}`.
        let answer: Value = request.query(&[("cas", entry.modify_index)]).read().await?;
        Ok(answer != false)
    }

    /// A client for a fake Consul that serves the API at `/` instead of `/v1`.
    #[cfg(test)]
    pub fn fake_at(address: std::net::SocketAddr) -> Self {
        Self(super::Http::plain("Consul", &address.to_string()).unwrap())
    }

    /// The config entries of the services under `prefix`, in an order that is safe for deleting.
    pub async fn config_entries_under(&self, prefix: &str) -> Result<Vec<ConfigEntry>> {
        let mut found = Vec::new();
        for kind in SERVICE_ENTRY_KINDS {
            let all: Vec<ConfigEntry> = self.0.get(["config", kind]).list().await?;
            found.extend(all.into_iter().filter(|it| it.name.starts_with(prefix)));
        }
        Ok(found)
    }

    pub async fn delete_config_entry(
        &self,
        ConfigEntry { kind, name }: &ConfigEntry,
    ) -> Result<()> {
        self.0.request(Method::DELETE, ["config", kind, name]).done().await
    }
}
