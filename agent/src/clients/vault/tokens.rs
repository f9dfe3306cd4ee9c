//! The caller's own token, and new ones.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use reqwest::Method;
use secrecy::SecretString;
use serde_json::{Map, json};

use super::{Result, Vault};
use crate::clients::call::unless_says;

impl Vault {
    /// A token with no parent that lives for as long as it is renewed within each `period`.
    pub async fn create_token(&self, policy: &str, period: Duration) -> Result<SecretString> {
        let period = format!("{}s", period.as_secs());
        let body = json!({"display_name": policy, "policies": [policy], "period": period});
        let request = self.request(Method::POST, "auth/token/create-orphan").json(&body);
        request.read_at::<String>("/auth/client_token").await.map(Into::into)
    }

    /// Whether `token` still works.
    pub async fn is_token_valid(&self, token: &str) -> Result<bool> {
        let found = self.write("auth/token/lookup", &json!({"token": token})).await;
        Ok(unless_says("bad token", found)?.is_some())
    }

    /// Empty for a token that does not work any more.
    pub async fn policies_of(&self, token: &str) -> Result<BTreeSet<String>> {
        let request =
            self.request(Method::POST, "auth/token/lookup").json(&json!({"token": token}));
        match request.read_at("/data/policies").await {
            Err(error) if error.says("bad token") || error.says("invalid token") => {
                Ok(BTreeSet::new())
            }
            answer => answer,
        }
    }

    /// Renews the token, and returns how long it now lasts. `None` if it cannot be renewed.
    pub async fn renew_token(&self) -> Result<Option<Duration>> {
        let token = self.request(Method::GET, "auth/token/lookup-self");
        // A token that never expires has no such field.
        if token.read_at::<Map<_, _>>("/data").await?.get("renewable") != Some(&true.into()) {
            return Ok(None);
        }
        let renewal = self.request(Method::POST, "auth/token/renew-self");
        Ok(Some(Duration::from_secs(renewal.read_at("/auth/lease_duration").await?)))
    }

    /// What the token may do at `path`. `root` stands for everything.
    pub async fn capabilities(&self, path: &str) -> Result<BTreeSet<String>> {
        let body = BTreeMap::from([("paths", [path])]);
        let request = self.request(Method::POST, "sys/capabilities-self").json(&body);
        Ok(request.read_at::<BTreeMap<String, _>>("/data").await?.remove(path).unwrap_or_default())
    }
}
