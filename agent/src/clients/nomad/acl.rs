//! The policies and tokens of agents.

use reqwest::Method;
use serde::{Deserialize, Serialize};

use super::{Nomad, Result, Scoped};
use crate::clients::http::optional;
use crate::clients::or_default;
use crate::model::error::{ApiError, Fault};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct AgentPolicy {
    pub name: String,
    pub description: String,
    pub rules: String,
}

/// A token without its secret.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct AgentToken {
    /// `None` until Nomad has it.
    #[serde(rename = "AccessorID", skip_serializing_if = "Option::is_none")]
    pub accessor_id: Option<String>,
    pub name: String,
    pub r#type: String,
    #[serde(default, deserialize_with = "or_default")]
    pub policies: Vec<String>,
    /// Good in every region, which making a namespace from any but the first takes.
    pub global: bool,
    /// Lower for a token that was made earlier.
    #[serde(default, skip_serializing)]
    pub create_index: u64,
}

#[derive(Deserialize)]
struct Secret {
    #[serde(rename = "SecretID")]
    id: String,
}

impl AgentToken {
    pub fn management(name: &str) -> Self {
        let (name, r#type) = (name.to_owned(), "management".to_owned());
        Self {
            accessor_id: None,
            name,
            r#type,
            policies: Vec::new(),
            global: true,
            create_index: 0,
        }
    }

    pub fn is_management(&self) -> bool {
        self.r#type == "management"
    }

    pub fn client(name: &str, policy: &str) -> Self {
        Self { r#type: "client".into(), policies: vec![policy.into()], ..Self::management(name) }
    }
}

impl Nomad {
    pub async fn agent_policy(&self, name: &str) -> Result<Option<AgentPolicy>> {
        optional(self.http.json(self.request(Method::GET, &["acl", "policy", name])).await)
    }

    pub async fn put_agent_policy(&self, policy: &AgentPolicy) -> Result<()> {
        let request = self.request(Method::POST, &["acl", "policy", &policy.name]).json(policy);
        self.http.success(request).await.map(drop)
    }

    /// Every token, or `None` where Nomad has no ACLs.
    pub async fn agent_tokens(&self) -> Result<Option<Vec<AgentToken>>> {
        match self.http.json(self.request(Method::GET, &["acl", "tokens"])).await {
            Err(error) if error.says(Self::ACLS_OFF) => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// The caller's own. `None` where Nomad has no ACLs.
    pub async fn own_token(&self) -> Result<Option<AgentToken>> {
        let request = self.request(Method::GET, &["acl", "token", "self"]);
        match self.http.json::<AgentToken>(request).await {
            Err(error) if error.says(Self::ACLS_OFF) => Ok(None),
            Ok(token) if token.accessor_id.as_deref() == Some("acls-disabled") => Ok(None),
            answer => answer.map(Some),
        }
    }

    pub async fn delete_agent_token(&self, accessor: &str) -> Result<()> {
        let request = self.request(Method::DELETE, &["acl", "token", accessor]);
        match self.http.success(request).await {
            Err(error) if error.says("nonexistent") => Ok(()),
            answer => optional(answer).map(drop),
        }
    }

    pub async fn token_secret(&self, accessor: &str) -> Result<String> {
        let request = self.request(Method::GET, &["acl", "token", accessor]);
        Ok(self.http.json::<Secret>(request).await?.id)
    }

    /// Creates the token, or with an accessor updates it, and returns its secret.
    pub async fn save_agent_token(&self, token: &AgentToken) -> Result<String> {
        let path: Vec<_> =
            ["acl", "token"].into_iter().chain(token.accessor_id.as_deref()).collect();
        Ok(self.http.json::<Secret>(self.request(Method::POST, &path).json(token)).await?.id)
    }
}

impl Scoped<'_> {
    pub async fn may_read(self, path: &str) -> Result<bool> {
        let request = self.request(Method::GET, &path.split('/').collect::<Vec<_>>());
        match self.send(request.query(&[("per_page", 1)])).await {
            Err(ApiError { fault: Fault::Denied { .. }, .. }) => Ok(false),
            answer => answer.map(|()| true),
        }
    }
}
