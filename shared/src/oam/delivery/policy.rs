//! The `topology`, `override` and `rollout` policies.

use std::collections::BTreeSet;

use super::overrides::Override;
use crate::model::app::{Amount, Label, Rollout, Topology};
use crate::names::ClusterName;
use crate::oam::Location;
use crate::oam::field::Field;
use crate::oam::object::Object;
use crate::oam::vocabulary::lookup;

/// A topology and an override for each of several dozen regions.
const MAX_POLICIES: usize = 128;

pub(super) struct Policy<'a> {
    pub name: String,
    pub field: Field<'a>,
    pub body: Body<'a>,
}

pub(super) enum Body<'a> {
    Topology(Clusters),
    Override(Override<'a>),
    Rollout(Rollout),
    /// It has an error, and only its name is known.
    Unreadable,
}

/// A topology, and where the file gives its parts.
#[derive(Default)]
pub(super) struct Clusters {
    pub topology: Topology,
    pub mentions: Vec<(ClusterName, Location)>,
    pub selector: Location,
}

type ReadBody = for<'a> fn(&mut Object<'a>) -> Body<'a>;

const TYPES: [(&str, ReadBody); 3] = [
    ("topology", |properties| Body::Topology(topology(properties))),
    ("override", |properties| Body::Override(Override::read(properties))),
    ("rollout", |properties| Body::Rollout(rollout(properties))),
];

const KUBERNETES_TYPES: [&str; 8] = [
    "apply-once",
    "env-binding",
    "garbage-collect",
    "read-only",
    "replication",
    "resource-update",
    "shared-resource",
    "take-over",
];

pub(super) fn read_all<'a>(spec: &mut Object<'a>) -> Vec<Policy<'a>> {
    let fields = spec.at_most("policies", MAX_POLICIES).into_iter().enumerate();
    let policies: Vec<_> =
        fields.filter_map(|(index, field)| field.object(|it| Some(policy(it, index)))).collect();
    let mut names = BTreeSet::new();
    for Policy { name, field, .. } in policies.iter().filter(|it| !names.insert(&it.name)) {
        field.at("name").error(format_args!("two policies are named \"{name}\"; rename one"));
    }
    policies
}

fn policy<'a>(policy: &mut Object<'a>, index: usize) -> Policy<'a> {
    let name = name_or(policy, "policy", index);
    let read =
        policy.require("type").and_then(|it| lookup(it, "policy", &TYPES, &KUBERNETES_TYPES));
    policy.skip(&["properties"]);
    let body = read.and_then(|read| policy.nested("properties", |it| Some(read(it))));
    Policy { name, field: policy.field, body: body.unwrap_or(Body::Unreadable) }
}

/// The `name` of a policy or a step, or else its place in the list.
pub(super) fn name_or(object: &mut Object, noun: &str, index: usize) -> String {
    let given = object.optional::<Label>("name");
    given.map_or_else(|| format!("{noun}-{index}"), |name| name.to_string())
}

/// Tenants and environments decide namespaces. Ignoring one could merge test with production.
pub(super) fn refuse_namespace(properties: &mut Object) {
    if properties.given("namespace").is_some_and(|field| field.node.text() != Some("default")) {
        properties.forbid(&["namespace"], "deploy the file to each environment with --env instead");
    }
}

fn topology(properties: &mut Object) -> Clusters {
    properties.deny_strays();
    refuse_namespace(properties);
    let mut clusters = Clusters::default();
    for field in properties.items("clusters") {
        clusters.add(field);
    }
    let selectors = ["clusterLabelSelector", "clusterSelector"];
    if properties.given("clusters").is_some() {
        properties.ignore(&selectors, "`clusters` replaces it");
    } else if let Some(field) =
        selectors.map(|key| properties.get(key)).into_iter().flatten().next()
    {
        clusters.topology.selector = field.read();
        clusters.selector = field.location();
    } else if properties.get("namespace").is_some() {
        clusters.topology.local = true;
    } else {
        properties.field.error("a topology needs `clusters` or a `clusterLabelSelector`");
    }
    clusters.topology.allow_empty = properties.or_default("allowEmpty");
    clusters
}

fn rollout(properties: &mut Object) -> Rollout {
    let batch: Option<Amount> = properties.optional("batch");
    if batch.is_some_and(Amount::is_zero) {
        properties.field.at("batch").error("a batch of no clusters would never finish; raise it");
    }
    Rollout {
        batch,
        soak: properties.optional("soak"),
        max_failures: properties.number("maxFailures", 0..=u32::MAX).unwrap_or(0),
        deadline: properties.optional("deadline"),
        needs_approval: properties.or_default("approval"),
    }
}

impl Clusters {
    pub fn local() -> Self {
        Self { topology: Topology { local: true, ..Topology::default() }, ..Self::default() }
    }

    /// Adds the cluster that `field` names.
    pub fn add(&mut self, field: Field<'_>) {
        match field.read::<ClusterName>() {
            Some(name) if name.as_str() == "local" => self.topology.local = true,
            Some(name) => {
                self.mentions.push((name.clone(), field.location()));
                self.topology.clusters.insert(name);
            }
            None => {}
        }
    }
}
