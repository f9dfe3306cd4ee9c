//! The caller's own token, and new ones.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use reqwest::Method;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use super::{Result, Vault};

impl Vault {
    /// A token with no parent that lives for as long as it is renewed within each `period`.
    pub async fn create_token(&self, policy: &str, period: Duration) -> Result<SecretString> {
        #[derive(Serialize)]
        struct Request<'a> {
            display_name: &'a str,
            policies: [&'a str; 1],
            period: String,
        }
        #[derive(Deserialize)]
        struct Created {
            auth: Auth,
        }
        #[derive(Deserialize)]
        struct Auth {
            client_token: String,
        }
        let period = format!("{}s", period.as_secs());
        let body = Request { display_name: policy, policies: [policy], period };
        let request = self.request(Method::POST, "auth/token/create-orphan").json(&body);
        Ok(self.0.json::<Created>(request).await?.auth.client_token.into())
    }

    /// Whether `token` still works.
    pub async fn is_token_valid(&self, token: &str) -> Result<bool> {
        match self.write("auth/token/lookup", &BTreeMap::from([("token", token)])).await {
            Err(error) if error.says("bad token") => Ok(false),
            answer => answer.map(|()| true),
        }
    }

    /// Empty for a token that does not work any more.
    pub async fn policies_of(&self, token: &str) -> Result<BTreeSet<String>> {
        #[derive(Deserialize)]
        struct Token {
            policies: BTreeSet<String>,
        }
        let request = self.request(Method::POST, "auth/token/lookup");
        match self.data::<Token>(request.json(&BTreeMap::from([("token", token)]))).await {
            Err(error) if error.says("bad token") || error.says("invalid token") => {
                Ok(BTreeSet::new())
            }
            answer => answer.map(|token| token.policies),
        }
    }

    /// Renews the token, and returns how long it now lasts. `None` if it cannot be renewed.
    pub async fn renew_token(&self) -> Result<Option<Duration>> {
        #[derive(Deserialize)]
        struct Token {
            #[serde(default)]
            renewable: bool,
        }
        #[derive(Deserialize)]
        struct Renewed {
            auth: Lease,
        }
        #[derive(Deserialize)]
        struct Lease {
            lease_duration: u64,
        }
        let token: Token = self.data(self.request(Method::GET, "auth/token/lookup-self")).await?;
        if !token.renewable {
            return Ok(None);
        }
        let renewed: Renewed =
            self.0.json(self.request(Method::POST, "auth/token/renew-self")).await?;
        Ok(Some(Duration::from_secs(renewed.auth.lease_duration)))
    }

    /// What the token may do at `path`. `root` stands for everything.
    pub async fn capabilities(&self, path: &str) -> Result<BTreeSet<String>> {
        let body = BTreeMap::from([("paths", [path])]);
        let request = self.request(Method::POST, "sys/capabilities-self").json(&body);
        Ok(self.data::<BTreeMap<String, _>>(request).await?.remove(path).unwrap_or_default())
    }
}
