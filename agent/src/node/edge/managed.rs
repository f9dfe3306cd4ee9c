//! The routes of managed apps. They are worked out when the intents change, which is seldom, and
//! get their backends when the catalog does.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use nomadpaas_shared::edge::traefik::tagged::Protocol;
use nomadpaas_shared::edge::{Chain, Route, Tunnel, traefik};
use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::app::Options;
use nomadpaas_shared::model::app::PathMatch;
use nomadpaas_shared::model::intent::AppIntent;
use nomadpaas_shared::model::status::{Condition, Phase, Status, Subject};
use nomadpaas_shared::names::{AppId, HostPattern, JobId, PortName, ServiceName};
use nomadpaas_shared::translate;

use super::outgoing::{Group, InstancesByRule};
use super::starting::Rules;
use super::unclaimed::Unclaimed;
use super::{mesh, vetting};
use crate::model::catalog::Catalog;
use crate::model::intents::Intents;
use crate::model::local::Adjustments;
use crate::node::edge::mesh_identity::Identity;
use crate::node::ports::{PortOwners, Replica};

const NONE_PASSING: &str = "has no passing instance";
const NONE_OWN: &str =
    "has no passing instance at a port that Nomad shows the agent as its environment's";
const NONE_REGISTERED: &str =
    "is served without health checks, by replicas that are missing from Consul";

pub struct Managed {
    /// Those with an ingress, by id.
    apps: Vec<App>,
    /// Each service with the rule that its app claims, and that a newer app has.
    outranked: Vec<(ServiceName, String)>,
    unclaimed: Vec<Unclaimed>,
    has_traefik: bool,
}

struct App {
    id: AppId,
    version: Version,
    wires: Box<[Wire]>,
    /// What no change in the catalog can put right.
    flaw: Option<Box<Condition>>,
}

/// A route, and the service behind it.
struct Wire {
    route: Arc<Route>,
    service: ServiceName,
    /// The job that registers the service, and the label of its port there.
    job: JobId,
    port: Option<PortName>,
    may_be_idle: bool,
    /// The proxy is to call the service's sidecars.
    is_meshed: bool,
    rule: String,
    /// The route is new, and nothing has served it yet.
    is_starting: bool,
    /// The service that gets the requests until this one is ready for them.
    outgoing: Option<String>,
    /// What the status says if the service has no backend.
    lack: &'static str,
}

/// Who has each host and path, and who wants one that is taken.
#[derive(Default)]
struct Owners<'a> {
    apps: BTreeMap<(&'a HostPattern, &'a PathMatch), &'a AppId>,
    outranked: Vec<(ServiceName, String)>,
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
        let catalog = &vetting::vet(registered, port_owners);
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

impl App {
    fn new<'a>(
        version: Version,
        (app, adjustments): (&'a AppIntent, Option<&Adjustments>),
        chain: &Arc<Chain>,
        has_traefik: bool,
        owners: &mut Owners<'a>,
    ) -> Self {
        let (mut wires, mut flaw) = (Vec::new(), None);
        for component in &app.components {
            let least = component.scale.auto.map_or(component.scale.replicas, |auto| auto.min);
            let may_be_idle = adjustments.and_then(|it| it.pinned(component)).unwrap_or(least) == 0;
            for (index, ingress) in component.ingresses.iter().enumerate() {
                let route = Route::of_ingress((&app.id, component, index), chain, Arc::default());
                let (Some(route), Some(host)) = (route, &ingress.host) else { continue };
                let service = translate::backend(&app.id, component, ingress);
                let rule = traefik::rule(host, &ingress.path);
                if **owners.apps.entry((host, &ingress.path)).or_insert(&app.id) != app.id {
                    owners.outranked.push((service, rule));
                    flaw = Some(trouble(Phase::Failed, &route, "is served by a newer app"));
                    continue;
                }
                let tls = ingress.options.tls.as_ref();
                if !has_traefik && tls.is_some_and(|tls| tls.cert_resolver.is_some()) {
                    let what = "names a certResolver, which Caddy does not have; use `tls: true`";
                    flaw.get_or_insert_with(|| trouble(Phase::Degraded, &route, what));
                }
                let is_meshed = has_traefik && crate::model::mesh::covers(component, ingress);
                wires.push(Wire {
                    route: Arc::new(route),
                    service,
                    job: app.id.job(&component.name),
                    port: component.tcp_port(ingress.port).map(|it| it.name.clone()),
                    may_be_idle,
                    is_meshed,
                    rule,
                    is_starting: false,
                    outgoing: None,
                    lack: NONE_PASSING,
                });
            }
        }
        Self { id: app.id.clone(), version, wires: wires.into(), flaw: flaw.map(Box::new) }
    }

