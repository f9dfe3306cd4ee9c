//! The documents in which an admin declares a tenant, or a cluster's labels.

use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::field::{Field, FromField};
use super::object::Object;
use super::resource::API_VERSION;
use super::yaml::{Node, Value};
use crate::api::{NewCluster, NewTenant};

pub(super) fn tenant(root: Field<'_>) -> Option<NewTenant> {
    envelope(root, |name, spec| {
        let domain = spec.required("domain");
        Some(NewTenant {
            quotas: setting(spec, "quotas"),
            placement: setting(spec, "placement"),
            rate_limit: setting(spec, "rateLimit"),
            security_headers: setting(spec, "securityHeaders"),
            circuit_breaker: setting(spec, "circuitBreaker"),
            // These come last, so that the settings' errors are reported even if one is missing.
            name: name?,
            domain: domain?,
        })
    })
}

pub(super) fn cluster(root: Field<'_>) -> Option<NewCluster> {
    envelope(root, |name, spec| {
        let labels = spec.required("labels");
        Some(NewCluster { name: name?, labels: labels? })
    })
}

/// Reads the top level. An unknown key is an error, since a misspelled setting would be reset.
fn envelope<'a, Name: FromField, T>(
    root: Field<'a>,
    read: impl FnOnce(Option<Name>, &mut Object<'a>) -> Option<T>,
) -> Option<T> {
    root.object(|root| {
        root.deny_unknown_keys();
        root.skip(&["kind"]);
        let version = root.require("apiVersion");
        if let Some(other) = version.filter(|it| it.node.text() != Some(API_VERSION)) {
            other.expected::<()>(API_VERSION);
        }
        let name = root.nested("metadata", |metadata| {
            metadata.deny_unknown_keys();
            metadata.required("name")
        });
        root.nested("spec", |spec| {
            spec.deny_unknown_keys();
            read(name, spec)
        })
    })
}

/// Reads a value as the API reads the field of the same name.
fn setting<T: DeserializeOwned>(spec: &mut Object, key: &'static str) -> Option<T> {
    let field = spec.get(key)?;
    serde_json::from_value(json(field.node)).map_err(|error| field.error(error)).ok()
}

/// Converts a setting to JSON. List items stay text, and other scalars get the type they look like.
fn json(node: &Node) -> Json {
    match &node.value {
        Value::Null => Json::Null,
        Value::Scalar(text) => text.parse().unwrap_or_else(|_| Json::from(&**text)),
        Value::List(items) => items.iter().map(|item| Json::from(item.text())).collect(),
        Value::Map(entries) => entries.iter().map(|(key, node)| (&**key, json(node))).collect(),
    }
}
