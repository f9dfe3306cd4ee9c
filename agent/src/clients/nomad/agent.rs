//! The configuration of the Nomad agent that this client calls, from `/v1/agent/self`.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{Nomad, Result};

const DEFAULT_AUTH_METHOD: &str = "nomad-workloads";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct ConsulConfig {
    name: String,
    service_identity_auth_method: String,
    task_identity_auth_method: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct VaultConfig {
    name: String,
    enabled: Option<bool>,
    addr: Option<String>,
    #[serde(default, rename = "JWTAuthBackendPath")]
    mount: String,
}

impl Nomad {
    pub const DEFAULT_VAULT_LOGIN: &str = "jwt-nomad";

    /// One block of the configuration. It is the default if this release of Nomad has no such
    /// block.
    async fn config<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        let mut all: Map<_, _> = self.get(["agent", "self"]).read_at("/config").await?;
        let block = serde_json::from_value(all.remove(name).unwrap_or_default());
        block.map(Option::unwrap_or_default).map_err(|error| self.http.unreadable(error))
    }

    /// The id of the node that this Nomad agent runs. `None` for one that is only a server.
    pub async fn own_node(&self) -> Result<Option<String>> {
        let agent: Value = self.get(["agent", "self"]).read().await?;
        Ok(agent["stats"]["client"]["node_id"].as_str().map(str::to_owned))
    }

    /// The `client` block of this Nomad agent's configuration.
    pub async fn client_settings(&self) -> Result<Value> {
        self.config("Client").await
    }

    /// The URL of each Vault that this Nomad agent uses.
    pub async fn vault_addresses(&self) -> Result<Vec<String>> {
        let vaults: Vec<VaultConfig> = self.config("Vaults").await?;
        Ok(vaults
            .into_iter()
            .filter(|it| it.enabled == Some(true))
            .filter_map(|it| it.addr)
            .collect())
    }

    /// The auth mount at which tasks log in to Vault, unless this Nomad agent knows no Vault.
    pub async fn vault_login(&self) -> Result<Option<String>> {
        let vaults: Vec<VaultConfig> = self.config("Vaults").await?;
        let vault = vaults.iter().find(|it| it.name == "default" && it.enabled == Some(true));
        Ok(vault.map(|vault| match vault.mount.trim_matches('/') {
            "" => Self::DEFAULT_VAULT_LOGIN.to_owned(),
            mount => mount.to_owned(),
        }))
    }

    /// The Consul auth methods that this node's Nomad logs services and tasks in with.
    pub async fn consul_auth_methods(&self) -> Result<BTreeSet<String>> {
        let consuls: Vec<ConsulConfig> = self.config("Consuls").await?;
        let consul = consuls.into_iter().find(|it| it.name == "default").unwrap_or_default();
        let names = [consul.service_identity_auth_method, consul.task_identity_auth_method];
        Ok(names.map(|it| if it.is_empty() { DEFAULT_AUTH_METHOD.to_owned() } else { it }).into())
    }
}
