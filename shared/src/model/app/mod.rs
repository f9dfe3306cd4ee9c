//! An application, in the one form that both OAM dialects are read into.
//!
//! This is what the hub stores, hashes and signs. Defaults are left out when it is serialized, so
//! a field that a later release adds changes no existing hash. It holds no line numbers and no
//! secret values.

mod component;
mod cron;
mod delivery;
mod network;
mod placement;
mod probe;
mod resource;
mod route;
mod scale;
mod stop;
mod storage;
mod task;
mod text;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use component::{Component, Kind, Retry, Schedule};
pub use cron::{ClockChange, Cron};
pub use delivery::{
    Action, Delivery, Deploy, Failover, Rollout, Step, Strategy, Topology, Variant,
};
pub use network::{Grant, Ingress, Mesh, PathMatch, Port, Protocol, Upstream};
pub use placement::{AntiAffinity, NodeRule, NodeTest, Placement, Preference};
pub use probe::{Probe, ProbeAction};
pub use resource::{
    Argument, Claim, Connection, DataOrigin, DeletionPolicy, Module, Provider, ValuePart,
};
pub use route::{HealthCheck, Options, Tls};
pub use scale::{Amount, Autoscale, Scale, UpdateStrategy};
pub use stop::{Signal, Stop};
pub use storage::{CsiAccess, File, Mount, Propagation, Source};
pub use task::{
    Driver, Image, IssuedRef, Issuer, Resources, Role, Runtime, SecretRef, Task, Value,
};
pub use text::{AbsolutePath, ImageName, Label, RelativePath, TimeZone, UrlPath, VariableName};

use crate::names::{AppName, ComponentName, SecretPath};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Application {
    pub name: AppName,
    /// Labels and annotations for people and catalogs. They do not affect any job.
    #[serde(default, skip_serializing_if = "is_default")]
    pub metadata: Metadata,
    pub components: Vec<Component>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub delivery: Delivery,
    /// The secrets whose values the file gives.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inline_secrets: BTreeSet<SecretPath>,
}

#[serde_with::apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

impl Application {
    pub fn component(&self, name: &ComponentName) -> Option<&Component> {
        self.components.iter().find(|component| component.name == *name)
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
