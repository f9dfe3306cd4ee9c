//! OpenTofu's state in Consul. The outputs are read from there, so that no job has to print them.

use std::collections::BTreeMap;

use nomadpaas_shared::model::secret::SecretData;
use nomadpaas_shared::model::tenant::Tenant;
use nomadpaas_shared::names::{AppId, ClassName};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::clients::Consul;
use crate::model::error::{ReconcileError, Result};
use crate::model::names::STATE_PREFIX;
use crate::store::Store;

/// The folder with one claim's state and its lock.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct State(String);

/// It has no `Debug`, since its values are secret.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Contents {
    outputs: BTreeMap<String, Output>,
    resources: Vec<IgnoredAny>,
    /// A state that is too large for one key is in these.
    chunks: Vec<String>,
}

#[derive(Deserialize)]
struct Output {
    value: Value,
}

impl State {
    /// Retained state is found again by the same tenant and class, and by no other.
    pub fn new(store: &Store, tenant: &Tenant, claim: &AppId, class: &ClassName) -> Self {
        let cluster = store.cluster();
        Self(format!("{STATE_PREFIX}{cluster}/{claim}/{class}/{}/", tenant.id))
    }

    pub fn folder(&self) -> &str {
        &self.0
    }

    pub fn key(&self) -> String {
        format!("{}state", self.0)
    }

    pub async fn read(&self, consul: &Consul) -> Result<Contents> {
        let Some(pair) = consul.get(&self.key()).await? else {
            return Ok(Contents::default());
        };
        let contents = self.decode(&pair.value.0)?;
        if contents.chunks.is_empty() {
            return Ok(contents);
        }
        let mut whole = Vec::new();
        for key in contents.chunks.iter().filter(|key| key.starts_with(&self.0)) {
            whole.extend(consul.get(key).await?.ok_or(ReconcileError::Conflict)?.value.0);
        }
        self.decode(&whole)
    }

    /// The error leaves out serde's own message, which could quote a secret value. A state that
    /// OpenTofu has encrypted is refused, since it would read as having no resources.
    fn decode(&self, bytes: &[u8]) -> Result<Contents> {
        let state = serde_json::from_slice::<Value>(bytes).ok();
        let state = state.filter(|it| it.get("encrypted_data").is_none());
        let unreadable = format!(
            "{} in Consul cannot be read as OpenTofu state; it is damaged or encrypted",
            self.key()
        );
        state
            .and_then(|it| Contents::deserialize(it).ok())
            .ok_or(ReconcileError::Terminal(unreadable))
    }

    pub async fn delete(&self, consul: &Consul) -> Result<()> {
        Ok(consul.delete_tree(&self.0).await?)
    }
}

impl Contents {
    pub fn has_resources(&self) -> bool {
        !self.resources.is_empty()
    }

    /// A string is given as it is, and any other value as JSON.
    pub fn outputs(self) -> Result<SecretData, String> {
        let entries = self.outputs.into_iter().map(|(name, Output { value })| {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            Ok((name.parse().map_err(|error| format!("rename an output: {error}"))?, text))
        });
        let secret = SecretData { data: entries.collect::<Result<_, String>>()? };
        if secret.size() > SecretData::MAX_BYTES {
            return Err(format!("its outputs are over {} KiB", SecretData::MAX_BYTES / 1024));
        }
        Ok(secret)
    }
}
