//! Vault's HTTP API.

mod access;
mod engines;
mod kv;
mod tokens;

pub use access::{JwtConfig, JwtRole};
pub use engines::Mount;
use nomadpaas_daemon::Sources;
use reqwest::Method;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Result;
use super::call::{Call, optional};
use super::environment::{self, EnvVars};
use super::http::Http;
use crate::clients::or_default;
use crate::model::settings::Access;

const ENV_VARS: EnvVars = EnvVars {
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

impl Vault {
    pub fn new(file: &Access, sources: &mut Sources) -> anyhow::Result<Self> {
        Http::find(&ENV_VARS, file, sources).map(Self)
    }

    pub fn connection_info(&self) -> Option<super::ConnectionInfo> {
        self.0.info()
    }

    pub fn replace(&self, other: &Self) {
        self.0.replace(&other.0);
    }

    /// `None` where no address is given.
    pub fn if_configured(file: &Access, sources: &mut Sources) -> anyhow::Result<Option<Self>> {
        let is_given = file.address.is_some() || environment::process(ENV_VARS.address).is_some();
        is_given.then(|| Self::new(file, sources)).transpose()
    }

    fn request(&self, method: Method, path: &str) -> Call<'_> {
        self.0.request(method, path.split('/').filter(|part| !part.is_empty()))
    }

    async fn read<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        optional(self.request(Method::GET, path).read_at("/data").await)
    }

    /// The names in a folder. Those of folders end in a slash.
    async fn list(&self, path: &str) -> Result<Vec<String>> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Listing {
            #[serde(deserialize_with = "or_default")]
            keys: Vec<String>,
        }
        let request = self.request(Method::GET, path).query(&[("list", true)]);
        Ok(optional::<Listing>(request.read_at("/data").await)?.unwrap_or_default().keys)
    }

    async fn write(&self, path: &str, body: &impl Serialize) -> Result<()> {
        self.request(Method::POST, path).json(body).done().await
    }

    /// What is not there counts as deleted.
    async fn delete(&self, path: &str) -> Result<()> {
        optional(self.request(Method::DELETE, path).success().await).map(drop)
    }
}
