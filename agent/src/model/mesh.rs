//! Which routes lead into the service mesh.

use nomadpaas_shared::model::app::{Component, Ingress};

use super::intents::Intents;

/// The proxy's service name in the mesh. No tenant can take it, as their names all contain `--`.
pub const EDGE: &str = "nomadpaas-edge";

/// Whether `ingress` goes through the mesh. A sidecar serves only its component's first port.
pub fn covers(component: &Component, ingress: &Ingress) -> bool {
    component.needs_mesh() && component.ports.first().is_some_and(|it| it.number == ingress.port)
}

pub fn has_route(intents: &Intents) -> bool {
    let mut components = intents.running_apps().flat_map(|app| &app.components);
    components.any(|component| component.ingresses.iter().any(|it| covers(component, it)))
}
