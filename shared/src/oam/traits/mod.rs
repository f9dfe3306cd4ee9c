//! Traits. Each changes its component as the ones before it left it.

mod affinity;
mod containers;
mod expose;
mod ingress;
mod mesh;
mod patch;
mod scale;
mod secret;
mod storage;
mod update;

pub(super) use patch::{host_aliases, set_labels};
pub(super) use scale::REPLICAS;

use super::draft::Draft;
use super::object::Object;
use super::ports;
use super::suggest::lookup;

type Apply = for<'a> fn(&mut Object<'a>, &mut Draft<'a>);

const TYPES: [(&str, Apply); 22] = [
    ("scaler", scale::scaler),
    ("ingress", ingress::ingress),
    ("affinity", affinity::affinity),
    ("volume", storage::volume),
    ("vault-secret", secret::vault_secret),
    ("binding", secret::binding),
    ("mesh", mesh::mesh),
    ("annotations", patch::annotations),
    ("command", patch::command),
    ("cpuscaler", scale::cpuscaler),
    ("env", patch::env),
    ("expose", expose::expose),
    ("gateway", ingress::ingress),
    ("hostalias", patch::host_aliases),
    ("hpa", scale::hpa),
    ("init-container", containers::init_container),
    ("k8s-update-strategy", update::strategy),
    ("labels", patch::labels),
    ("resource", patch::resource),
    ("sidecar", containers::sidecar),
    ("startup-probe", patch::startup_probe),
    ("storage", storage::storage),
];

const KUBERNETES_TYPES: [&str; 7] = [
    "json-patch",
    "json-merge-patch",
    "service-account",
    "service-binding",
    "nocalhost",
    "rollout",
    "kruise-rollout",
];

/// Several times what a component with every kind of trait needs.
pub(super) const MAX_TRAITS: usize = 64;

/// Refuses a stray key beside the `type` of a trait that decides who can reach the app. It is most
/// likely a property that was indented too little, such as the `pathPrefix` that limits a route.
pub(super) fn deny_misplaced_properties(envelope: &mut Object, kind: &str) {
    let name = kind.split_once('@').map_or(kind, |(name, _revision)| name);
    if matches!(name, "ingress" | "gateway" | "expose" | "mesh") {
        envelope.deny_unknown_if_new();
    }
}

/// Applies each trait, and then settles what depends on all of them.
pub(super) fn apply_all<'a>(component: &mut Object<'a>, draft: &mut Draft<'a>) {
    for field in component.at_most("traits", MAX_TRAITS) {
        field.object(|object| {
            object.skip(&["properties"]);
            let kind = object.require("type")?;
            let apply = lookup(kind, "trait", &TYPES, &KUBERNETES_TYPES)?;
            deny_misplaced_properties(object, kind.node.text()?);
            object.nested("properties", |properties| {
                apply(properties, draft);
                Some(())
            })
        });
    }
    containers::reorder_after_init(draft);
    ports::resolve_probe_ports(draft);
    mesh::check(draft);
}
