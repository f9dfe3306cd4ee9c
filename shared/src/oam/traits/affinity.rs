//! The `affinity` trait: the native keys, and Kubernetes' as far as Nomad can follow them.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::app::{AntiAffinity, Component, Kind, Label, NodeRule, NodeTest, Preference};
use crate::oam::draft::Draft;
use crate::oam::field::Field;
use crate::oam::object::Object;

const ONLY_ITSELF: &str = "Nomad can only keep a component's replicas apart from each other";

pub(super) fn affinity(properties: &mut Object, draft: &mut Draft) {
    // A misspelled key would let the component run where it must not.
    properties.deny_unknown_keys();
    let component = &mut draft.component;
    let placement = &mut component.placement;
    placement.cloud = properties.optional("cloud").or(placement.cloud.take());
    placement.region = properties.optional("region").or(placement.region.take());
    placement.node_class = properties.optional("nodeClass").or(placement.node_class.take());

    properties.nested("nodeAffinity", |nodes| node_affinity(nodes, component));
    properties.nested("podAffinity", |pods| {
        pods.forbid(&["required"], "put containers that must share a node in a `service-group`");
        pods.ignore(&["preferred"], ONLY_ITSELF);
        Some(())
    });
    if component.kind == Kind::Daemon {
        properties.ignore(&["podAntiAffinity"], "a daemon runs once on every node");
    } else {
        let apart =
            properties.nested("podAntiAffinity", |pods| Some(anti_affinities(pods, component)));
        component.placement.apart.extend(apart.into_iter().flatten());
    }
    properties.ignore(&["tolerations"], "Nomad's nodes have no taints");
}

fn node_affinity(nodes: &mut Object, component: &mut Component) -> Option<()> {
    nodes.deny_unknown_keys();
    let placement = &mut component.placement;
    if component.kind == Kind::Daemon {
        nodes.ignore(&["preferred"], "a daemon runs on every eligible node");
    } else {
        nodes.each("preferred", |preferred| {
            let weight = weight(preferred);
            let (rules, weight) =
                preferred.require("preference")?.object(|it| Some(term(it))).zip(weight)?;
            placement.preferred.extend(rules.into_iter().map(|rule| Preference { rule, weight }));
            Some(())
        });
    }
    nodes.nested("required", |required| {
        required.deny_unknown_keys();
        let mut terms = required.each("nodeSelectorTerms", |it| Some(term(it)));
        if terms.len() > 1 {
            return required.field.at("nodeSelectorTerms").refuse(
                "Nomad cannot choose between terms; write one, with several `values` for a key",
            );
        }
        placement.required.extend(terms.pop()?);
        Some(())
    })
}

fn weight(preferred: &mut Object) -> Option<u8> {
    preferred.require("weight")?.number(1..=100)
}

fn term(term: &mut Object) -> Vec<NodeRule> {
    term.deny_unknown_keys();
    [term.each("matchExpressions", rule), term.each("matchFields", rule)].concat()
}

fn rule(rule: &mut Object) -> Option<NodeRule> {
    type ReadTest = fn(&mut Object) -> Option<NodeTest>;
    const OPERATORS: [(&str, ReadTest); 6] = [
        ("In", |rule| values(rule).map(NodeTest::In)),
        ("NotIn", |rule| values(rule).map(NodeTest::NotIn)),
        ("Exists", |_| Some(NodeTest::Exists)),
        ("DoesNotExist", |_| Some(NodeTest::DoesNotExist)),
        ("Gt", |rule| bound(rule).map(NodeTest::Above)),
        ("Lt", |rule| bound(rule).map(NodeTest::Below)),
    ];

    let key = rule.required("key");
    let test = rule.choice("operator", &OPERATORS).unwrap_or(OPERATORS[0].1)(rule)?;
    if matches!(test, NodeTest::Exists | NodeTest::DoesNotExist) {
        rule.ignore(&["values"], "this operator takes no values");
    }
    Some(NodeRule { key: key?, test })
}

fn values(rule: &mut Object) -> Option<BTreeSet<Label>> {
    /// `NotIn` makes a constraint of each, which the scheduler tries on every node.
    const LIMIT: usize = 64;

    rule.required_list("values", LIMIT).into_iter().map(Field::read).collect()
}

fn bound(rule: &mut Object) -> Option<u32> {
    rule.required_list("values", 1).pop()?.number(0..=u32::MAX)
}

fn anti_affinities(pods: &mut Object, component: &Component) -> Vec<AntiAffinity> {
    pods.deny_unknown_keys();
    let required = pods.each("required", |term| {
        let (key, is_itself) = pod_term(term, component)?;
        if !is_itself {
            return term.field.refuse(format_args!("{ONLY_ITSELF}; {}", select_itself(component)));
        }
        Some(AntiAffinity { key, weight: None })
    });
    let preferred = pods.each("preferred", |preferred| {
        let weight = weight(preferred);
        let term = preferred.require("podAffinityTerm")?;
        let (key, is_itself) = term.object(|term| pod_term(term, component))?;
        if !is_itself {
            let remedy = select_itself(component);
            term.warn(format_args!("this has no effect: {ONLY_ITSELF}; {remedy}"));
        }
        is_itself.then_some(AntiAffinity { key, weight: Some(weight?) })
    });
    [required, preferred].concat()
}

/// The label that KubeVela puts on each of a component's pods.
const COMPONENT_LABEL: &str = "app.oam.dev/component";

fn select_itself(component: &Component) -> String {
    format!("select the label `{COMPONENT_LABEL}: {}`", component.name)
}

/// A term's topology key, and whether it selects the component itself.
fn pod_term(term: &mut Object, component: &Component) -> Option<(Label, bool)> {
    let own = |key: &str| match key {
        COMPONENT_LABEL => Some(component.name.as_str()),
        _ => component.metadata.labels.get(key).map(String::as_str),
    };
    term.ignore(&["namespace", "namespaces", "namespaceSelector"], ONLY_ITSELF);
    let is_itself = term.nested("labelSelector", |selector| {
        let labels: BTreeMap<String, String> = selector.or_default("matchLabels");
        let labels = labels.iter().map(|(key, value)| own(key) == Some(value));
        let rules = selector.each("matchExpressions", rule);
        let rules = rules.iter().map(|NodeRule { key, test }| match (test, own(key.as_str())) {
            (NodeTest::In(values), Some(own)) => values.iter().any(|it| it.as_str() == own),
            (test, own) => *test == NodeTest::Exists && own.is_some(),
        });
        labels.chain(rules).reduce(|all, one| all && one)
    });
    Some((term.required("topologyKey")?, is_itself == Some(true)))
}
