//! Policies, roles and tokens, and asking Consul what a token may do.

use chrono::{DateTime, Utc};
use reqwest::{Method, RequestBuilder};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Consul, ENV_VARS, Result};
use crate::clients::call::{optional, unless_says};
use crate::clients::or_default;

/// Older releases of Consul answer 403 with this for some missing objects. Newer ones answer 404.
const ACL_NOT_FOUND: &str = "ACL not found";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Policy {
    /// `None` until it has been saved in Consul.
    #[serde(rename = "ID", skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    pub name: String,
    pub description: String,
    /// Empty when the policy comes from a listing, which omits the rules.
    #[serde(default)]
    pub rules: String,
    /// The datacenters where it applies. Empty for all.
    #[serde(default, deserialize_with = "or_default")]
    pub datacenters: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Role {
    /// `None` until it has been saved in Consul.
    #[serde(rename = "ID", skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    pub name: String,
    pub description: String,
    #[serde(flatten)]
    pub grants: Grants,
}

/// A token without its secret.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Token {
    #[serde(rename = "AccessorID")]
    pub accessor_id: String,
    pub description: String,
    #[serde(flatten)]
    pub grants: Grants,
}

/// A token's description and the time at which it was created.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Login {
    pub description: String,
    pub create_time: DateTime<Utc>,
}

/// The policies, roles and identities of a token or role. An empty list other than `policies` is
/// not sent, since older Consul releases lack some of the fields.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Grants {
    #[serde(deserialize_with = "or_default")]
    policies: Vec<Link>,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    roles: Vec<Link>,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    service_identities: Vec<Value>,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    node_identities: Vec<Value>,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    templated_policies: Vec<Value>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Link {
    name: String,
}

impl Grants {
    pub fn of_policy(name: &str) -> Self {
        Self { policies: vec![Link { name: name.to_owned() }], ..Self::default() }
    }
}

impl std::fmt::Display for Grants {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let policies = self.policies.iter().map(|it| format!("the policy {}", it.name));
        let roles = self.roles.iter().map(|it| format!("the role {}", it.name));
        let others = [&self.service_identities, &self.node_identities, &self.templated_policies];
        let others = others.into_iter().flatten().map(ToString::to_string);
        let all: Vec<_> = policies.chain(roles).chain(others).collect();
        if all.is_empty() { f.write_str("nothing") } else { f.write_str(&all.join(", ")) }
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Permission {
    resource: &'static str,
    /// The name of the service, key or node.
    segment: String,
    access: &'static str,
}

impl Permission {
    pub fn new(resource: &'static str, segment: &str, access: &'static str) -> Self {
        Self { resource, segment: segment.to_owned(), access }
    }
}

impl Consul {
    /// Whether ACLs are on. Fails if Consul does not know the agent's own token, so a later "ACL
    /// not found" can only be about the object asked for.
    pub async fn has_acls(&self) -> Result<bool> {
        let token = self.0.get(["acl", "token", "self"]).done().await;
        Ok(unless_says("ACL support disabled", token)?.is_some())
    }

    /// Reads an ACL object, if it exists.
    pub(super) async fn find<T: DeserializeOwned>(&self, path: &[&str]) -> Result<Option<T>> {
        let found = optional(self.0.get(path.iter().copied()).read().await);
        unless_says(ACL_NOT_FOUND, found).map(Option::flatten)
    }

    /// Creates an ACL object of this `kind`, or replaces the one that has the `id`.
    pub(super) async fn save(
        &self,
        kind: &str,
        id: Option<&str>,
        body: &impl Serialize,
    ) -> Result<()> {
        self.0.request(Method::PUT, ["acl", kind].into_iter().chain(id)).json(body).done().await
    }

    /// Deletes an ACL object. If it is already gone, Consul answers 200 or 404, by release.
    async fn remove(&self, kind: &str, id: &str) -> Result<()> {
        optional(self.0.request(Method::DELETE, ["acl", kind, id]).success().await).map(drop)
    }

    pub async fn policy(&self, name: &str) -> Result<Option<Policy>> {
        self.find(&["acl", "policy", "name", name]).await
    }

