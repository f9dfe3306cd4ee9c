//! A claim for a resource, such as a database, with its class filled in.
//!
//! A claim is an [`Application`] of one component, of [`Kind::Resource`]. So it is placed, signed,
//! counted, removed and recovered like any app. An agent that does not know that kind refuses only
//! the claim.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Application, Component, Kind, RelativePath};
use crate::model::Hash;
use crate::names::{ClassName, CredentialsName, ParameterName, SecretKey, displayed_as_serialized};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    pub class: ClassName,
    /// The hash of the class's document at the time the claim was submitted.
    pub class_hash: Hash,
    /// Every parameter's value, including the class's defaults.
    pub parameters: BTreeMap<ParameterName, Argument>,
    pub immutable: BTreeSet<ParameterName>,
    pub deletion_policy: DeletionPolicy,
    pub provider: Provider,
}

/// The class and parameters that a resource's data was created with. Later claims must fit them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DataOrigin {
    pub class: ClassName,
    parameters: BTreeMap<ParameterName, Argument>,
}

/// The value of a parameter.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum Argument {
    Boolean(bool),
    Integer(i64),
    Text(String),
}

/// What becomes of the data when the claim is deleted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub enum DeletionPolicy {
    #[default]
    Retain,
    Delete,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Provider {
    /// The component runs in the tenant's environment, and is the resource.
    Job(Connection),
    /// The component's one task runs this in the platform's namespace.
    Module(Module),
}

/// Each key of the connection secret, and what its value is made of.
pub type Connection = BTreeMap<SecretKey, Vec<ValuePart>>;

/// One piece of a value in a connection secret. The agent fills in all but `Text`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ValuePart {
    Text(String),
    Host,
    Port,
    /// Host and port, as a URL has them.
    Address,
    Password,
}

/// An OpenTofu module. Its variables are the claim's parameters, and its outputs the secret.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Module {
    pub files: BTreeMap<RelativePath, String>,
    pub credentials: CredentialsName,
    #[serde(with = "humantime_serde")]
    pub drift_interval: Duration,
    pub repairs_drift: bool,
}

impl Module {
    /// The name prefix of the files that the platform adds to a module.
    pub const OWN_FILES: &str = "nomadpaas.";
}

impl DataOrigin {
    /// If `claim` does not fit the existing data, the key of its `spec` that is at fault, and why.
    pub fn mismatch(&self, claim: &Claim) -> Option<(&'static str, String)> {
        if self.class != claim.class {
            return Some(("class", format!("its data was made with the class {}", self.class)));
        }
        claim.immutable.iter().find_map(|name| {
            let was =
                self.parameters.get(name).filter(|was| claim.parameters.get(name) != Some(was))?;
            Some(("parameters", format!("its data was made with {was} for `{name}`")))
        })
    }
}

impl Claim {
    pub fn data_origin(&self) -> DataOrigin {
        DataOrigin { class: self.class.clone(), parameters: self.parameters.clone() }
    }

    pub fn module(&self) -> Option<&Module> {
        match &self.provider {
            Provider::Job(_) => None,
            Provider::Module(module) => Some(module),
        }
    }
}

impl Component {
    pub fn claim(&self) -> Option<&Claim> {
        match &self.kind {
            Kind::Resource(claim) => Some(claim),
            _ => None,
        }
    }

    /// Whether the component is a resource, or is bound to one and so must share its cluster.
    pub fn is_tied_to_resource(&self) -> bool {
        self.claim().is_some() || !self.bindings.is_empty()
    }
}

impl Application {
    pub fn claim(&self) -> Option<&Claim> {
        self.components.first()?.claim()
    }
}

displayed_as_serialized!(Argument);
