//! Who may do what: policies, and the JWT auth method with its roles and entities.

use std::collections::{BTreeMap, BTreeSet};

use reqwest::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Mount, Result, Vault};
use crate::clients::call::optional;
use crate::clients::or_default;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JwtConfig {
    #[serde(deserialize_with = "or_default")]
    pub jwt_validation_pubkeys: BTreeSet<String>,
    pub default_role: String,
}

/// A role of the JWT auth method. Vault keeps any field that a write omits, so all that affect
/// access are here.
#[serde_with::apply(Vec => #[serde(deserialize_with = "or_default")])]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JwtRole {
    pub role_type: String,
    pub bound_audiences: Vec<String>,
    pub bound_subject: String,
    pub bound_claims_type: String,
    #[serde(deserialize_with = "or_default")]
    pub bound_claims: BTreeMap<String, Value>,
    pub user_claim: String,
    pub groups_claim: String,
    pub token_policies: Vec<String>,
    /// In seconds.
    pub token_period: u64,
}

impl Vault {
    pub async fn policy(&self, name: &str) -> Result<Option<String>> {
        optional(self.request(Method::GET, &policy_path(name)).read_at("/data/policy").await)
    }

    pub async fn policy_names(&self) -> Result<Vec<String>> {
        self.list("sys/policies/acl").await
    }

    pub async fn put_policy(&self, name: &str, policy: String) -> Result<()> {
        self.write(&policy_path(name), &json!({"policy": policy})).await
    }

    pub async fn delete_policy(&self, name: &str) -> Result<()> {
        self.delete(&policy_path(name)).await
    }

    pub async fn auth_method(&self, mount: &str) -> Result<Option<Mount>> {
        let mut all: BTreeMap<String, Mount> =
            self.request(Method::GET, "sys/auth").read_at("/data").await?;
        Ok(all.remove(&format!("{mount}/")))
    }

    pub async fn mount_auth_method(&self, mount: &str, method: &Mount) -> Result<()> {
        self.write(&format!("sys/auth/{mount}"), method).await
    }

    pub async fn jwt_config(&self, mount: &str) -> Result<Option<JwtConfig>> {
        self.read(&format!("auth/{mount}/config")).await
    }

    pub async fn put_jwt_config(&self, mount: &str, config: &JwtConfig) -> Result<()> {
        self.write(&format!("auth/{mount}/config"), config).await
    }

    pub async fn jwt_role(&self, mount: &str, name: &str) -> Result<Option<JwtRole>> {
        self.read(&role_path(mount, name)).await
    }

    pub async fn put_jwt_role(&self, mount: &str, name: &str, role: &JwtRole) -> Result<()> {
        self.write(&role_path(mount, name), role).await
    }

    pub async fn delete_jwt_role(&self, mount: &str, name: &str) -> Result<()> {
        self.delete(&role_path(mount, name)).await
    }

    /// Deletes the entity that logins as `user` made, which makes its tokens useless.
    pub async fn delete_entity(&self, method: &Mount, user: &str) -> Result<()> {
        let alias = json!({"alias_name": user, "alias_mount_accessor": method.accessor});
        let request = self.request(Method::POST, "identity/lookup/entity").json(&alias);
        let response = request.success().await?;
        if response.status() == StatusCode::NO_CONTENT {
            return Ok(());
        }
        let id: String = self.0.read_at(response, "/data/id").await?;
        self.delete(&format!("identity/entity/id/{id}")).await
    }
}

fn policy_path(name: &str) -> String {
    format!("sys/policies/acl/{name}")
}

fn role_path(mount: &str, name: &str) -> String {
    format!("auth/{mount}/role/{name}")
}
