//! Policies and tokens. The agent never reads a token's secret.

use reqwest::Method;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Consul, Result};
use crate::clients::http::optional;
use crate::clients::or_default;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Policy {
    /// `None` until Consul has it.
    #[serde(rename = "ID", skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    pub name: String,
    pub description: String,
    pub rules: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Token {
    #[serde(rename = "AccessorID")]
    pub accessor_id: String,
    pub description: String,
    #[serde(default, deserialize_with = "or_default")]
    pub policies: Vec<Link>,
    #[serde(default, deserialize_with = "or_default")]
    pub roles: Vec<Link>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Link {
    pub name: String,
}

impl Consul {
    /// Fails if Consul does not know the agent's own token, so that after it "ACL not found" can
    /// only be about the thing asked for.
    pub async fn has_acls(&self) -> Result<bool> {
        match self.0.success(self.0.request(Method::GET, ["acl", "token", "self"])).await {
            Err(error) if error.says("ACL support disabled") => Ok(false),
            answer => answer.map(|_| true),
        }
    }

    /// Older releases answer 403 for what is missing, and newer ones 404.
    async fn find<T: DeserializeOwned>(&self, segments: &[&str]) -> Result<Option<T>> {
        match self.0.json(self.0.request(Method::GET, segments.iter().copied())).await {
            Err(error) if error.says("ACL not found") => Ok(None),
            answer => optional(answer),
        }
    }

    /// Creates the thing, or with an ID replaces it.
    async fn save(&self, kind: &str, id: Option<&str>, body: &impl Serialize) -> Result<()> {
        let request = self.0.request(Method::PUT, ["acl", kind].into_iter().chain(id));
        self.0.success(request.json(body)).await.map(drop)
    }

    pub async fn policy(&self, name: &str) -> Result<Option<Policy>> {
        self.find(&["acl", "policy", "name", name]).await
    }

    pub async fn save_policy(&self, policy: &Policy) -> Result<()> {
        self.save("policy", policy.id.as_deref(), policy).await
    }

    pub async fn delete_policy(&self, id: &str) -> Result<()> {
        self.0.success(self.0.request(Method::DELETE, ["acl", "policy", id])).await.map(drop)
    }

    pub async fn token(&self, accessor: &str) -> Result<Option<Token>> {
        self.find(&["acl", "token", accessor]).await
    }

    pub async fn create_token(&self, token: &Token) -> Result<()> {
        self.save("token", None, token).await
    }

    /// Keeps the token's secret.
    pub async fn update_token(&self, token: &Token) -> Result<()> {
        self.save("token", Some(&token.accessor_id), token).await
    }

    pub async fn delete_token(&self, accessor: &str) -> Result<()> {
        self.0.success(self.0.request(Method::DELETE, ["acl", "token", accessor])).await.map(drop)
    }
}
