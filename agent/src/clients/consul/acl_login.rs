//! Auth methods, which turn a JWT into a token, and the rules for what that token is given.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Consul, Result};
use crate::clients::or_default;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct AuthMethod {
    pub name: String,
    pub r#type: String,
    pub display_name: String,
    pub description: String,
    /// Empty for tokens that last until their holder logs out.
    #[serde(rename = "MaxTokenTTL", skip_serializing_if = "String::is_empty")]
    pub max_token_ttl: String,
    #[serde(deserialize_with = "or_default")]
    pub config: JwtConfig,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct JwtConfig {
    /// The public keys that may sign a JWT, in PEM.
    #[serde(rename = "JWTValidationPubKeys", deserialize_with = "or_default")]
    pub keys: BTreeSet<String>,
    #[serde(deserialize_with = "or_default")]
    pub bound_audiences: Vec<String>,
    /// Maps each claim of the JWT to the name by which binding rules refer to it.
    #[serde(deserialize_with = "or_default")]
    pub claim_mappings: BTreeMap<String, String>,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct BindingRule {
    /// `None` until it has been saved in Consul.
    #[serde(rename = "ID", skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    pub description: String,
    pub auth_method: String,
    pub selector: String,
    pub bind_type: String,
    pub bind_name: String,
}

impl Consul {
    pub async fn auth_method(&self, name: &str) -> Result<Option<AuthMethod>> {
        self.find(&["acl", "auth-method", name]).await
    }

    pub async fn create_auth_method(&self, method: &AuthMethod) -> Result<()> {
        self.save("auth-method", None, method).await
    }

    /// Updates the auth method. The tokens that it has issued stay valid.
    pub async fn update_auth_method(&self, method: &AuthMethod) -> Result<()> {
        self.save("auth-method", Some(&method.name), method).await
    }

    pub async fn binding_rules(&self, method: &str) -> Result<Vec<BindingRule>> {
        self.0.get(["acl", "binding-rules"]).query(&[("authmethod", method)]).list().await
    }

    pub async fn save_binding_rule(&self, rule: &BindingRule) -> Result<()> {
        self.save("binding-rule", rule.id.as_deref(), rule).await
    }
}
