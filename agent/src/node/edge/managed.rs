//! The routes of managed apps. They are worked out when the intents change, which is seldom, and
//! get their backends when the catalog does.

mod app;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use app::{App, NONE_PASSING, Owners, Wire};
use nomadpaas_shared::edge::traefik::tagged::Protocol;
use nomadpaas_shared::edge::{Chain, Route};
use nomadpaas_shared::model::app::Options;
use nomadpaas_shared::model::status::{Status, Subject};
use nomadpaas_shared::names::{HostPattern, ServiceName};
use nomadpaas_shared::translate;

use super::handover::{Group, InstancesByRule};
use super::mesh_identity::Identity;
use super::new_routes::Rules;
use super::orphaned::Unclaimed;
use super::{mesh, verification};
use crate::model::catalog::Catalog;
use crate::model::intents::Intents;
use crate::node::ports::PortOwners;

pub struct Managed {
    /// Those with an ingress, by id.
    apps: Vec<App>,
    /// Each service with the rule that its app claims, and that a newer app has.
    outranked: Vec<(ServiceName, String)>,
    unclaimed: Vec<Unclaimed>,
    has_traefik: bool,
}

impl Managed {
    pub fn new(intents: &Intents, has_traefik: bool) -> Self {
        // A restored hub can give an address away twice, and a revert can bring back a claim that
        // was given up. The newer app then has it, and a reverted one comes last.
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
        apps.retain(|app| !app.wires.is_empty() || app.flaw.is_some());
        apps.sort_by(|a, b| a.id.cmp(&b.id));
        let mut managed =
            Self { apps, outranked: owners.outranked, unclaimed: Vec::new(), has_traefik };
        managed.keep_unclaimed(Unclaimed::of_reverted(intents));
        managed
    }

    /// Notes which routes have come and gone since `earlier`.
    pub fn carry_over_from(&mut self, earlier: &Self) {
        let started = earlier.wires().filter(|it| !it.is_starting);
        let started: HashSet<_> = started.map(|it| &it.rule).collect();
        self.mark(|rule| !started.contains(rule));

        let claimed: HashSet<_> = self.wires().map(|it| &it.rule).collect();
        let dropped = earlier.apps.iter().flat_map(|app| {
            let gone = app.wires.iter().filter(|it| !claimed.contains(&it.rule));
            gone.map(|it| Unclaimed::dropped(app.id.env_id(), &it.route))
        });
        let lingering = earlier.unclaimed.iter().filter(|it| it.is_dropped()).cloned();
        self.keep_unclaimed(dropped.chain(lingering).collect());
    }

    fn keep_unclaimed(&mut self, candidates: Vec<Unclaimed>) {
        for route in candidates {
            let rules = self.wires().map(|it| &it.rule);
            if rules.chain(self.unclaimed.iter().map(|it| &it.rule)).all(|it| *it != route.rule) {
                self.unclaimed.push(route);
            }
        }
    }

    /// Whether [`Self::routes`] would now leave out a route, although nothing else has changed.
    pub fn has_expired_route(&self) -> bool {
        self.unclaimed.iter().any(Unclaimed::is_over)
    }

    pub fn mark_starting(&mut self, rules: &Rules) {
        self.mark(|rule| rules.0.contains(rule));
    }

    fn mark(&mut self, is_starting: impl Fn(&String) -> bool) {
        for wire in self.apps.iter_mut().flat_map(|app| &mut app.wires) {
            wire.is_starting = !wire.may_be_idle && is_starting(&wire.rule);
        }
    }

    /// The routes that have been served, as of the last [`Self::routes`].
    pub fn started(&self) -> impl Iterator<Item = &Route> {
        self.wires().filter(|it| !it.is_starting).map(|it| &*it.route)
    }

    /// Takes each starting route out of `routes` if its requests have somewhere else to go: to
    /// another route, or to a host that `is_served_elsewhere`.
    pub fn leave_out_waiting(
        &self,
        routes: &mut Vec<Arc<Route>>,
        is_served_elsewhere: impl Fn(&HostPattern) -> bool,
    ) -> Rules {
        let waiting =
            self.wires().filter(|it| it.is_starting).filter(|Wire { route: new, .. }| {
                is_served_elsewhere(&new.host)
                    || (self.started())
                        .any(|it| it.host.covers(&new.host) && it.path.matches(new.path.path()))
            });
        let (names, rules): (HashSet<_>, _) =
            waiting.map(|it| (&it.route.name, it.rule.clone())).unzip();
        routes.retain(|route| !names.contains(&route.name));
        Rules(rules)
    }

    fn wires(&self) -> impl Iterator<Item = &Wire> {
        self.apps.iter().flat_map(|app| &app.wires)
    }

    /// A route whose backends are as they were keeps its allocation. `None` if there is a route and
    /// Nomad's ports are unknown, or if one leads into the mesh and Consul has yet to be asked for
    /// the edge's certificate.
    pub fn routes(
        &mut self,
        registered: &Catalog,
        identity: &Identity,
        port_owners: Option<&PortOwners>,
    ) -> Option<Vec<Arc<Route>>> {
        self.unclaimed.retain(|it| !it.is_over());
        let Some(port_owners) = port_owners else {
            return (self.apps.is_empty() && self.unclaimed.is_empty()).then(Vec::new);
        };
        let catalog = &verification::vet(registered, port_owners);
        let (mut routes, by_rule) =
            (Vec::with_capacity(self.apps.len()), InstancesByRule::new(catalog));
        let served_by = |old: &Group, route: &Route| {
            let has_sidecar = catalog.services.contains_key(&*translate::sidecar_of(old.service));
            let tunnel = mesh::tunnel(old.service, catalog, identity)
                .filter(|_| self.has_traefik && has_sidecar);
            Arc::new(old.serving(route, tunnel))
        };
        for App { id, wires, .. } in &mut self.apps {
            let env = id.env_id();
            for wire in wires {
                let Wire { route, service, is_meshed, rule, is_starting, .. } = wire;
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
                // An app that still claims the route will not stop, so it yields to any instance.
                let has_instances = !route.tunnelled_backends().is_empty();
                let stays = |other: &str| {
                    has_instances
                        && self.outranked.iter().any(|it| (it.0.as_str(), &it.1) == (other, &*rule))
                };
                let Options { strip_prefix, grpc, .. } = route.options;
                let health_path = route.options.health_check.as_ref().map(|it| it.path.as_str());
                let wanted = (service.as_str(), Protocol { strip_prefix, grpc, health_path });
                let outgoing = by_rule.outgoing(&env, rule, wanted, stays);
                *is_starting &= !has_instances && outgoing.is_none();
                wire.outgoing = outgoing.map(|it| it.service.to_owned());
                wire.lack = NONE_PASSING;
                routes.push(match outgoing {
                    Some(old) => served_by(old, &wire.route),
                    None if has_instances => Arc::clone(&wire.route),
                    None => {
                        wire.without_instances(registered, port_owners.healthy(&env, &wire.job))
                    }
                });
            }
        }
        for kept @ Unclaimed { env, route, rule, .. } in &self.unclaimed {
            let old = by_rule.largest(env, rule, |it| !kept.is_failed_service(it.service));
            routes.extend(old.map(|old| served_by(old, route)));
        }
        Some(routes)
    }

    /// How each app's latest [`Self::routes`] are doing, once a proxy has them.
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
