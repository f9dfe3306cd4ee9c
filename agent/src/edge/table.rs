//! Everything that this node's proxies are to serve.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;

use nomadpaas_shared::edge::{Chain, Options, Route};
use nomadpaas_shared::model::app::PathMatch;
use nomadpaas_shared::model::intent::AppIntent;
use nomadpaas_shared::model::status::{Condition, Phase, Status, Subject};
use nomadpaas_shared::names::{HostPattern, Hostname};
use nomadpaas_shared::translate;

use super::catalog::Catalog;
use super::certificates::Certificate;
use crate::intents::Intents;

#[derive(Debug, Default)]
pub struct Table {
    /// The tenants' routes, then those from service meta.
    pub routes: Vec<Route>,
    /// The tenants' domains, under which nobody else gets a request.
    pub domains: BTreeSet<Hostname>,
    pub certificates: Vec<Arc<Certificate>>,
    /// How each app's routes are doing, once a proxy has them.
    pub statuses: BTreeMap<Subject, Status>,
}

impl Table {
    pub fn new(intents: &Intents, catalog: &Catalog) -> Self {
        let domains = intents.tenants().map(|tenant| tenant.domain.clone()).collect();
        let mut table = Self { domains, ..Self::default() };
        let mut chains = BTreeMap::new();
        for (version, app, tenant) in intents.running() {
            let chain = chains
                .entry((&app.id.tenant, &app.id.env))
                .or_insert_with(|| Arc::new(Chain::new(&app.id.env_id(), Some(tenant))));
            if let Some(condition) = table.add(app, chain, catalog) {
                table
                    .statuses
                    .insert(Subject::Routes(app.id.clone()), Status::new(version, condition));
            }
        }
        table
    }

    /// Sends ACME's plain requests for each TLS host to `responder`, ahead of any redirect.
    pub fn answer_challenges(&mut self, responder: SocketAddr) {
        let needs_answer = |route: &&Route| {
            let is_ours = route.options.tls.as_ref().is_some_and(|tls| tls.cert_resolver.is_none());
            is_ours && matches!(route.host, HostPattern::Exact(_))
        };
        let by_host: BTreeMap<_, _> =
            self.routes.iter().filter(needs_answer).map(|it| (&it.host, it)).collect();
        let path = PathMatch::Prefix("/.well-known/acme-challenge/".parse().expect("it is a path"));
        let backends: Arc<[String]> = [responder.to_string()].into();
        let challenges = by_host.into_values().map(|route| Route {
            name: format!("{}---acme", route.name),
            path: path.clone(),
            options: Options::default(),
            backends: Arc::clone(&backends),
            ..route.clone()
        });
        self.routes.extend(challenges.collect::<Vec<_>>());
    }

    /// `None` for an app with no route.
    fn add(&mut self, app: &AppIntent, chain: &Arc<Chain>, catalog: &Catalog) -> Option<Condition> {
        let (before, mut unserved) = (self.routes.len(), None);
        for component in &app.components {
            let may_be_idle =
                component.scale.auto.map_or(component.scale.replicas, |auto| auto.min) == 0;
            for (index, ingress) in component.ingresses.iter().enumerate() {
                let backends =
                    catalog.backends(translate::backend(&app.id, component, ingress).as_str());
                let Some(route) = Route::of_ingress((&app.id, component, index), chain, backends)
                else {
                    continue;
                };
                if route.backends.is_empty() && !may_be_idle {
                    unserved = Some(format!(
                        "{}{} has no passing instance",
                        route.host,
                        route.path.path()
                    ));
                }
                self.routes.push(route);
            }
        }
        (self.routes.len() > before).then(|| match unserved {
            Some(message) => Condition::new(Phase::Progressing, message),
            None => Condition::new(Phase::Healthy, "routed"),
        })
    }
}
