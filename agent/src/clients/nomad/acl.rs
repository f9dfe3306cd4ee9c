//! The policies and tokens of agents.

use reqwest::Method;
use serde::{Deserialize, Serialize};

use super::{Nomad, Result, Scoped};
use crate::clients::call::{optional, unless_says};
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
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct AgentToken {
    /// `None` until it has been saved in Nomad.
    #[serde(rename = "AccessorID", skip_serializing_if = "Option::is_none")]
    pub accessor_id: Option<String>,
    pub name: String,
    pub r#type: String,
    #[serde(default, deserialize_with = "or_default")]
    pub policies: Vec<String>,
    /// Valid in every region. Creating a namespace outside the authoritative region needs that.
    pub global: bool,
    /// Lower for a token that was made earlier.
    #[serde(default, skip_serializing)]
    pub create_index: u64,
}

impl AgentToken {
    pub fn management(name: &str) -> Self {
        Self { name: name.into(), r#type: "management".into(), global: true, ..Self::default() }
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
        optional(self.get(["acl", "policy", name]).read().await)
    }

    pub async fn put_agent_policy(&self, policy: &AgentPolicy) -> Result<()> {
        self.request(Method::POST, ["acl", "policy", &policy.name]).json(policy).done().await
    }

    /// Every token, or `None` where Nomad has no ACLs.
    pub async fn agent_tokens(&self) -> Result<Option<Vec<AgentToken>>> {
        unless_says(Self::ACLS_OFF, self.get(["acl", "tokens"]).read().await)
    }

    /// The token that this client calls with. `None` if Nomad has no ACLs.
    pub async fn own_token(&self) -> Result<Option<AgentToken>> {
        // Releases differ in how they say that ACLs are off.
        let token = unless_says(Self::ACLS_OFF, self.get(["acl", "token", "self"]).read().await)?;
        Ok(token.filter(|it: &AgentToken| it.accessor_id.as_deref() != Some("acls-disabled")))
    }

    pub async fn delete_agent_token(&self, accessor: &str) -> Result<()> {
        let deleted = self.request(Method::DELETE, ["acl", "token", accessor]).done().await;
        unless_says("nonexistent", optional(deleted)).map(drop)
    }

    pub async fn token_secret(&self, accessor: &str) -> Result<String> {
        self.get(["acl", "token", accessor]).read_at("/SecretID").await
    }

    /// Creates the token, or with an accessor updates it, and returns its secret.
    pub async fn save_agent_token(&self, token: &AgentToken) -> Result<String> {
        let path = ["acl", "token"].into_iter().chain(token.accessor_id.as_deref());
        self.request(Method::POST, path).json(token).read_at("/SecretID").await
    }
}

impl Scoped<'_> {
    pub async fn may_read(self, path: &str) -> Result<bool> {
        match self.get(path.split('/').collect::<Vec<_>>()).query(&[("per_page", 1)]).done().await {
            Err(ApiError { fault: Fault::Denied { .. }, .. }) => Ok(false),
            answer => answer.map(|()| true),
        }
    }
}
