//! Routes from the edge: the native `ingress`, and KubeVela's `ingress` and `gateway`.

use crate::model::app::{Ingress, PathMatch, Protocol, UrlPath};
use crate::oam::draft::Draft;
use crate::oam::field::Field;
use crate::oam::object::Object;

/// Each is a router on every node of the cluster.
const MAX_ROUTES: usize = 64;

/// The dialects share no key with two meanings, so one reader takes both.
pub(super) fn ingress<'a>(properties: &mut Object<'a>, draft: &mut Draft<'a>) {
    let host_field = match (properties.filled("host"), properties.filled("domain")) {
        (Some(_), Some(domain)) => domain.refuse("give either `host` or `domain`"),
        (host, domain) => host.or(domain).filter(|field| !field.node.is_empty()),
    };
    let host = host_field.and_then(Field::read);
    let sticky = properties.or_default("sticky");
    let mut tls = properties.or_default("tls");
    if let Some(field) = properties.get("secretName") {
        field.warn("this turns TLS on, but the edge uses its own certificate for the host");
        tls = true;
    }
    let types = [("ImplementationSpecific", false), ("Prefix", false), ("Exact", true)];
    let exact = properties.choice("pathType", &types).unwrap_or(false);
    properties.skip(&["name"]);
    properties.ignore(
        &["class", "classInSpec", "gatewayHost", "annotations", "labels"],
        "it is for a Kubernetes ingress controller",
    );
    properties.forbid(&["existingServiceName"], "put the trait on the component that answers");

    let routes = routes(properties, draft);
    let kind = &draft.component.kind;
    if kind.is_batch() {
        let kind = kind.name();
        return properties
            .field
            .error(format_args!("a {kind} serves no requests; use a webservice"));
    }
    if draft.hosts.len() + routes.len() > MAX_ROUTES {
        return properties.field.error(format_args!("a component has at most {MAX_ROUTES} routes"));
    }
    if host.is_none() && host_field.is_some() {
        return;
    }
    for (path, port) in routes {
        let path = if exact { PathMatch::Exact(path) } else { PathMatch::Prefix(path) };
        draft.component.ingresses.push(Ingress { host: host.clone(), path, port, tls, sticky });
        draft.hosts.push(host_field.unwrap_or(properties.field));
    }
}

/// KubeVela's map of paths to ports, or else the one native path and port.
fn routes(properties: &mut Object, draft: &mut Draft) -> Vec<(UrlPath, u16)> {
    let (prefix, port) = (properties.get("pathPrefix"), properties.get("port"));
    if let Some(http) = properties.get("http").filter(|http| !http.node.is_empty()) {
        if let Some(native) = prefix.or(port) {
            native.error("`http` gives the paths and ports already; remove one or the other");
        }
        let mut entries = http.entries();
        entries.sort_by_key(|(path, _)| *path);
        let route = |(path, port): (&str, Field)| port.convert(path).zip(draft.resolve_port(port));
        return entries.into_iter().filter_map(route).collect();
    }
    let path = prefix.map_or(Some(UrlPath::root()), Field::read);
    let first = draft.component.ports.iter().find(|port| port.protocol == Protocol::Tcp);
    let port = match (port, first) {
        (Some(port), _) => draft.resolve_port(port),
        (None, Some(first)) => Some(first.number),
        (None, None) => properties
            .field
            .refuse("there is no TCP port to route to; list one under the component's `ports`"),
    };
    path.zip(port).into_iter().collect()
}
