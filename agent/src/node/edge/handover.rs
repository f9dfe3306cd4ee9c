//! Finds the instances that served a route before a new revision changed where or how it goes.
//!
//! A route changes service when a component is renamed, or when a host moves to another port,
//! component or app. The writer keeps the old job running until the new one is healthy, and the
//! edge keeps the route on it meanwhile. Likewise, instances that expect plain HTTP keep getting
//! that until those of a revision that speaks gRPC are ready, and a new health check is not made of
//! instances that were started without it.

use std::collections::HashMap;

use nomadpaas_shared::edge::traefik::tagged::{self, Protocol};
use nomadpaas_shared::edge::{Route, Tunnel};
use nomadpaas_shared::model::app::Options;
use nomadpaas_shared::names::{EnvId, ServiceName};

use crate::model::catalog::{Catalog, Health, Instance, Service};

/// The passing instances of managed services, by the rules in their tags.
pub struct InstancesByRule<'a>(HashMap<&'a str, Vec<Group<'a>>>);

/// Instances that serve a route in the same way.
pub struct Group<'a> {
    pub service: &'a str,
    protocol: Protocol<'a>,
    instances: Vec<&'a Instance>,
}

impl<'a> InstancesByRule<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        let mut index = HashMap::<_, Vec<Group>>::new();
        for (service, all) in catalog.services.iter().filter(|it| ServiceName::is_managed(it.0)) {
            // A sidecar may repeat the tags of its service.
            let passing = all
                .instances
                .iter()
                .filter(|it| it.health == Health::Passing && it.kind.is_empty());
            for instance in passing {
                for (rule, protocol) in tagged::routes(&instance.tags) {
                    let groups = index.entry(rule).or_default();
                    match groups.iter_mut().find(|it| it.is(service, protocol)) {
                        Some(group) => group.instances.push(instance),
                        None => groups.push(Group { service, protocol, instances: vec![instance] }),
                    }
                }
            }
        }
        Self(index)
    }

    /// The old instances that should keep serving `rule`, in place of `service` with `protocol`.
    ///
    /// Only the same environment's services count, apart from those that `is_excluded`. The old
    /// instances give way once they are outnumbered, so that the last one of a rolling update does
    /// not carry the whole load. After a revert the wanted ones are the older, and keep the route.
    pub fn previous(
        &self,
        env: &EnvId,
        rule: &str,
        (service, protocol): (&str, Protocol<'_>),
        is_excluded: impl Fn(&str) -> bool,
    ) -> Option<&Group<'a>> {
        let is_wanted = |it: &Group| it.is(service, protocol);
        let old = self.largest(env, rule, |it| !is_wanted(it) && !is_excluded(it.service))?;
        let new = self.0.get(rule)?.iter().find(|it| is_wanted(it));
        let precedes =
            |new: &Group| old.since() <= new.since() && new.instances.len() <= old.instances.len();
        new.is_none_or(precedes).then_some(old)
    }

    /// Of the environment's groups for `rule` that `matches` accepts, the one with the most
    /// instances.
    pub fn largest(
        &self,
        env: &EnvId,
        rule: &str,
        matches: impl Fn(&Group) -> bool,
    ) -> Option<&Group<'a>> {
        let groups = self.0.get(rule)?.iter();
        let groups =
            groups.filter(|it| matches(it) && it.service.starts_with(&env.service_prefix()));
        groups.max_by_key(|it| it.instances.len())
    }
}

impl Group<'_> {
    /// A copy of `route` whose backends are these instances, or `tunnel` if there is one.
    pub fn serving(&self, route: &Route, tunnel: Option<Tunnel>) -> Route {
        let Protocol { strip_prefix, grpc, .. } = self.protocol;
        Route {
            backends: Service::new(self.instances.iter().copied().cloned().collect()).backends,
            tunnel: tunnel.map(Into::into),
            // The new revision's health check may ask for a path that these do not have.
            options: Options { strip_prefix, grpc, health_check: None, ..route.options.clone() },
            ..route.clone()
        }
    }

    /// The Consul index at which the oldest of these instances last changed.
    fn since(&self) -> Option<u64> {
        self.instances.iter().map(|it| it.modify_index).min()
    }

    fn is(&self, service: &str, protocol: Protocol<'_>) -> bool {
        self.service == service && self.protocol == protocol
    }
}
