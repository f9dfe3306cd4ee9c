//! The routers, middlewares and services that tags define.

use std::collections::BTreeMap;
use std::mem;

use derive_more::Display;
use nomadpaas_shared::edge::traefik::{Dynamic, Entries};
use serde_json::Value;

use crate::model::traefik::Protocol;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display)]
#[display(rename_all = "lowercase")]
pub enum Role {
    Router,
    Middleware,
    Service,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Display)]
#[display("{protocol} {role} {name:?}")]
pub struct Key {
    pub protocol: Protocol,
    pub role: Role,
    pub name: String,
}

/// Each value is a JSON object, as it would appear in Traefik's dynamic configuration.
pub type Definitions = BTreeMap<Key, Value>;

impl Key {
    pub fn new(protocol: Protocol, role: Role, name: impl Into<String>) -> Self {
        Self { protocol, role, name: name.into() }
    }

    /// The section of Traefik's file that this definition belongs in.
    pub fn entries<'a>(&self, dynamic: &'a mut Dynamic) -> &'a mut Entries {
        let section = match self.protocol {
            Protocol::Http => &mut dynamic.http,
            Protocol::Tcp => &mut dynamic.tcp,
            Protocol::Udp => &mut dynamic.udp,
        };
        match self.role {
            Role::Router => &mut section.routers,
            Role::Middleware => &mut section.middlewares,
            Role::Service => &mut section.services,
        }
    }
}

/// The texts of a list, or the one text of a field. None if the field is unset or empty.
pub fn texts(field: &Value) -> impl Iterator<Item = &str> {
    let items = field.as_array().map_or(std::slice::from_ref(field), Vec::as_slice);
    items.iter().filter_map(Value::as_str).filter(|text| !text.is_empty())
}

/// Removes and returns a Traefik service's servers.
pub fn take_servers(service: &mut Value) -> Vec<Value> {
    service["loadBalancer"]["servers"].as_array_mut().map(mem::take).unwrap_or_default()
}

/// Sets a Traefik service's servers, sorted and deduplicated so that the file is stable.
pub fn set_servers(service: &mut Value, mut servers: Vec<Value>) {
    servers.sort_by_cached_key(Value::to_string);
    servers.dedup();
    service["loadBalancer"]["servers"] = servers.into();
}
