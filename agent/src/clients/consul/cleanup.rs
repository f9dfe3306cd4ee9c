//! Finds and deletes the service instances and config entries under a prefix of service names.

use reqwest::Method;
use serde::{Deserialize, Serialize};

use super::{Consul, Cursor, Result};

/// Kinds of config entry, in the order to delete them in. Each may depend on those after it.
const SERVICE_ENTRY_KINDS: [&str; 4] =
    ["service-router", "service-splitter", "service-resolver", "service-defaults"];

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Instance {
    #[serde(rename = "Node")]
    pub node: String,
    #[serde(rename = "ServiceID")]
    pub id: String,
}

/// A configuration entry.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Setting {
    pub kind: String,
    pub name: String,
}

impl Consul {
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

    /// The config entries of the services under `prefix`, in an order that is safe for deleting.
    pub async fn config_entries_under(&self, prefix: &str) -> Result<Vec<Setting>> {
        let mut found = Vec::new();
        for kind in SERVICE_ENTRY_KINDS {
            let all: Vec<Setting> = self.0.get(["config", kind]).list().await?;
            found.extend(all.into_iter().filter(|it| it.name.starts_with(prefix)));
        }
        Ok(found)
    }

    pub async fn delete_config_entry(&self, Setting { kind, name }: &Setting) -> Result<()> {
        self.0.request(Method::DELETE, ["config", kind, name]).done().await
    }
}
