//! Traits, such as `scaler` or `ingress`. They apply in order, each to the result of those before.
//!
//! To add a trait:
//!
//! 1. Write a function `fn(properties: &mut Object, draft: &mut Draft)` in a file of this folder.
//!    It reads its keys from `properties` and changes `draft.component`. `update.rs` is a short
//!    example.
//! 2. Add its name and the function to `TYPES` below, and accept the changed snapshot of the error
//!    that lists every trait. If it controls access, add it to `deny_misplaced_properties` too.
//! 3. If it needs a new field, add that to `model::app::Component` and to the literal in
//!    `oam/draft.rs`. Its default value is not serialized, so no existing app's hash changes. Then
//!    put it into the Nomad job in `translate`. An older agent ignores a field that it does not
//!    know, so see `docs/internals/compatibility.md` if that would do harm. If the field does not
//!    affect the job, clear it in `translate::fingerprint`, or each change of it registers the job
//!    again.
//! 4. Describe it in `docs/application.schema.json`, run `make reference`, and use it in a file in
//!    `shared/tests/oam/golden/`. Tests compare the schema with the keys that the function reads,
//!    and snapshot the file's job.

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

/// Every trait, by the name that a file gives as its `type`.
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

/// KubeVela's traits that have no meaning on Nomad, and get an error that says so.
const KUBERNETES_TYPES: [&str; 7] = [
    "json-patch",
    "json-merge-patch",
    "service-account",
    "service-binding",
    "nocalhost",
    "rollout",
    "kruise-rollout",
];

/// A limit on hostile input. A component that used every kind of trait would stay well below it.
pub(super) const MAX_TRAITS: usize = 64;

/// Refuses an unknown key beside the `type` of a trait that decides who can reach the app. It is
/// most likely a property that was indented too little, such as the `pathPrefix` of a route.
pub(super) fn deny_misplaced_properties(envelope: &mut Object, kind: &str) {
    let name = kind.split_once('@').map_or(kind, |(name, _revision)| name);
    if matches!(name, "ingress" | "gateway" | "expose" | "mesh") {
        envelope.deny_unknown_if_new();
    }
}

/// Applies each trait, then runs the steps that need the result of all of them.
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
