//! Vault's HTTP API.

use std::time::Duration;

use nomadpaas_shared::certificate::Pem;
use reqwest::Method;
use serde::{Deserialize, Serialize};

use super::environment::Conventions;
use super::http::{ApiError, Http};
use super::or_default;

const CONVENTIONS: Conventions = Conventions {
    server: "Vault",
    prefix: "VAULT",
    address: "VAULT_ADDR",
    default_address: "https://127.0.0.1:8200",
    token: "VAULT_TOKEN",
    token_header: "x-vault-token",
    use_tls: None,
    skip_verify: ("VAULT_SKIP_VERIFY", true),
};

pub struct Vault(Http);

#[derive(Serialize)]
struct Request<'a> {
    common_name: &'a str,
    /// Vault cuts it to what the role allows.
    #[serde(rename = "ttl", skip_serializing_if = "Option::is_none")]
    seconds: Option<u64>,
}

#[derive(Deserialize)]
pub struct Issued {
    pub certificate: String,
    #[serde(default, deserialize_with = "or_default")]
    pub ca_chain: Vec<String>,
    pub private_key: Pem,
}

#[derive(Deserialize)]
struct Answer<T> {
    data: T,
}

impl Vault {
    pub fn from_env() -> anyhow::Result<Self> {
        Http::from_env(&CONVENTIONS).map(Self)
    }

    /// A new key and certificate from the PKI engine at `mount`.
    pub async fn issue(
        &self,
        (mount, role): (&str, &str),
        common_name: &str,
        ttl: Option<Duration>,
    ) -> Result<Issued, ApiError> {
        let path = mount.split('/').filter(|part| !part.is_empty()).chain(["issue", role]);
        let body = Request { common_name, seconds: ttl.map(|ttl| ttl.as_secs()) };
        let answer: Answer<_> = self.0.json(self.0.request(Method::POST, path).json(&body)).await?;
        Ok(answer.data)
    }
}
