//! The `topology`, `override`, `rollout`, `placement` and `failover` policies.

use std::collections::BTreeSet;

use super::overrides::Override;
use crate::model::app::{Amount, Failover, Label, Rollout, Strategy, Topology};
use crate::names::{ClusterName, EnvName};
use crate::oam::Location;
use crate::oam::field::Field;
use crate::oam::object::Object;
use crate::oam::suggest::lookup;

/// A topology and an override for each of several dozen regions.
const MAX_POLICIES: usize = 128;

pub(super) struct Policy<'a> {
    pub name: String,
    pub field: Field<'a>,
    /// The environments that it is for; all of them if empty.
    pub environments: BTreeSet<EnvName>,
    pub body: Body<'a>,
}

pub(super) enum Body<'a> {
    Topology(Clusters),
    Override(Override<'a>),
    Rollout(Rollout),
    Placement(Strategy),
    Failover(Failover),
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

const TYPES: [(&str, ReadBody); 5] = [
    ("topology", |properties| Body::Topology(topology(properties))),
    ("override", |properties| Body::Override(Override::read(properties))),
    ("rollout", |properties| Body::Rollout(rollout(properties))),
    ("placement", |properties| strategy(properties).map_or(Body::Unreadable, Body::Placement)),
    ("failover", |properties| Body::Failover(failover(properties))),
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
    let (environments, body) = (environments(policy), body.unwrap_or(Body::Unreadable));
    Policy { name, field: policy.field, environments, body }
}

/// Reads `environments`. A typo or an empty list is an error, as the policy would apply everywhere.
fn environments(policy: &mut Object) -> BTreeSet<EnvName> {
    policy.deny_near_misses("environments", "`environments`");
    let Some(list) = policy.get("environments") else { return BTreeSet::new() };
    if list.node.is_empty() {
        list.error("this is empty; name an environment, or remove it to mean all of them");
    }
    list.items().into_iter().filter_map(Field::read).collect()
}

impl Policy<'_> {
    /// `None` stands for any environment that no policy names.
    pub fn applies_in(&self, env: Option<&EnvName>) -> bool {
        self.environments.is_empty() || env.is_some_and(|env| self.environments.contains(env))
    }
}

/// The `name` of a policy or a step, or else its place in the list.
pub(super) fn name_or(object: &mut Object, noun: &str, index: usize) -> String {
    let given = object.optional::<Label>("name");
    given.map_or_else(|| format!("{noun}-{index}"), |name| name.to_string())
}

/// Refuses a `namespace` other than `default`. Ignoring it could merge test with production.
pub(super) fn refuse_namespace(properties: &mut Object) {
    if properties.non_empty("namespace").is_some_and(|field| field.node.text() != Some("default")) {
        properties.forbid(&["namespace"], "deploy the file to each environment with --env instead");
    }
}

fn topology(properties: &mut Object) -> Clusters {
    properties.deny_unknown_keys();
    refuse_namespace(properties);
    let mut clusters = Clusters::default();
    for field in properties.items("clusters") {
        clusters.add(field);
    }
    let selectors = ["clusterLabelSelector", "clusterSelector"];
    if properties.non_empty("clusters").is_some() {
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

fn strategy(properties: &mut Object) -> Option<Strategy> {
    properties.require("strategy")?.choice(&[
        ("primary", Strategy::Primary),
        ("round-robin", Strategy::RoundRobin),
        ("least-loaded", Strategy::LeastLoaded),
    ])
}

fn failover(properties: &mut Object) -> Failover {
    properties.deny_unknown_keys();
    let after = properties.optional("after").unwrap_or(Failover::DEFAULT_GRACE);
    if after < Failover::MIN_GRACE {
        let least = Failover::MIN_GRACE.as_secs();
        let detail =
            format!("an agent may need this long just to reconnect; give at least {least}s");
        properties.field.at("after").error(detail);
    }
    Failover { after }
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
