//! Constraints, affinities and spreads.

use std::collections::BTreeSet;

use super::spec::{Affinity, Constraint, Spread};
use crate::model::app::{Component, Kind, Label, NodeRule, NodeTest, Placement, Preference};

pub(super) fn constraints(placement: &Placement) -> Vec<Constraint> {
    let apart = placement.apart.iter().filter(|apart| apart.weight.is_none());
    let apart = apart.map(|apart| Constraint::new(&attribute(&apart.key), "distinct_property", 1));
    node_constraints(placement).into_iter().chain(apart).collect()
}

/// The constraints that depend only on the node, and not on what else runs there.
pub(super) fn node_constraints(placement: &Placement) -> Vec<Constraint> {
    let named = [
        ("${meta.cloud}", &placement.cloud),
        ("${meta.cloud_region}", &placement.region),
        ("${node.class}", &placement.node_class),
    ];
    let named = named
        .into_iter()
        .filter_map(|(attribute, value)| Some(Constraint::new(attribute, "=", value.as_ref()?)));
    named.chain(placement.required.iter().flat_map(required)).collect()
}

/// A job's `Datacenters` as a constraint, since a volume has no such field. `*` is a wildcard.
pub(super) fn in_datacenters(datacenters: &[String]) -> Option<Constraint> {
    let patterns: Vec<_> =
        datacenters.iter().map(|it| format!(r"\Q{}\E", it.replace('*', r"\E.*\Q"))).collect();
    let pattern = format!("^({})$", patterns.join("|"));
    (!datacenters.is_empty()).then(|| Constraint::new("${node.datacenter}", "regexp", pattern))
}

pub(super) fn affinities(placement: &Placement) -> Vec<Affinity> {
    placement.preferred.iter().map(preferred).collect()
}

pub(super) fn spreads(component: &Component) -> Vec<Spread> {
    let soft = component.placement.apart.iter().filter_map(|apart| {
        Some(Spread { attribute: attribute(&apart.key), weight: apart.weight? })
    });
    let mut spreads: Vec<_> = soft.collect();
    // Nomad already keeps a job's replicas on different nodes where it can.
    if spreads.is_empty() && !component.kind.is_batch() && component.kind != Kind::Daemon {
        spreads.push(Spread { attribute: "${node.datacenter}".to_owned(), weight: 50 });
    }
    spreads
}

fn required(NodeRule { key, test }: &NodeRule) -> Vec<Constraint> {
    let attribute = &attribute(key);
    match test {
        NodeTest::In(values) => vec![any_of(attribute, values)],
        NodeTest::NotIn(values) => {
            values.iter().map(|value| Constraint::new(attribute, "!=", value)).collect()
        }
        NodeTest::Exists => vec![Constraint::new(attribute, "is_set", "")],
        NodeTest::DoesNotExist => vec![Constraint::new(attribute, "is_not_set", "")],
        NodeTest::Above(bound) => vec![Constraint::new(attribute, ">", bound)],
        NodeTest::Below(bound) => vec![Constraint::new(attribute, "<", bound)],
    }
}

/// Affinities have no `is_set` and no negation, but they do have patterns and negative weights.
fn preferred(Preference { rule, weight }: &Preference) -> Affinity {
    let attribute = &attribute(&rule.key);
    let weight = i16::from(*weight);
    let (test, weight) = match &rule.test {
        NodeTest::In(values) => (any_of(attribute, values), weight),
        NodeTest::NotIn(values) => (any_of(attribute, values), -weight),
        NodeTest::Exists => (Constraint::new(attribute, "regexp", ".+"), weight),
        NodeTest::DoesNotExist => (Constraint::new(attribute, "regexp", ".+"), -weight),
        NodeTest::Above(bound) => (Constraint::new(attribute, ">", bound), weight),
        NodeTest::Below(bound) => (Constraint::new(attribute, "<", bound), weight),
    };
    Affinity { test, weight }
}

fn any_of(attribute: &str, values: &BTreeSet<Label>) -> Constraint {
    let values: Vec<_> = values.iter().map(Label::as_str).collect();
    Constraint::new(attribute, "set_contains_any", values.join(","))
}

/// Kubernetes' well-known node labels are facts that Nomad has too. Any other is node metadata.
fn attribute(key: &Label) -> String {
    match key.as_str() {
        "kubernetes.io/hostname" | "metadata.name" => "${node.unique.name}".to_owned(),
        "kubernetes.io/arch" => "${attr.cpu.arch}".to_owned(),
        "kubernetes.io/os" => "${attr.kernel.name}".to_owned(),
        "topology.kubernetes.io/zone" => "${node.datacenter}".to_owned(),
        "topology.kubernetes.io/region" => "${meta.cloud_region}".to_owned(),
        other => format!("${{meta.{other}}}"),
    }
}