    pub async fn policies(&self) -> Result<Vec<Policy>> {
        self.0.get(["acl", "policies"]).list().await
    }

    /// The tokens that hold the role of this name.
    pub async fn logins(&self, role: &str) -> Result<Vec<Login>> {
        let Some(id) = self.role(role).await?.and_then(|it| it.id) else { return Ok(Vec::new()) };
        self.0.get(["acl", "tokens"]).query(&[("role", id)]).list().await
    }

    pub async fn token_created(&self, accessor: &str) -> Result<Option<DateTime<Utc>>> {
        Ok(self.find::<Login>(&["acl", "token", accessor]).await?.map(|it| it.create_time))
    }

    pub async fn save_policy(&self, policy: &Policy) -> Result<()> {
        self.save("policy", policy.id.as_deref(), policy).await
    }

    pub async fn delete_policy(&self, id: &str) -> Result<()> {
        self.remove("policy", id).await
    }

    pub async fn role(&self, name: &str) -> Result<Option<Role>> {
        self.find(&["acl", "role", "name", name]).await
    }

    pub async fn save_role(&self, role: &Role) -> Result<()> {
        self.save("role", role.id.as_deref(), role).await
    }

    pub async fn delete_role(&self, id: &str) -> Result<()> {
        self.remove("role", id).await
    }

    pub async fn token(&self, accessor: &str) -> Result<Option<Token>> {
        self.find(&["acl", "token", accessor]).await
    }

    /// The token that this client calls with. Fails if Consul has no ACLs.
    pub async fn own_token(&self) -> Result<Token> {
        self.0.get(["acl", "token", "self"]).read().await
    }

    /// The tokens that were given the policy.
    pub async fn tokens_with(&self, policy_id: &str) -> Result<Vec<Token>> {
        self.0.get(["acl", "tokens"]).query(&[("policy", policy_id)]).list().await
    }

    pub async fn token_secret(&self, accessor: &str) -> Result<Option<String>> {
        let secret = optional(self.0.get(["acl", "token", accessor]).read_at("/SecretID").await);
        unless_says(ACL_NOT_FOUND, secret).map(Option::flatten)
    }

    /// The accessors of the tokens that were given the role, even if it has been deleted since.
    pub async fn holders(&self, role_id: &str) -> Result<Vec<String>> {
        let tokens = self.0.get(["acl", "tokens"]).query(&[("role", role_id)]).list::<Token>();
        Ok(tokens.await?.into_iter().map(|token| token.accessor_id).collect())
    }

    /// Gives a token this role in place of any of that name. All else about it stays.
    pub async fn assign_role(&self, accessor: &str, name: &str) -> Result<()> {
        let token: Option<Map<String, Value>> = self.find(&["acl", "token", accessor]).await?;
        let Some(mut token) = token else { return Ok(()) };
        let mut roles = token.get("Roles").and_then(Value::as_array).cloned().unwrap_or_default();
        roles.retain(|role| role["Name"] != name);
        roles.push(json!({"Name": name}));
        token.insert("Roles".to_owned(), Value::Array(roles));
        self.save("token", Some(accessor), &token).await
    }

    pub async fn create_token(&self, token: &Token) -> Result<()> {
        self.save("token", None, token).await
    }

    /// Updates the token. Its secret stays the same.
    pub async fn update_token(&self, token: &Token) -> Result<()> {
        self.save("token", Some(&token.accessor_id), token).await
    }

    pub async fn delete_token(&self, accessor: &str) -> Result<()> {
        self.remove("token", accessor).await
    }

    pub async fn allows(&self, permission: &Permission) -> Result<bool> {
        self.authorize(permission, |request| request).await
    }

    pub async fn allows_anyone(&self, permission: &Permission) -> Result<bool> {
        self.authorize(permission, |it| it.header(ENV_VARS.token_header, "anonymous")).await
    }

    /// Asks the endpoint that Consul's own web interface uses. `change` can set another token.
    async fn authorize(
        &self,
        permission: &Permission,
        change: fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<bool> {
        let request = self.0.request(Method::POST, ["internal", "acl", "authorize"]).with(change);
        request.json(&[permission]).read_at("/0/Allow").await
    }
}
