//! Routes for the services that the platform does not manage, from their tags and meta.
//!
//! An instance's tags are parsed ([`labels`]) and given the defaults of Traefik's Consul catalog
//! provider ([`provider`]). The safe definitions are renamed and encoded as a [`fragment`], once
//! for each change of that service. Only [`merge`] runs over all services at every change.

mod definition;
mod duration;
mod fragment;
mod labels;
mod merge;
mod meta;
mod names;
mod provider;
mod router;
mod schema;
mod tenants;
#[cfg(test)]
mod tests;
mod translation;

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, OnceLock};

use fragment::Fragment;
use merge::Merge;
use nomadpaas_shared::edge::Route;
use nomadpaas_shared::edge::traefik::Dynamic;
use nomadpaas_shared::model::status::RefusedService;
use nomadpaas_shared::names::HostPattern;
pub use tenants::Tenants;
use translation::Translation;

use crate::model::catalog::{Catalog, Service};
use crate::model::traefik::Release;
use crate::model::traefik::hosts::Hosts;

#[derive(Default)]
pub struct UnmanagedRoutes {
    release: Release,
    tenants: Tenants,
    services: BTreeMap<Arc<str>, CachedService>,
}

/// What the unmanaged services ask for.
#[derive(Debug, Default)]
pub struct Routing {
    /// The definitions from tags. The tenants' routes are added to these to make Traefik's file.
    pub dynamic: Dynamic,
    /// The routes from service meta, which both Traefik and Caddy serve.
    pub routes: Vec<Route>,
    /// The services that are left out, in whole or in part, by name.
    pub refusals: Vec<RefusedService>,
}

/// The routers from tags, for a proxy that is not Traefik.
#[derive(Debug, Default)]
pub struct TranslatedRoutes {
    pub routes: Vec<Route>,
    /// The services with a router that no [`Route`] can stand for.
    pub traefik_only: Vec<Arc<str>>,
}

/// What was parsed from one service, cached until that service changes.
struct CachedService {
    source: Arc<Service>,
    hosts: Hosts,
    fragment: Fragment,
    routes: Result<Vec<Route>, String>,
    private: OnceLock<Box<Fragment>>,
    translation: OnceLock<Translation>,
}

impl UnmanagedRoutes {
    /// Tags that `release` of Traefik does not know are refused.
    pub fn new(release: Release) -> Self {
        Self { release, ..Self::default() }
    }

    pub fn update(&mut self, catalog: &Catalog, tenants: Tenants) -> Routing {
        if self.tenants != tenants {
            let has_same_names = self.tenants.names == tenants.names;
            self.services.retain(|_, cached| has_same_names && !cached.fragment.depends_on_hosts);
            self.tenants = tenants;
        }
        self.services.retain(|name, cached| {
            catalog.services.get(name).is_some_and(|now| Arc::ptr_eq(now, &cached.source))
        });
        for (name, source) in &catalog.services {
            if !self.tenants.can_register(name) && !self.services.contains_key(name) {
                self.services.insert(Arc::clone(name), self.parse(name, source));
            }
        }
        self.routing()
    }

    /// A test of whether some service may answer for a host, as of the last [`Self::update`].
    pub fn may_serve(&self) -> impl Fn(&HostPattern) -> bool {
        let hosts = self.services.values().map(|cached| &cached.hosts);
        let has_others = hosts.clone().any(|it| it.has_others);
        let named: HashSet<_> = hosts.flat_map(|it| &it.named).collect();
        move |host| match host {
            _ if has_others || named.is_empty() => has_others,
            HostPattern::Exact(_) => {
                named.contains(host) || host.wildcard().is_some_and(|it| named.contains(&it))
            }
            HostPattern::Wildcard(_) => named.iter().any(|it| host.covers(it)),
        }
    }

    /// The routers from tags as plain routes for Caddy, as of the last [`Self::update`].
    pub fn translated(&self) -> TranslatedRoutes {
        let mut translated = TranslatedRoutes::default();
        for (name, cached) in &self.services {
            let translation = cached.translation.get_or_init(|| {
                let config = provider::read(name, &cached.source, self.release);
                translation::translate(&config.definitions, &self.tenants)
            });
            for route in &translation.routes {
                let name = format!("tag_{}", translated.routes.len());
                translated.routes.push(Route { name, ..route.clone() });
            }
            translated.traefik_only.extend(translation.is_partial.then(|| Arc::clone(name)));
        }
        translated
    }

    fn parse(&self, name: &str, source: &Arc<Service>) -> CachedService {
        CachedService {
            source: Arc::clone(source),
            hosts: Hosts::of(source),
            fragment: Fragment::new(
                provider::read(name, source, self.release),
                None,
                &self.tenants,
            ),
            routes: meta::routes(source).map_err(|fault| format!("{fault:#}")),
            private: OnceLock::new(),
            translation: OnceLock::new(),
        }
    }

    /// Merges all services. If two want the same name or host, the alphabetically first gets it.
    fn routing(&self) -> Routing {
        let (mut merge, mut hosts) = (Merge::default(), BTreeMap::new());
        let (mut routes, mut refusals) = (Vec::new(), Vec::new());
        for (name, cached) in &self.services {
            let mut faults = cached.fragment.faults.to_vec();
            if let Err(conflict) = merge.add(name, &cached.fragment) {
                let config = || provider::read(name, &cached.source, self.release);
                let private = || Box::new(Fragment::new(config(), Some(name), &self.tenants));
                let outcome = match merge.add(name, cached.private.get_or_init(private)) {
                    Ok(()) => "only this service's own routers use its definitions",
                    Err(_) => "this service's tags are left out",
                };
                faults.push(format!("{conflict}, so {outcome}"));
            }
            faults.extend(cached.routes.as_ref().err().cloned());
            let claimed = cached.hosts.named.iter().filter(|host| self.tenants.serve(host));
            faults.extend(
                claimed.map(|host| format!("{host} belongs to a tenant, whose routes come first")),
            );
            for route in cached.routes.iter().flatten() {
                match *hosts.entry(&route.host).or_insert(name) {
                    owner if owner == name => routes.push(route.clone()),
                    owner => faults.push(format!(
                        "meta domain: the service {owner:?} already serves {}",
                        route.host
                    )),
                }
            }
            if !faults.is_empty() {
                // A service's instances usually have the same tags, and so the same errors.
                faults.sort_unstable();
                faults.dedup();
                refusals.push(RefusedService::new(name, &faults.join("; ")));
            }
        }
        Routing { dynamic: merge.finish(), routes, refusals }
    }
}
