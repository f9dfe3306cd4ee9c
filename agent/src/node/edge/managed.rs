//! The routes of managed apps. They are worked out when the intents change, which is seldom, and
//! get their backends when the catalog does.
//!
//! A route is *new* until it has had a passing instance. A new route waits while an unmanaged
//! service, or a route with a shorter path, serves its requests. After that it never falls back,
//! because an app that is down must answer 503 and not hand its visitors to another. The catalog
//! cannot tell "not yet" from "no longer", so each node remembers which routes are new.

mod app;
pub mod plain;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use app::{App, Binding, NONE_PASSING, Owners};
use nomadpaas_shared::edge::traefik::tagged::Protocol;
use nomadpaas_shared::edge::{Chain, Route};
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::app::Options;
use nomadpaas_shared::model::status::{Status, Subject};
use nomadpaas_shared::names::{HostPattern, ServiceName};
use nomadpaas_shared::translate;
use serde::{Deserialize, Serialize};

use super::handover::{Group, InstancesByRule};
use super::mesh_identity::Identity;
use super::orphaned::OrphanedRoute;
use super::{mesh, verification};
use crate::model::catalog::Catalog;
use crate::model::intents::Intents;
use crate::node::ports::PortOwners;

/// Routes, each by its Traefik rule.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RouteRules(pub BTreeSet<String>);

impl Stored for RouteRules {}

pub struct ManagedRoutes {
    /// The apps that have an ingress, sorted by ID.
    apps: Vec<App>,
    /// Each service whose app lost a Traefik rule to a newer app, with that rule.
    outranked: Vec<(ServiceName, String)>,
    orphaned: Vec<OrphanedRoute>,
    has_traefik: bool,
}

impl ManagedRoutes {
    pub fn new(intents: &Intents, has_traefik: bool) -> Self {
        // Two apps can claim one host and path, after a restore of the hub or a revert. The first
        // in this order gets the route: the newest app, with reverted ones last.
        let mut running: Vec<_> = intents.running().collect();
        running.sort_by_key(|(version, app, _)| {
            (intents.is_reverted(&app.id), Reverse((*version, &app.id)))
        });
        let (mut apps, mut chains, mut owners) = (Vec::new(), BTreeMap::new(), Owners::default());
        for (version, app, tenant) in running {
            let chain = chains
                .entry((&app.id.tenant, &app.id.env))
                .or_insert_with(|| Arc::new(Chain::new(&app.id.env_id(), Some(tenant))));
            let adjustments = intents.overlay.get(Some(&app.id)).map(|it| &it.adjustments);
            apps.push(App::new(version, (app, adjustments), chain, has_traefik, &mut owners));
        }
        apps.retain(|app| !app.bindings.is_empty() || app.problem.is_some());
        apps.sort_by(|a, b| a.id.cmp(&b.id));
        let mut managed =
            Self { apps, outranked: owners.outranked, orphaned: Vec::new(), has_traefik };
        managed.keep_orphaned(OrphanedRoute::of_reverted(intents));
        managed
    }

    /// Marks the routes added since `earlier` as new, and keeps the removed ones as orphans.
    pub fn carry_over_from(&mut self, earlier: &Self) {
        let established = earlier.bindings().filter(|it| !it.is_new);
        let established: HashSet<_> = established.map(|it| &it.rule).collect();
        self.mark_new(|rule| !established.contains(rule));
        self.carry_over_plain(earlier);

        let claimed: HashSet<_> = self.bindings().map(|it| &it.rule).collect();
        let dropped = earlier.apps.iter().flat_map(|app| {
            let gone = app.bindings.iter().filter(|it| !claimed.contains(&it.rule));
            gone.map(|it| OrphanedRoute::dropped(app.id.env_id(), &it.route))
        });
        let lingering = earlier.orphaned.iter().filter(|it| it.is_dropped()).cloned();
        self.keep_orphaned(dropped.chain(lingering).collect());
    }

    fn keep_orphaned(&mut self, candidates: Vec<OrphanedRoute>) {
        for route in candidates {
            let rules = self.bindings().map(|it| &it.rule);
            if rules.chain(self.orphaned.iter().map(|it| &it.rule)).all(|it| *it != route.rule) {
                self.orphaned.push(route);
            }
        }
    }

    /// Whether [`Self::routes`] would now leave out a route, although nothing else has changed.
    pub fn has_expired_route(&self) -> bool {
        self.orphaned.iter().any(OrphanedRoute::is_expired)
    }

    pub fn mark_new(&mut self, is_new: impl Fn(&String) -> bool) {
        for binding in self.apps.iter_mut().flat_map(|app| &mut app.bindings) {
            binding.is_new = !binding.may_be_idle && is_new(&binding.rule);
        }
    }

