//! Finds the instances that served a route before a new revision gave it to another service.
//!
//! A route changes service when a component is renamed, or when a host moves to another port,
//! component or app. The writer keeps the old job running until the new one is healthy, and the
//! edge keeps the route on it meanwhile.

use std::collections::HashMap;
use std::sync::Arc;

use nomadpaas_shared::edge::traefik::tagged::{self, Protocol};
use nomadpaas_shared::names::{EnvId, ServiceName};

use super::catalog::{Catalog, Instance, Service};

/// The managed services of the catalog, by the rules in their instances' tags.
pub struct ServicesByRule<'a>(HashMap<&'a str, Vec<(&'a str, &'a Service)>>);

/// A service that still serves a route which is no longer its own.
pub struct Outgoing<'a> {
    pub service: &'a str,
    pub backends: Arc<[String]>,
    pub protocol: Protocol,
}

impl<'a> ServicesByRule<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        let mut index = HashMap::<_, Vec<(&str, &Service)>>::new();
        for (name, service) in catalog.services.iter().filter(|it| ServiceName::is_managed(it.0)) {
            for rule in replicas(service).flat_map(|it| tagged::rules(&it.tags)) {
                let services = index.entry(rule).or_default();
                if services.last().is_none_or(|(last, _)| **last != **name) {
                    services.push((&**name, &**service));
                }
            }
        }
        Self(index)
    }

    /// The service that is to get the requests for `rule` in place of `own`, if any.
    ///
    /// Only the same environment's services count, apart from those that `is_excluded`. The old
    /// one gives way once `own` has more passing instances, so that the last replica of a rolling
    /// update does not carry the whole load.
    pub fn outgoing(
        &self,
        env: &EnvId,
        rule: &str,
        own: &str,
        is_excluded: impl Fn(&str) -> bool,
    ) -> Option<Outgoing<'a>> {
        let services = self.0.get(rule)?;
        let others = services.iter().filter(|(name, _)| {
            *name != own && name.starts_with(&env.service_prefix()) && !is_excluded(name)
        });
        let others = others.filter_map(|&(name, service)| serving(name, service, rule));
        let old = others.max_by_key(|it| it.backends.len())?;
        let new = services.iter().find(|(name, _)| *name == own);
        let new = new.and_then(|&(name, service)| serving(name, service, rule));
        new.is_none_or(|new| new.backends.len() <= old.backends.len()).then_some(old)
    }
}

/// The passing instances that were made to serve `rule`; `None` if there are none.
fn serving<'a>(name: &'a str, service: &Service, rule: &str) -> Option<Outgoing<'a>> {
    let protocol = replicas(service).find_map(|it| tagged::protocol(&it.tags, rule))?;
    let instances = replicas(service).filter(|it| tagged::rules(&it.tags).any(|it| it == rule));
    let backends = Service::new(instances.cloned().collect()).backends;
    (!backends.is_empty()).then_some(Outgoing { service: name, backends, protocol })
}

/// A sidecar may repeat the tags of its service.
fn replicas(service: &Service) -> impl Iterator<Item = &Instance> {
    service.instances.iter().filter(|it| it.kind.is_empty())
}