    fn condition(&self) -> Condition {
        let mut wires = self.wires.iter();
        let unserved = wires.find(|it| it.route.tunnelled_backends().is_empty() && !it.may_be_idle);
        match (&self.flaw, unserved) {
            (Some(flaw), _) => Condition::clone(flaw),
            (None, Some(Wire { route, is_meshed: true, .. })) if route.peer().is_none() => trouble(
                Phase::Degraded,
                route,
                "is in the mesh, for which Consul gives the edge no certificate",
            ),
            (None, Some(wire)) => trouble(Phase::Progressing, &wire.route, wire.lack),
            (None, None) => {
                match self.wires.iter().find_map(|it| Some((it, it.outgoing.as_ref()?))) {
                    Some((wire, old)) => trouble(
                        Phase::Progressing,
                        &wire.route,
                        &format!("is still served by {old}"),
                    ),
                    None => Condition::new(Phase::Healthy, "routed"),
                }
            }
        }
    }
}

impl Wire {
    /// The route while its service has no passing instance. It leads to those of the `healthy`
    /// replicas that the catalog lacks altogether, as it does after Consul was restored or wiped.
    fn without_instances(&mut self, catalog: &Catalog, healthy: &[Replica]) -> Arc<Route> {
        let service = self.service.as_str();
        if self.route.backends.is_empty() && !catalog.backends(service).is_empty() {
            self.lack = NONE_OWN;
        }
        // The replicas may be from before a new route, and have yet to register its service.
        let Some(port) = self.port.as_ref().filter(|_| !self.is_starting) else {
            return Arc::clone(&self.route);
        };
        let missing = |label: &str| vetting::unregistered(catalog, service, healthy, label);
        let mut route = Route::clone(&self.route);
        if route.backends.is_empty() {
            route.backends = missing(port.as_str());
        }
        // With no peer to check, a meshed route stays empty and does not go round the mesh.
        if let Some(peer) = route.peer().cloned() {
            let backends = missing(&format!("connect-proxy-{service}"));
            route.tunnel = Some(Tunnel { backends, peer: Some(peer) }.into());
        }
        if !route.tunnelled_backends().is_empty() {
            self.lack = NONE_REGISTERED;
        }
        Arc::new(route)
    }
}

fn trouble(phase: Phase, route: &Route, what: &str) -> Condition {
    Condition::new(phase, format!("{}{} {what}", route.host, route.path.path()))
}

#[cfg(test)]
mod handover_tests;
#[cfg(test)]
mod vetting_tests;

#[cfg(test)]
mod tests {
    use nomadpaas_shared::model::intent::Body;

    use super::*;
    use crate::model::fixtures::{app, intents, shop, sign, tenant};

    fn web(ingress: &str) -> String {
        format!(
            "{{name: web, type: webservice, properties: {{image: 'web:1', port: 80}}, \
             traits: [{{type: ingress, properties: {{host: shop.acme.test, {ingress}}}}}]}}"
        )
    }

    fn condition(managed: &Managed) -> Condition {
        managed.statuses()[&Subject::Routes(shop())].condition.clone()
    }

    #[test]
    fn of_two_apps_with_one_address_the_newer_has_it() {
        let Body::App(mut newer) = app(3, &web("")).body.clone() else { unreachable!() };
        newer.id = "acme/default/newer".parse().unwrap();
        let held = intents([tenant(1, None), app(2, &web("")), sign(3, None, Body::App(newer))]);

        let mut managed = Managed::new(&held, true);

        let routes = managed
            .routes(&Catalog::default(), &Identity::Unknown, Some(&PortOwners::default()))
            .unwrap();
        assert!(matches!(&routes[..], [route] if route.name.contains("newer")));
        assert_eq!(condition(&managed).message, "shop.acme.test/ is served by a newer app");
    }

    #[test]
    fn a_route_into_the_mesh_waits_for_the_edges_certificate_and_says_if_there_is_none() {
        let web = "{name: web, type: webservice, properties: {image: 'web:1', port: 80, \
                   readinessProbe: {httpGet: {port: 80}}}, \
                   traits: [{type: mesh}, {type: ingress, properties: {host: shop.acme.test}}]}";
        let (held, catalog) = (intents([tenant(1, None), app(2, web)]), Catalog::default());
        let mut managed = Managed::new(&held, true);
        assert_eq!(
            managed.routes(&catalog, &Identity::Unknown, Some(&PortOwners::default())),
            None
        );
        managed.routes(&catalog, &Identity::Refused, Some(&PortOwners::default())).unwrap();
        assert_eq!(condition(&managed).phase, Phase::Degraded);

        let for_caddy = Managed::new(&held, false)
            .routes(&catalog, &Identity::Unknown, Some(&PortOwners::default()))
            .unwrap();
        assert_eq!(for_caddy[0].tunnel, None);
    }

    #[test]
    fn a_resolver_without_traefik_is_not_healthy() {
        let held = intents([tenant(1, None), app(2, &web("certResolver: le"))]);
        assert_eq!(condition(&Managed::new(&held, false)).phase, Phase::Degraded);
        assert_eq!(condition(&Managed::new(&held, true)).phase, Phase::Progressing);
    }
}
