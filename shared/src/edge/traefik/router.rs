//! A [`Route`] as Traefik's routers and services.

use std::collections::BTreeSet;

use secrecy::ExposeSecret;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::breaker::PassiveCheck;
use super::middleware::{Middleware, Millis};
use super::{Dynamic, TENANT_PRIORITY, entry};
use crate::edge::{Peer, Route};
use crate::model::app::{HealthCheck, Label, Options, PathMatch, UrlPath};
use crate::names::HostPattern;

/// Traefik's built-in service, for routers whose middleware does all the answering.
const NOOP_SERVICE: &str = "noop@internal";

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
struct Router<'a> {
    /// Empty means every entry point.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    entry_points: &'a [&'a str],
    rule: &'a str,
    priority: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    middlewares: Vec<String>,
    service: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    tls: Option<RouterTls<'a>>,
}

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct RouterTls<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    cert_resolver: Option<&'a Label>,
    /// Traefik finds the names to certify in `Host` rules, and a wildcard has none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    domains: Vec<Domain<'a>>,
}

#[derive(Clone, Serialize)]
struct Domain<'a> {
    main: &'a HostPattern,
}

#[serde_with::skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Service<'a> {
    LoadBalancer {
        /// If this is empty, Traefik answers 503.
        servers: Vec<Server>,
        sticky: Option<Sticky>,
        health_check: Option<Probe<'a>>,
        passive_health_check: Option<PassiveCheck>,
        servers_transport: Option<&'a str>,
    },
}

#[derive(Serialize)]
struct Server {
    url: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Sticky {
    Cookie { http_only: bool, secure: bool },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Probe<'a> {
    /// Always false: the proxy calls from the node, so a redirect could lead it past the firewall.
    follow_redirects: bool,
    mode: &'static str,
    path: &'a UrlPath,
    interval: Millis,
    timeout: Millis,
}

impl Dynamic {
    pub fn add_route(&mut self, route: &Route) {
        let shared = route.chain.as_ref().map_or("", |chain| chain.namespace.as_str());
        self.add_route_as(route, &route.name, shared);
    }

    /// Adds a route. Its own definitions are named after `name`, and its chain's after `shared`.
    pub(super) fn add_route_as(&mut self, route: &Route, name: &str, shared: &str) {
        let mut middlewares = Vec::new();
        let mut passive_check = None;
        if let Some(chain) = &route.chain {
            middlewares = self.add_chain(chain, &route.options, name, shared);
            let breaker = route.options.over(chain.settings()).circuit_breaker;
            passive_check = PassiveCheck::of(breaker).filter(|_| self.has_passive_checks);
        }
        if route.options.strip_prefix {
            let strip = || Middleware::StripPrefix { prefixes: [route.path.path()] };
            middlewares.push(self.middleware(format!("{name}---strip"), strip));
        }

        if route.is_retried() {
            middlewares
                .push(self.middleware("nomadpaas_retry".into(), || Middleware::NEXT_BACKEND));
        }

        let tls = route.options.tls.as_ref();
        let router = Router {
            entry_points: if tls.is_some() { &["websecure"] } else { &["web"] },
            rule: &rule(&route.host, &route.path),
            priority: route.rank() + if route.chain.is_some() { TENANT_PRIORITY } else { 0 },
            middlewares,
            service: name,
            tls: tls.map(|tls| {
                let is_unnamed =
                    tls.cert_resolver.is_some() && matches!(route.host, HostPattern::Wildcard(_));
                let domains =
                    is_unnamed.then_some(Domain { main: &route.host }).into_iter().collect();
                RouterTls { cert_resolver: tls.cert_resolver.as_ref(), domains }
            }),
        };
        if tls.is_some_and(|tls| tls.redirect) {
            let middlewares =
                vec![self.middleware("nomadpaas_https".into(), || Middleware::TO_HTTPS)];
            let plain = Router {
                entry_points: &["web"],
                middlewares,
                service: NOOP_SERVICE,
                tls: None,
                ..router
            };
            self.http.routers.insert(format!("{name}---plain"), entry(&plain));
        }
        self.http.routers.insert(name.to_owned(), entry(&router));
        self.http.services.insert(name.to_owned(), entry(&service(route, name, passive_check)));
        match route.peer().map(|peer| entry(&Transport::new(peer, &route.options))) {
            Some(transport) => self.http.transports.insert(name.to_owned(), transport),
            None => self.http.transports.remove(name),
        };
    }

    /// Adds routers that answer 404 on `hosts` where no tenant's route matches, so that no other
    /// router gets those requests. Call it last: it reads the other routers' entry points.
    pub fn reserve<'a>(&mut self, hosts: impl IntoIterator<Item = &'a HostPattern>) {
        // One pattern, because Traefik compiles each anew at every reload and tries each in turn.
        let hosts: Vec<_> = hosts.into_iter().map(HostPattern::regex).collect();
        if hosts.is_empty() {
            return;
        }
        let plain = Router {
            entry_points: &[],
            rule: &format!(r"HostRegexp(`^({})\.?$`)", hosts.join("|")),
            priority: TENANT_PRIORITY,
            middlewares: vec![
                self.middleware("nomadpaas_not-found".into(), || Middleware::NOT_FOUND),
            ],
            service: NOOP_SERVICE,
            tls: None,
        };
        let secured = self.secured_entry_points();
        let secured: Vec<_> = secured.iter().map(String::as_str).collect();
        let secure =
            Router { entry_points: &secured, tls: Some(RouterTls::default()), ..plain.clone() };
        self.http.routers.insert("nomadpaas_rest".into(), entry(&plain));
        self.http.routers.insert("nomadpaas_rest-tls".into(), entry(&secure));
    }

