//! Renders routes as Consul tags, so that Traefik can serve an app even with no agent.

use serde_json::Value;

use super::Dynamic;
use crate::edge::Route;
use crate::model::Hash;

/// Marks a service as the platform's, so the agent takes its routes from the intent instead.
pub const MANAGED_TAG: &str = "nomadpaas";

/// The tags for a service that is the backend of `routes`.
///
/// Definitions are named by a hash of their content, because Traefik drops one that two instances
/// define differently, as during a rollout. The hash is short, because Consul repeats every tag in
/// each health query.
pub fn tags(routes: &[Route]) -> Vec<String> {
    let mut tags = Vec::new();
    let mut dynamic = Dynamic::default();
    for route in routes {
        let Route { name, host, path, options, chain, .. } = route;
        let chain = chain.as_ref().map(|it| (it.tenant_id, &it.namespace, it.settings()));
        let name = format!("{:.12}", Hash::of(&(name, host, path, options, chain)));
        dynamic.add_route_as(route, &name, &format!("{:.12}", Hash::of(&chain)));
        let scheme = if options.grpc { "h2c" } else { "http" };
        tags.push(format!("traefik.http.services.{name}.loadBalancer.server.scheme={scheme}"));
    }
    if !routes.is_empty() {
        tags.extend(["traefik.enable=true", MANAGED_TAG].map(str::to_owned));
        flatten("traefik", &serde_json::to_value(dynamic).expect("it is JSON"), &mut tags);
    }
    tags.sort();
    tags
}

fn flatten(path: &str, value: &Value, tags: &mut Vec<String>) {
    match value {
        Value::Object(fields) if fields.is_empty() => tags.push(format!("{path}=true")),
        Value::Object(fields) => {
            // A key with a dot in it cannot be written as a tag.
            for (key, field) in fields.iter().filter(|(key, _)| !key.contains('.')) {
                flatten(&format!("{path}.{key}"), field, tags);
            }
        }
        Value::Array(items) if items.iter().all(Value::is_object) => {
            for (index, item) in items.iter().enumerate() {
                flatten(&format!("{path}[{index}]"), item, tags);
            }
        }
        Value::Array(items) => {
            let words: Vec<_> = items.iter().filter_map(Value::as_str).collect();
            tags.push(format!("{path}={}", words.join(",")));
        }
        Value::String(text) => tags.push(format!("{path}={text}")),
        scalar => tags.push(format!("{path}={scalar}")),
    }
}
