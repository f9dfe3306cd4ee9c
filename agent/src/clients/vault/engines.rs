//! Secrets engines: their mounts and roles, and certificates from the PKI engine.

use std::collections::BTreeMap;
use std::time::Duration;

use nomadpaas_shared::certificate::Pem;
use reqwest::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Result, Vault};
use crate::clients::or_default;
use crate::model::error::{ApiError, Fault};

/// A secrets engine or an auth method.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Mount {
    pub r#type: String,
    pub description: String,
    #[serde(deserialize_with = "or_default")]
    pub options: BTreeMap<String, String>,
    #[serde(skip_serializing)]
    pub accessor: String,
}

#[derive(Deserialize)]
pub struct Issued {
    pub certificate: String,
    #[serde(default, deserialize_with = "or_default")]
    pub ca_chain: Vec<String>,
    pub private_key: Pem,
}

impl Vault {
    /// The mounted secrets engines by path. Each path ends in a slash.
    pub async fn engines(&self) -> Result<BTreeMap<String, Mount>> {
        self.request(Method::GET, "sys/mounts").read_at("/data").await
    }

    pub async fn mount_engine(&self, path: &str, engine: &Mount) -> Result<()> {
        self.write(&format!("sys/mounts/{path}"), engine).await
    }

    /// The role names in `folder`. Empty for an engine that has no roles.
    pub async fn roles(&self, folder: &str) -> Result<Vec<String>> {
        match self.list(folder).await {
            Err(ApiError {
                fault: Fault::Refused { status: StatusCode::METHOD_NOT_ALLOWED, .. },
                ..
            }) => Ok(Vec::new()),
            answer => answer,
        }
    }

    pub async fn delete_role(&self, folder: &str, name: &str) -> Result<()> {
        self.delete(&format!("{folder}/{name}")).await
    }

    /// Ends every lease that was issued under `prefix`, such as a database's users.
    pub async fn revoke_leases(&self, prefix: &str) -> Result<()> {
        self.write(&format!("sys/leases/revoke-prefix/{prefix}"), &json!({})).await
    }

    /// A new key and certificate from the PKI engine at `mount`. The role may shorten `ttl`.
    pub async fn issue(
        &self,
        (mount, role): (&str, &str),
        common_name: &str,
        ttl: Option<Duration>,
    ) -> Result<Issued> {
        let mut body = json!({"common_name": common_name});
        if let Some(ttl) = ttl {
            body["ttl"] = ttl.as_secs().into();
        }
        let request = self.request(Method::POST, &format!("{mount}/issue/{role}"));
        request.json(&body).read_at("/data").await
    }
}
