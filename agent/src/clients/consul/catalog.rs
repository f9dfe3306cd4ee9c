//! Consul's catalog of nodes and services. Consul silently omits what the token may not read.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use reqwest::Method;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::{Consul, Cursor, Result};
use crate::clients::json_stream::JsonStream;
use crate::clients::or_default;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Node {
    #[serde(rename = "Node")]
    pub name: String,
    pub address: String,
}

/// One instance of a service.
#[serde_with::apply(Arc => #[serde(deserialize_with = "or_default")])]
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Registration {
    #[serde(rename = "ID")]
    pub id: String,
    pub service: String,
    pub kind: String,
    /// Empty if the instance uses its node's address.
    pub address: String,
    /// 0 if the instance has no port, or one that is out of range. Consul accepts any number.
    #[serde(deserialize_with = "port")]
    pub port: u16,
    pub tags: Arc<[String]>,
    pub meta: Arc<BTreeMap<String, String>>,
    pub modify_index: u64,
}

fn port<'de, D: Deserializer<'de>>(json: D) -> Result<u16, D::Error> {
    Ok(i64::deserialize(json)?.try_into().unwrap_or(0))
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct OnNode {
    #[serde(default, deserialize_with = "or_default")]
    services: BTreeMap<String, Registration>,
}

/// The hash of a JSON value. Tags are only compared, so their text need not stay in memory.
struct Hashed(u64);

impl<'de> Deserialize<'de> for Hashed {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let text = <&RawValue>::deserialize(json)?.get();
        Ok(Self(BuildHasherDefault::<DefaultHasher>::default().hash_one(text)))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Instance {
    #[serde(rename = "Node")]
    pub node: String,
    #[serde(rename = "ServiceID")]
    pub id: String,
}

impl Consul {
    pub async fn watch_nodes(&self, cursor: &mut Cursor) -> Result<Vec<Node>> {
        self.blocking_list(self.0.get(["catalog", "nodes"]), cursor).await
    }

    /// Each service's name, and a hash of the tags of all its instances.
    pub async fn watch_services(&self, cursor: &mut Cursor) -> Result<BTreeMap<String, u64>> {
        let mut services = BTreeMap::new();
        if let Some(response) = self.blocking(self.0.get(["catalog", "services"]), cursor).await? {
            let mut elements = JsonStream::new(&self.0, response);
            while let Some(name) = elements.next().await? {
                let tags: Option<Option<Vec<Hashed>>> = elements.next().await?;
                // Add the hashes up, because the order of the tags varies between equal answers.
                let hashes = tags.into_iter().flatten().flatten().map(|tag| tag.0);
                services.insert(name, hashes.fold(0, u64::wrapping_add));
            }
        }
        Ok(services)
    }

    /// The node's instances, each with the node's name.
    pub async fn registrations_on(
        &self,
        node: &str,
    ) -> Result<(Vec<(String, Registration)>, Cursor)> {
        let mut cursor = Cursor::default();
        let request = self.0.get(["catalog", "node", node]);
        let answer: Option<OnNode> = self.blocking_json(request, &mut cursor).await?.flatten();
        let instances = answer.into_iter().flat_map(|it| it.services.into_values());
        Ok((instances.map(|it| (node.to_owned(), it)).collect(), cursor))
    }

    /// Whether the `consul` service is listed. It always exists, so this tells "denied" from
    /// "empty".
    pub async fn lists_consul_service(&self) -> Result<bool> {
        let request = self.0.get(["catalog", "service", "consul"]).query(&[("consistent", true)]);
        Ok(!request.read::<Vec<serde::de::IgnoredAny>>().await?.is_empty())
    }

    pub async fn instances_under(&self, prefix: &str) -> Result<Vec<Instance>> {
        let mut found = Vec::new();
        let services = self.watch_services(&mut Cursor::default()).await?;
        for service in services.keys().filter(|name| name.starts_with(prefix)) {
            let (entries, _) = self.instances(service).await?;
            found.extend(
                entries.into_iter().map(|it| Instance { node: it.node.name, id: it.service.id }),
            );
        }
        Ok(found)
    }

    pub async fn deregister(&self, instance: &Instance) -> Result<()> {
        self.0.request(Method::PUT, ["catalog", "deregister"]).json(instance).done().await
    }
}
