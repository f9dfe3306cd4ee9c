//! One app's routes, each bound to its service, and the status that they give the app.

use std::collections::BTreeMap;
use std::sync::Arc;

use nomadpaas_shared::edge::{Chain, Route, Tunnel, traefik};
use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::app::PathMatch;
use nomadpaas_shared::model::intent::AppIntent;
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::{AppId, HostPattern, JobId, PortName, ServiceName};
use nomadpaas_shared::translate;

use crate::model::catalog::Catalog;
use crate::model::local::Adjustments;
use crate::node::edge::verification;
use crate::node::ports::Replica;

pub const NONE_PASSING: &str = "has no passing instance";
const NO_MESH_CERTIFICATE: &str = "is in the mesh, and Consul gives the edge no certificate for \
                                   the mesh; an operator can see why with `nomadpaas-agent \
                                   status`";
const NONE_VERIFIED: &str = "has no passing instance at an address and port that Nomad gave to \
                             this environment; the edge uses no others";
const NONE_REGISTERED: &str =
    "is served without health checks, by replicas that are missing from Consul";

pub struct App {
    pub id: AppId,
    pub version: Version,
    pub bindings: Box<[Binding]>,
    /// A problem that no change in the catalog can fix, such as a host conflict.
    pub problem: Option<Box<Condition>>,
}

/// A route, and the service behind it.
#[expect(clippy::struct_excessive_bools, reason = "they are independent of each other")]
pub struct Binding {
    pub route: Arc<Route>,
    pub service: ServiceName,
    /// The job that registers the service, and the label of its port there.
    pub job: JobId,
    port: Option<PortName>,
    pub may_be_idle: bool,
    /// Whether the proxy calls the service through its Connect sidecars.
    pub is_meshed: bool,
    pub rule: String,
    /// The route is new, and nothing has served it yet.
    pub is_new: bool,
    /// The route was served over plain HTTP, and has been given TLS but no certificate yet.
    pub was_plain: bool,
    /// The service that gets the requests until this one is ready for them.
    pub previous: Option<String>,
    /// What the status says if the service has no backend.
    pub no_backend_reason: &'static str,
}

/// The app that owns each host and path, and the services whose app lost one to another.
#[derive(Default)]
pub struct Owners<'a> {
    apps: BTreeMap<(&'a HostPattern, &'a PathMatch), &'a AppId>,
    pub outranked: Vec<(ServiceName, String)>,
}

impl App {
    pub fn new<'a>(
        version: Version,
        (app, adjustments): (&'a AppIntent, Option<&Adjustments>),
        chain: &Arc<Chain>,
        has_traefik: bool,
        owners: &mut Owners<'a>,
    ) -> Self {
        let (mut bindings, mut problem) = (Vec::new(), None);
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
                    problem = Some(route_condition(
                        Phase::Failed,
                        &route,
                        "is served by a newer app that has the same host and path; change the \
                         ingress of one of them",
                    ));
                    continue;
                }
                let tls = ingress.options.tls.as_ref();
                if !has_traefik && tls.is_some_and(|tls| tls.cert_resolver.is_some()) {
                    let what = "names a certResolver, which Caddy does not have; use `tls: true`";
                    problem.get_or_insert_with(|| route_condition(Phase::Degraded, &route, what));
                }
                let is_meshed = has_traefik && crate::model::mesh::covers(component, ingress);
                bindings.push(Binding {
                    route: Arc::new(route),
                    service,
                    job: app.id.job(&component.name),
                    port: component.tcp_port(ingress.port).map(|it| it.name.clone()),
                    may_be_idle,
                    is_meshed,
                    rule,
                    is_new: false,
                    was_plain: false,
                    previous: None,
                    no_backend_reason: NONE_PASSING,
                });
            }
        }
        Self {
            id: app.id.clone(),
            version,
            bindings: bindings.into(),
            problem: problem.map(Box::new),
        }
    }

    pub fn condition(&self) -> Condition {
        if let Some(problem) = &self.problem {
            return Condition::clone(problem);
        }
        let is_unserved =
            |it: &&Binding| it.route.tunnelled_backends().is_empty() && !it.may_be_idle;
        if let Some(it) = self.bindings.iter().find(is_unserved) {
            if it.is_meshed && it.route.peer().is_none() {
                return route_condition(Phase::Degraded, &it.route, NO_MESH_CERTIFICATE);
            }
            return route_condition(Phase::Progressing, &it.route, it.no_backend_reason);
        }
        let handover = self.bindings.iter().find_map(|it| {
            let what = format!("is still served by {}", it.previous.as_ref()?);
            Some(route_condition(Phase::Progressing, &it.route, &what))
        });
        let plain = self.bindings.iter().find(|it| it.was_plain).map(|it| {
            route_condition(
                Phase::Healthy,
                &it.route,
                "is on plain HTTP until it has a certificate",
            )
        });
        handover.or(plain).unwrap_or_else(|| Condition::new(Phase::Healthy, "routed"))
    }
}

impl Binding {
    /// The route while its service has no passing instance. It leads to those of the `healthy`
    /// replicas that the catalog lacks altogether, as it does after Consul was restored or wiped.
    pub fn without_instances(&mut self, catalog: &Catalog, healthy: &[Replica]) -> Arc<Route> {
        let service = self.service.as_str();
        if self.route.backends.is_empty() && !catalog.backends(service).is_empty() {
            self.no_backend_reason = NONE_VERIFIED;
        }
        // The replicas may be from before a new route, and have yet to register its service.
        let Some(port) = self.port.as_ref().filter(|_| !self.is_new) else {
            return Arc::clone(&self.route);
        };
        let missing = |label: &str| verification::unregistered(catalog, service, healthy, label);
        let mut route = Route::clone(&self.route);
        if route.backends.is_empty() {
            route.backends = missing(port.as_str());
        }
        // With no mesh certificate there is no peer, so the tunnel stays empty and answers 503.
        if let Some(peer) = route.peer().cloned() {
            let backends = missing(&format!("connect-proxy-{service}"));
            route.tunnel = Some(Tunnel { backends, peer: Some(peer) }.into());
        }
        if !route.tunnelled_backends().is_empty() {
            self.no_backend_reason = NONE_REGISTERED;
        }
        Arc::new(route)
    }
}

fn route_condition(phase: Phase, route: &Route, what: &str) -> Condition {
    Condition::new(phase, format!("{}{} {what}", route.host, route.path.path()))
}
