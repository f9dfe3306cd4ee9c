//! `policies` and `workflow`, resolved into steps that refer to topologies and variants.

mod overrides;
mod policy;
mod workflow;

use std::collections::BTreeSet;

use super::diagnostic::Report;
use super::field::{Field, listing};
use super::inline::InlineSecrets;
use super::object::Object;
use super::yaml::Node;
use super::{SourceMap, component};
use crate::model::app::{Action, Application, Delivery, Deploy, Step, Topology, Variant};
use crate::names::EnvName;
use overrides::Budget;
use policy::{Body, Clusters, Policy};

/// Each variant is another copy of the components to read and store.
const MAX_VARIANTS: usize = 32;

/// The file is read again for each environment that a policy names.
const MAX_ENVIRONMENTS: usize = 8;

/// Turns the policies that steps name into the delivery's topologies and variants.
struct DeliveryBuilder<'p, 'a> {
    components: &'p [Field<'a>],
    policies: &'p [Policy<'a>],
    env: Option<&'p EnvName>,
    origins: &'p mut SourceMap,
    secrets: &'p mut InlineSecrets,
    used: BTreeSet<&'p str>,
    budget: Budget,
    delivery: Delivery,
}

/// Reads the delivery for `env`, and also returns every environment that some policy names.
pub(super) fn read<'a>(
    spec: &mut Object<'a>,
    components: &[Field<'a>],
    env: Option<&EnvName>,
    origins: &mut SourceMap,
    secrets: &mut InlineSecrets,
) -> (Delivery, BTreeSet<EnvName>) {
    let policies = &policy::read_all(spec);
    let named: BTreeSet<_> = policies.iter().flat_map(|it| &it.environments).cloned().collect();
    if named.len() > MAX_ENVIRONMENTS {
        let detail =
            format!("the policies name over {MAX_ENVIRONMENTS} environments; split the file");
        spec.field.at("policies").error(detail);
    }
    let (used, budget, delivery) = Default::default();
    let mut builder =
        DeliveryBuilder { components, policies, env, origins, secrets, used, budget, delivery };
    let written = spec.nested("workflow", |it| Some(workflow::read(it, &mut builder)));
    builder.delivery.steps = match written.unwrap_or_default() {
        steps if steps.is_empty() => builder.implied_steps(),
        steps => steps,
    };
    (builder.finish(), named)
}

/// Refuses a `failover` policy that could never act, since its owner would count on it.
pub(super) fn check_failover(app: &Application, policies: Field<'_>) {
    if app.delivery.failover.is_none() || app.components.is_empty() {
        return;
    }
    if let Some(component) = app.every_component().find(|it| it.has_volumes()) {
        policies.error(format_args!(
            "{} has a volume, which a failover would leave behind; remove one of the two",
            component.name
        ));
    } else if !app.needs_choice() {
        policies.error(
            "failover moves what a strategy has placed, and this app names or selects all of its \
             clusters; leave the choice to the hub, or remove the policy",
        );
    }
}

impl<'p, 'a> DeliveryBuilder<'p, 'a> {
    /// The steps of a file with no workflow. As in KubeVela, one per topology, with every override.
    fn implied_steps(&mut self) -> Vec<Step> {
        let env = self.env;
        let policies = self.policies.iter().filter(|policy| policy.applies_in(env));
        let overrides: Vec<_> =
            policies.clone().filter(|it| matches!(it.body, Body::Override(_))).collect();
        let topologies: Vec<_> =
            policies.filter(|it| matches!(it.body, Body::Topology(_))).collect();
        let mut step = |name, policies: &[&'p Policy<'a>]| Step {
            name,
            action: Action::Deploy(self.deploy(policies)),
            timeout: None,
        };
        if topologies.is_empty() && !overrides.is_empty() {
            return vec![step("deploy".to_owned(), &overrides)];
        }
        let steps = topologies.into_iter().map(|topology| {
            step(format!("deploy-{}", topology.name), &[&[topology], &overrides[..]].concat())
        });
        steps.collect()
    }

