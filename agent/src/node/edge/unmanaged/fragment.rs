//! One service's part of Traefik's file: the definitions from its tags, checked and encoded.

use std::sync::Arc;

use anyhow::{Context, Result};
use nomadpaas_shared::edge::traefik::entry;
use serde_json::Value;
use serde_json::value::RawValue;

use super::definition::{Definitions, Key, Role};
use super::names::Names;
use super::provider::ProviderConfig;
use super::router;
use super::tenants::Tenants;
use crate::model::traefik::Protocol;

pub struct Fragment {
    pub entries: Box<[Entry]>,
    /// Valid definitions of refused instances, written only if another service refers to one.
    pub fallback: Box<[Entry]>,
    pub needs: Box<[Key]>,
    pub faults: Box<[String]>,
    /// Whether the fragment must be rebuilt when the tenants' hosts change.
    pub depends_on_hosts: bool,
}

pub struct Entry {
    pub key: Key,
    pub json: Arc<RawValue>,
    /// An HTTP router's effective priority. `None` for any other definition.
    pub priority: Option<i64>,
}

impl Fragment {
    pub fn new(config: ProviderConfig, private_to: Option<&str>, tenants: &Tenants) -> Self {
        let ProviderConfig { definitions, fallback, mut faults } = config;
        let depends_on_hosts = definitions.iter().any(|(key, value)| {
            key.role == Role::Router && router::depends_on_hosts(value, key.protocol)
        });
        let mut names = Names::new(private_to, definitions.keys().cloned().collect());
        let mut encode = |definitions: Definitions| {
            let entries = definitions.into_iter().map(|(key, value)| {
                Entry::new(&key, value, &mut names, tenants).with_context(|| key.to_string())
            });
            entries.filter_map(|entry| entry.map_err(|fault| faults.push(fault)).ok()).collect()
        };
        Self {
            depends_on_hosts,
            entries: encode(definitions),
            fallback: encode(fallback),
            needs: names.needs.into_iter().collect(),
            faults: faults.iter().map(|fault| format!("{fault:#}")).collect(),
        }
    }
}

impl Entry {
    fn new(key: &Key, mut value: Value, names: &mut Names, tenants: &Tenants) -> Result<Self> {
        let is_router = key.role == Role::Router;
        if is_router && key.protocol != Protocol::Udp {
            router::admit(&mut value, key.protocol, tenants)?;
        }
        let key = names.rename(key, &mut value)?;
        let priority =
            (is_router && key.protocol == Protocol::Http).then(|| router::priority(&value));
        Ok(Self { key, json: entry(&value), priority })
    }
}
