//! Which nodes a component may run on.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Label, is_default};

#[serde_with::apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Placement {
    pub cloud: Option<Label>,
    pub region: Option<Label>,
    pub node_class: Option<Label>,
    pub required: Vec<NodeRule>,
    pub preferred: Vec<Preference>,
    pub apart: Vec<AntiAffinity>,
}

/// A test of one node label, named as Kubernetes names it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeRule {
    pub key: Label,
    pub test: NodeTest,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum NodeTest {
    In(BTreeSet<Label>),
    NotIn(BTreeSet<Label>),
    Exists,
    DoesNotExist,
    Above(u32),
    Below(u32),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Preference {
    pub rule: NodeRule,
    /// From 1 to 100.
    pub weight: u8,
}

/// Keeps replicas on nodes that differ in one label.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AntiAffinity {
    pub key: Label,
    /// From 1 to 100 for a preference, and `None` for a requirement.
    #[serde(default, skip_serializing_if = "is_default")]
    pub weight: Option<u8>,
}