    fn deploy(&mut self, policies: &[&'p Policy<'a>]) -> Deploy {
        let mut deploy = Deploy::default();
        for policy in policies {
            self.used.insert(&policy.name);
            if let Body::Topology(clusters) = &policy.body {
                deploy.topologies.insert(self.topology(clusters));
            }
        }
        let overrides = policies.iter().filter(|it| matches!(it.body, Body::Override(_)));
        let overrides: Vec<_> = overrides.copied().collect();
        let names: Vec<_> = overrides.iter().map(|policy| policy.name.clone()).collect();
        deploy.variant = self.delivery.variants.iter().position(|it| it.overrides == names);
        if deploy.variant.is_none()
            && let Some(variant) = self.variant(&overrides, &deploy)
        {
            deploy.variant = Some(self.delivery.variants.len());
            self.delivery.variants.push(variant);
        }
        deploy
    }

    /// The index of a topology, which is added if it is new.
    fn topology(&mut self, clusters: &Clusters) -> usize {
        for (name, location) in &clusters.mentions {
            self.origins.record_cluster(name, location.clone());
        }
        let topologies = &mut self.delivery.topologies;
        topologies.iter().position(|known| *known == clusters.topology).unwrap_or_else(|| {
            self.origins.selectors.push(clusters.selector.clone());
            topologies.push(clusters.topology.clone());
            topologies.len() - 1
        })
    }

    /// Applies overrides to the components' YAML and reads the result again. So an override gets
    /// every check that a component gets, and its errors have line numbers.
    fn variant(&mut self, overrides: &[&Policy<'a>], step: &Deploy) -> Option<Variant> {
        let first = overrides.first()?.field;
        if self.delivery.variants.len() == MAX_VARIANTS {
            return first.refuse(format_args!(
                "the steps use over {MAX_VARIANTS} different sets of overrides; split the app"
            ));
        }
        let mut nodes: Vec<Node> = self.components.iter().map(|it| it.node.clone()).collect();
        for policy in overrides {
            if let Body::Override(changes) = &policy.body {
                nodes = changes.apply(nodes, policy.field, &mut self.budget)?;
            }
        }
        let report = Report::default();
        let fields: Vec<_> = nodes.iter().map(|node| Field::new(node, &report)).collect();
        let drafts = component::read_all(&fields);
        let mut origins = SourceMap::default();
        for draft in &drafts {
            draft.record_origins(&mut origins);
        }
        self.origins.variants.push(origins);
        let components = drafts.into_iter().map(|draft| draft.finish(self.secrets)).collect();
        let overrides: Vec<_> = overrides.iter().map(|policy| policy.name.clone()).collect();
        let places: Vec<_> = self.delivery.topologies_of(step).map(Topology::describe).collect();
        let on = if places.is_empty() { "" } else { " on " };
        let (names, places) = (listing(&overrides), places.join(" and "));
        first.report.merge(report, &format!("with the override {names}{on}{places}"));
        Some(Variant { overrides, components })
    }

    fn finish(mut self) -> Delivery {
        let env = self.env;
        for Policy { name, field, body, .. } in self.policies.iter().filter(|it| it.applies_in(env))
        {
            match body {
                Body::Rollout(rollout) => {
                    if self.delivery.rollout.replace(rollout.clone()).is_some() {
                        field.error("an app has one rollout policy; merge them");
                    }
                }
                Body::Placement(strategy) => {
                    if self.delivery.strategy.replace(*strategy).is_some() {
                        field.error("an app has one placement policy; remove the others");
                    }
                }
                Body::Failover(failover) => {
                    if self.delivery.failover.replace(*failover).is_some() {
                        field.error("an app has one failover policy; remove the others");
                    }
                }
                Body::Topology(_) | Body::Override(_) if !self.used.contains(name.as_str()) => {
                    field.warn("this has no effect: no deploy step lists it in `policies`");
                }
                Body::Topology(_) | Body::Override(_) | Body::Unreadable => {}
            }
        }
        // If other steps name topologies, one that names none gets the strategy's cluster.
        let mut steps = std::mem::take(&mut self.delivery.steps);
        for step in &mut steps {
            if let Action::Deploy(deploy) = &mut step.action
                && deploy.topologies.is_empty()
                && !self.delivery.topologies.is_empty()
            {
                let topology = Topology { local: true, ..Topology::default() };
                deploy
                    .topologies
                    .insert(self.topology(&Clusters { topology, ..Clusters::default() }));
            }
        }
        Delivery { steps, ..self.delivery }
    }
}
