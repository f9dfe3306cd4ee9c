//! Claims for resources, and their classes. No route gives a value of a connection secret.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::app::{Argument, DeletionPolicy};
use crate::model::status::Phase;
use crate::names::{
    AppName, ClassName, ClusterName, EnvName, ParameterName, SecretKey, TenantName,
};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceView {
    pub name: AppName,
    pub tenant: TenantName,
    pub env: EnvName,
    pub class: ClassName,
    pub kind: ClassKind,
    /// The class has changed since the claim was deployed. Deploy the claim again to apply the
    /// change.
    pub class_changed: bool,
    /// The claim's parameters, with the class's defaults filled in.
    #[schema(value_type = BTreeMap<String, Argument>)]
    pub parameters: BTreeMap<ParameterName, Argument>,
    pub deletion_policy: DeletionPolicy,
    pub cluster: Option<ClusterName>,
    pub revision: u32,
    pub phase: Phase,
    pub message: String,
    /// It can be used, and its connection secret is written. Null while that is not known.
    pub ready: Option<bool>,
    /// It is what its newest revision asks for. Null while that is not known.
    pub synced: Option<bool>,
    /// The apps of its environment that are bound to it.
    pub used_by: Vec<AppName>,
    /// Absent unless a Git source owns the claim.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub git: Option<super::source::Provenance>,
    pub updated_at: DateTime<Utc>,
}

/// Where the resources of a class run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum ClassKind {
    /// The resource runs as a Nomad job on the claim's cluster.
    Cluster,
    /// An OpenTofu module creates the resource, usually at a cloud provider.
    Cloud,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClassView {
    pub name: ClassName,
    pub kind: ClassKind,
    pub description: String,
    #[schema(value_type = BTreeMap<String, Parameter>)]
    pub parameters: BTreeMap<ParameterName, Parameter>,
    /// The keys of the connection secret. Empty for an OpenTofu module, whose outputs are the keys.
    pub keys: Vec<SecretKey>,
    /// It comes with the hub, and no admin has replaced it.
    pub shipped: bool,
    /// Only for admins, and not in lists.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub document: Option<String>,
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Parameter {
    pub r#type: ParameterType,
    pub description: String,
    /// With none, a claim must give a value.
    pub default: Option<Argument>,
    /// The only values that are allowed.
    #[serde(rename = "enum", default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<Argument>,
    pub minimum: Option<i64>,
    pub maximum: Option<i64>,
    /// A claim keeps the value that it was made with.
    pub immutable: bool,
}

/// The kind of value that a class's parameter takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum ParameterType {
    /// Any text.
    String,
    /// Letters, digits, hyphens and underscores, which are plain text in a command and in a URL.
    Name,
    /// A whole number.
    Integer,
    /// Either `true` or `false`.
    Boolean,
}