    /// The entry points on which some HTTP router has TLS; empty means all. TLS must not be added
    /// to others: Traefik would wait for the client to speak first, which hangs MySQL.
    fn secured_entry_points(&self) -> BTreeSet<String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Listening {
            #[serde(default)]
            entry_points: Vec<String>,
            tls: Option<IgnoredAny>,
        }
        let candidates =
            self.http.routers.values().filter(|router| router.get().contains(r#""tls""#));
        let routers =
            candidates.filter_map(|router| serde_json::from_str::<Listening>(router.get()).ok());
        let mut secured = BTreeSet::from(["websecure".to_owned()]);
        for router in routers.filter(|router| router.tls.is_some()) {
            if router.entry_points.is_empty() {
                return BTreeSet::new();
            }
            secured.extend(router.entry_points);
        }
        secured
    }
}

/// The rule that matches a route's requests. Two routes are the same if their rules are.
pub fn rule(host: &HostPattern, path: &PathMatch) -> String {
    let host = match host {
        HostPattern::Exact(host) => format!("Host(`{host}`)"),
        HostPattern::Wildcard(_) => format!(r"HostRegexp(`^{}\.?$`)", host.regex()),
    };
    match (path, path.path().as_str()) {
        (PathMatch::Exact(_), path) => format!("{host} && Path(`{path}`)"),
        (PathMatch::Prefix(_), "/") => host,
        (PathMatch::Prefix(_), path) if path.ends_with('/') => {
            format!("{host} && PathPrefix(`{path}`)")
        }
        // Traefik's own prefix would let /api take /apiary too.
        (PathMatch::Prefix(_), path) => {
            format!("{host} && (Path(`{path}`) || PathPrefix(`{path}/`))")
        }
    }
}

fn service<'a>(
    route: &'a Route,
    name: &'a str,
    passive_health_check: Option<PassiveCheck>,
) -> Service<'a> {
    let options = &route.options;
    let (plain, mode) = if options.grpc { ("h2c", "grpc") } else { ("http", "http") };
    let scheme = if route.peer().is_some() { "https" } else { plain };
    Service::LoadBalancer {
        passive_health_check,
        servers_transport: route.peer().map(|_| name),
        servers: route
            .tunnelled_backends()
            .iter()
            .map(|backend| Server { url: format!("{scheme}://{backend}") })
            .collect(),
        sticky: options
            .sticky
            .then_some(Sticky::Cookie { http_only: true, secure: options.tls.is_some() }),
        health_check: options.health_check.as_ref().map(
            |HealthCheck { path, interval, timeout }| Probe {
                follow_redirects: false,
                mode,
                path,
                interval: Millis(*interval),
                timeout: Millis(*timeout),
            },
        ),
    }
}

/// Mutual TLS from Traefik to a service's sidecars.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Transport<'a> {
    server_name: &'a str,
    /// A sidecar's certificate names no host. With `peerCertURI`, Traefik still checks the chain.
    insecure_skip_verify: bool,
    #[serde(rename = "peerCertURI")]
    peer_cert_uri: String,
    #[serde(rename = "rootCAs")]
    root_cas: &'a [String],
    certificates: [KeyPair<'a>; 1],
    /// Consul's proxy offers HTTP/2 whatever the app behind it speaks.
    #[serde(rename = "disableHTTP2")]
    disable_http2: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct KeyPair<'a> {
    cert_file: &'a str,
    key_file: &'a str,
}

impl<'a> Transport<'a> {
    fn new(Peer { service, client }: &'a Peer, options: &Options) -> Self {
        Self {
            server_name: service,
            insecure_skip_verify: true,
            peer_cert_uri: format!("{}{service}", client.id_prefix),
            root_cas: &client.roots,
            certificates: [KeyPair {
                cert_file: &client.chain,
                key_file: client.key.expose_secret(),
            }],
            disable_http2: !options.grpc,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_host_is_reserved_over_tls_only_where_some_router_has_tls() {
        for (other, expected) in [
            (json!({"entryPoints": ["mysql"], "rule": "tls"}), json!(["websecure"])),
            (json!({"entryPoints": ["admin"], "tls": {}}), json!(["admin", "websecure"])),
            (json!({"tls": {}}), Value::Null),
        ] {
            let mut dynamic = Dynamic::default();
            dynamic.http.routers.insert("tag_other".into(), entry(&other));
            dynamic.reserve([&"acme.test".parse().unwrap()]);
            let routers = json!(dynamic.http.routers);
            assert_eq!(routers["nomadpaas_rest-tls"]["entryPoints"], expected);
        }
    }
}
