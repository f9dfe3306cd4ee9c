//! The `deploy`, `suspend` and `apply-component` steps.

use super::DeliveryBuilder;
use super::policy::{self, Body, Clusters, Policy};
use crate::model::app::{Action, Deploy, Step};
use crate::names::ComponentName;
use crate::oam::field::{Field, listing};
use crate::oam::object::Object;
use crate::oam::suggest::lookup;

/// One for each component or policy that an app may have.
const MAX_STEPS: usize = 128;

type ReadAction = fn(&mut Object, &mut DeliveryBuilder) -> Option<Action>;

const TYPES: [(&str, ReadAction); 3] = [
    ("deploy", deploy),
    ("suspend", |properties, _| {
        let (duration, message) = (properties.optional("duration"), properties.optional("message"));
        Some(Action::Suspend { duration, message })
    }),
    ("apply-component", apply_component),
];

const KUBERNETES_TYPES: [&str; 10] = [
    "apply-deployment",
    "apply-job",
    "apply-object",
    "apply-terraform-config",
    "depends-on-app",
    "deploy-cloud-resource",
    "deploy2env",
    "export2config",
    "export2secret",
    "read-object",
];

pub(super) fn read(workflow: &mut Object, builder: &mut DeliveryBuilder) -> Vec<Step> {
    workflow.forbid(&["ref"], "write the `steps` in place");
    workflow.nested("mode", |mode| {
        mode.skip(&["subSteps"]);
        if mode.choice("steps", &[("StepByStep", false), ("DAG", true)])? {
            mode.ignore(&["steps"], "steps run one after another, in the order written");
        }
        Some(())
    });

    let mut names = Vec::new();
    let fields = workflow.at_most("steps", MAX_STEPS);
    let steps: Vec<_> = fields
        .iter()
        .filter_map(|field| field.object(|it| step(it, &mut names, builder)))
        .collect();
    if !steps.is_empty() && steps.len() == fields.len() {
        warn_of_undeployed(workflow.field.at("steps"), &steps, builder);
    }
    steps
}

fn step(
    step: &mut Object,
    earlier: &mut Vec<String>,
    builder: &mut DeliveryBuilder,
) -> Option<Step> {
    let name = policy::name_or(step, "step", earlier.len());
    if earlier.contains(&name) {
        step.field.at("name").error(format_args!("two steps are named \"{name}\"; rename one"));
    }
    for awaited in step.items("dependsOn") {
        if awaited.text().is_some_and(|awaited| !earlier.iter().any(|name| name == awaited)) {
            awaited.expected::<()>("the name of an earlier step, since steps run in order");
        }
    }
    earlier.push(name.clone());
    let timeout = step.optional("timeout");
    step.forbid(&["if", "inputs", "outputs"], "it needs CUE, so remove it");
    step.forbid(&["subSteps", "mode"], "list the steps one after another");
    step.skip(&["meta", "properties"]);
    let read = lookup(step.require("type")?, "step", &TYPES, &KUBERNETES_TYPES)?;
    let action = step.nested("properties", |properties| read(properties, builder))?;
    Some(Step { name, action, timeout })
}

/// `None` for a step whose topologies are all for other environments.
fn deploy(properties: &mut Object, builder: &mut DeliveryBuilder) -> Option<Action> {
    let known = builder.policies;
    let find = |field: Field| {
        let name = field.text()?;
        known.iter().find(|policy| policy.name == name).or_else(|| {
            let names = listing(known.iter().map(|policy| &policy.name));
            field.expected(format_args!("one of this app's policies [{names}]"))
        })
    };
    let listed = properties.at_most("policies", MAX_STEPS).into_iter().filter_map(find);
    let (policies, elsewhere): (Vec<_>, Vec<_>) = listed.partition(|it| it.applies_in(builder.env));
    properties.skip(&["ignoreTerraformComponent"]);
    let needs_approval = properties.optional("auto") == Some(false);
    let parallelism = properties.number("parallelism", 1..=u32::MAX);
    let has_topology = |all: &[&Policy]| all.iter().any(|it| matches!(it.body, Body::Topology(_)));
    (has_topology(&policies) || !has_topology(&elsewhere)).then(|| {
        Action::Deploy(Deploy { needs_approval, parallelism, ..builder.deploy(&policies) })
    })
}

fn apply_component(properties: &mut Object, builder: &mut DeliveryBuilder) -> Option<Action> {
    policy::refuse_namespace(properties);
    let topology = properties.non_empty("cluster").map(|field| {
        let mut clusters = Clusters::default();
        clusters.add(field);
        builder.topology(&clusters)
    });
    let name: ComponentName = properties.required("component")?;
    if !component_names(builder).any(|known| known == name.as_str()) {
        let names = listing(component_names(builder));
        return properties.field.at("component").expected(format_args!("one of {names}"));
    }
    let topologies = topology.into_iter().collect();
    Some(Action::Deploy(Deploy { topologies, only: Some(name), ..Deploy::default() }))
}

fn component_names<'a>(builder: &DeliveryBuilder<'_, 'a>) -> impl Iterator<Item = &'a str> {
    builder.components.iter().filter_map(|component| component.node.get("name")?.text())
}

fn warn_of_undeployed(field: Field<'_>, steps: &[Step], builder: &DeliveryBuilder) {
    let deploys = |step: &Step, name: &str| match &step.action {
        Action::Deploy(deploy) => deploy.only.as_ref().is_none_or(|only| only.as_str() == name),
        Action::Suspend { .. } => false,
    };
    let names = component_names(builder);
    let left_out = listing(names.filter(|name| !steps.iter().any(|step| deploys(step, name))));
    if !left_out.is_empty() {
        field.warn(format_args!("no step deploys {left_out}; add a `deploy` step"));
    }
}