    /// The routes that have been served, as of the last [`Self::routes`].
    pub fn established(&self) -> impl Iterator<Item = &Route> {
        self.bindings().filter(|it| !it.is_new).map(|it| &*it.route)
    }

    /// Removes each new route from `routes` while another route, or an unmanaged service
    /// (`is_served_elsewhere`), takes its requests. Returns the rules of those removed.
    pub fn leave_out_waiting(
        &self,
        routes: &mut Vec<Arc<Route>>,
        is_served_elsewhere: impl Fn(&HostPattern) -> bool,
    ) -> RouteRules {
        let waiting =
            self.bindings().filter(|it| it.is_new).filter(|Binding { route: new, .. }| {
                is_served_elsewhere(&new.host)
                    || (self.established())
                        .any(|it| it.host.covers(&new.host) && it.path.matches(new.path.path()))
            });
        let (names, rules): (HashSet<_>, _) =
            waiting.map(|it| (&it.route.name, it.rule.clone())).unzip();
        routes.retain(|route| !names.contains(&route.name));
        RouteRules(rules)
    }

    fn bindings(&self) -> impl Iterator<Item = &Binding> {
        self.apps.iter().flat_map(|app| &app.bindings)
    }

    /// The routes with their current backends. An unchanged route keeps its `Arc`. `None` while
    /// there is a route and Nomad's ports are unknown, or a route needs the mesh identity and that
    /// is unknown.
    pub fn routes(
        &mut self,
        registered: &Catalog,
        identity: &Identity,
        port_owners: Option<&PortOwners>,
    ) -> Option<Vec<Arc<Route>>> {
        self.orphaned.retain(|it| !it.is_expired());
        let Some(port_owners) = port_owners else {
            return (self.apps.is_empty() && self.orphaned.is_empty()).then(Vec::new);
        };
        let catalog = &verification::verify(registered, port_owners);
        let (mut routes, by_rule) =
            (Vec::with_capacity(self.apps.len()), InstancesByRule::new(catalog));
        let served_by = |old: &Group, route: &Route| {
            let has_sidecar = catalog.services.contains_key(&*translate::sidecar_of(old.service));
            let tunnel = mesh::tunnel(old.service, catalog, identity)
                .filter(|_| self.has_traefik && has_sidecar);
            Arc::new(old.serving(route, tunnel))
        };
        for App { id, bindings, .. } in &mut self.apps {
            let env = id.env_id();
            for binding in bindings {
                let Binding { route, service, is_meshed, rule, is_new, .. } = binding;
                let backends = catalog.backends(service.as_str());
                if route.backends != backends {
                    Arc::make_mut(route).backends = backends;
                }
                if *is_meshed {
                    let tunnel = mesh::tunnel(service.as_str(), catalog, identity)?;
                    if route.tunnel.as_deref() != Some(&tunnel) {
                        Arc::make_mut(route).tunnel = Some(tunnel.into());
                    }
                }
                // An outranked app keeps running, so its instances may never be outnumbered. Hand
                // the route over as soon as the new owner has any instance.
                let has_instances = !route.tunnelled_backends().is_empty();
                let stays = |other: &str| {
                    has_instances
                        && self.outranked.iter().any(|it| (it.0.as_str(), &it.1) == (other, &*rule))
                };
                let Options { strip_prefix, grpc, .. } = route.options;
                let health_path = route.options.health_check.as_ref().map(|it| it.path.as_str());
                let wanted = (service.as_str(), Protocol { strip_prefix, grpc, health_path });
                let previous = by_rule.previous(&env, rule, wanted, stays);
                *is_new &= !has_instances && previous.is_none();
                binding.previous = previous.map(|it| it.service.to_owned());
                binding.no_backend_reason = NONE_PASSING;
                routes.push(match previous {
                    Some(old) => served_by(old, &binding.route),
                    None if has_instances => Arc::clone(&binding.route),
                    None => binding
                        .without_instances(registered, port_owners.healthy(&env, &binding.job)),
                });
            }
        }
        for kept @ OrphanedRoute { env, route, rule, .. } in &self.orphaned {
            let old = by_rule.largest(env, rule, |it| !kept.is_failed_service(it.service));
            routes.extend(old.map(|old| served_by(old, route)));
        }
        Some(routes)
    }

    /// Each app's routing status, as of the last [`Self::routes`].
    pub fn statuses(&self) -> BTreeMap<Subject, Status> {
        let status = |app: &App| Status::new(app.version, app.condition());
        self.apps.iter().map(|app| (Subject::Routes(app.id.clone()), status(app))).collect()
    }
}

#[cfg(test)]
mod handover_tests;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod verification_tests;
