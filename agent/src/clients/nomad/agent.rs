//! The configuration of the Nomad agent that this client calls, from `/v1/agent/self`.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Nomad, Result};
use crate::clients::or_default;

const DEFAULT_AUTH_METHOD: &str = "nomad-workloads";

#[derive(Deserialize)]
struct Agent<C> {
    config: C,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AgentConfig {
    #[serde(default, deserialize_with = "or_default")]
    consuls: Vec<ConsulConfig>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct ConsulConfig {
    name: String,
    service_identity_auth_method: String,
    task_identity_auth_method: String,
}

impl Nomad {
    pub const DEFAULT_VAULT_LOGIN: &str = "jwt-nomad";

    async fn agent_self<T: DeserializeOwned>(&self) -> Result<T> {
        self.get(["agent", "self"]).read().await
    }

    /// The id of the node that this Nomad agent runs. `None` for one that is only a server.
    pub async fn own_node(&self) -> Result<Option<String>> {
        let agent: Value = self.agent_self().await?;
        Ok(agent["stats"]["client"]["node_id"].as_str().map(str::to_owned))
    }

    /// The `client` block of this Nomad agent's configuration.
    pub async fn client_settings(&self) -> Result<Value> {
        let agent: Value = self.agent_self().await?;
        Ok(agent["config"]["Client"].clone())
    }

    /// The URL of each Vault that this Nomad agent uses.
    pub async fn vault_addresses(&self) -> Result<Vec<String>> {
        let agent: Value = self.agent_self().await?;
        let vaults = agent["config"]["Vaults"].as_array().into_iter().flatten();
        let used = vaults.filter(|it| it["Enabled"] == true);
        Ok(used.filter_map(|it| it["Addr"].as_str().map(str::to_owned)).collect())
    }

    /// The auth mount at which tasks log in to Vault, unless this Nomad agent knows no Vault.
    pub async fn vault_login(&self) -> Result<Option<String>> {
        #[derive(Deserialize)]
        struct Config {
            #[serde(rename = "Vaults", default, deserialize_with = "or_default")]
            vaults: Vec<Vault>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Vault {
            name: String,
            enabled: Option<bool>,
            #[serde(rename = "JWTAuthBackendPath", default)]
            mount: String,
        }
        let agent: Agent<Config> = self.agent_self().await?;
        let mut vaults = agent.config.vaults.into_iter();
        let vault = vaults.find(|it| it.name == "default" && it.enabled == Some(true));
        Ok(vault.map(|vault| match vault.mount.trim_matches('/') {
            "" => Self::DEFAULT_VAULT_LOGIN.to_owned(),
            mount => mount.to_owned(),
        }))
    }

    /// The Consul auth methods that this node's Nomad logs services and tasks in with.
    pub async fn consul_auth_methods(&self) -> Result<BTreeSet<String>> {
        let Agent::<AgentConfig> { config } = self.agent_self().await?;
        let consul = config.consuls.into_iter().find(|it| it.name == "default").unwrap_or_default();
        let names = [consul.service_identity_auth_method, consul.task_identity_auth_method];
        Ok(names.map(|it| if it.is_empty() { DEFAULT_AUTH_METHOD.to_owned() } else { it }).into())
    }
}
