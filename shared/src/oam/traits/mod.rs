//! Traits. Each changes its component as the ones before it left it.

mod ingress;
mod scale;

use super::component::{Draft, lookup};
use super::object::Object;

type Apply = for<'a> fn(&mut Object<'a>, &mut Draft<'a>) -> Option<()>;

const TYPES: [(&str, Apply); 3] =
    [("scaler", scale::scaler), ("ingress", ingress::ingress), ("gateway", ingress::ingress)];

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
const MAX_TRAITS: usize = 64;

pub(super) fn apply_all<'a>(component: &mut Object<'a>, draft: &mut Draft<'a>) {
    for field in component.at_most("traits", MAX_TRAITS) {
        field.object(|object| {
            object.skip(&["properties"]);
            let apply = lookup(object.require("type")?, "trait", &TYPES, &KUBERNETES_TYPES)?;
            object.nested("properties", |properties| apply(properties, draft))
        });
    }
}
