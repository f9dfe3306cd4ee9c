//! Everything that this node's proxies are to serve.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;

use nomadpaas_shared::certificate::Bundle;
use nomadpaas_shared::edge::Route;
use nomadpaas_shared::model::app::{Options, PathMatch};
use nomadpaas_shared::names::HostPattern;

#[derive(Debug, Default)]
pub struct RouteTable {
    /// The tenants' routes, then those from service meta.
    pub routes: Vec<Arc<Route>>,
    /// Tenants' hosts that an unmanaged service may match too. An unrouted path there gets 404.
    pub reserved: BTreeSet<HostPattern>,
    pub certificates: Vec<Arc<Bundle>>,
}

impl RouteTable {
    /// Sends ACME's plain requests for each TLS host to `responder`, ahead of any redirect.
    pub fn answer_challenges(&mut self, responder: SocketAddr) {
        let needs_answer = |route: &&Arc<Route>| {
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
            tunnel: None,
            ..Route::clone(route)
        });
        self.routes.extend(challenges.map(Arc::new).collect::<Vec<_>>());
    }
}
