//! The service catalog: apps and resources, what each depends on, and how each is doing.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::AppOnCluster;
use super::source::Provenance;
use crate::model::status::Phase;
use crate::names::{AppName, ClassName, ComponentName, EnvName, TenantName};

/// An app or a resource, in each of the tenant's environments that has one of this name.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct CatalogService {
    pub tenant: TenantName,
    pub name: AppName,
    pub environments: Vec<CatalogEntry>,
}

/// A node of the graph, and its health.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct CatalogEntry {
    #[serde(flatten)]
    pub node: CatalogNode,
    pub revision: u32,
    pub phase: Phase,
    pub message: String,
    pub cluster_count: usize,
    /// Its status on up to 20 clusters. The healthiest are left out first.
    pub clusters: Vec<AppOnCluster>,
    /// Null for an app, and for a resource while that is not known.
    pub ready: Option<bool>,
    /// Null for an app, and for a resource while that is not known.
    pub synced: Option<bool>,
}

/// An app or a resource of one environment.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct CatalogNode {
    pub tenant: TenantName,
    pub env: EnvName,
    pub name: AppName,
    /// The first line of its `description` annotation.
    pub description: Option<String>,
    /// As Backstage refers to a group or a user.
    #[schema(example = "group:acme/acme")]
    pub owner: String,
    /// Null unless a Git source owns it.
    pub git: Option<Provenance>,
    /// That source's URL, if the caller may see the source.
    pub repository: Option<String>,
    #[serde(flatten)]
    pub kind: CatalogKind,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum CatalogKind {
    App { components: Vec<CatalogComponent> },
    Resource { class: ClassName },
}

/// A component, with all that any cluster's overrides give it.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct CatalogComponent {
    pub name: ComponentName,
    #[schema(example = "webservice")]
    pub r#type: String,
    pub urls: BTreeSet<String>,
    /// Only what exists, and what the caller may see.
    pub depends_on: BTreeSet<Dependency>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Dependency {
    pub tenant: TenantName,
    pub env: EnvName,
    pub name: AppName,
    /// Null for a resource.
    pub component: Option<ComponentName>,
}

impl CatalogNode {
    /// The app's components. A resource has none.
    pub fn components(&self) -> &[CatalogComponent] {
        match &self.kind {
            CatalogKind::App { components } => components,
            CatalogKind::Resource { .. } => &[],
        }
    }
}
