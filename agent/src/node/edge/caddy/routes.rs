//! A [`RouteTable`] as Caddy's routes.
//!
//! Caddy replaces `{...}` in most strings. Hosts and paths cannot hold a brace, so they stay text.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use nomadpaas_shared::edge::{Chain, Route};
use nomadpaas_shared::model::app::{HealthCheck, PathMatch, UrlPath};
use nomadpaas_shared::model::chain::SecurityHeaders;
use nomadpaas_shared::names::{HostPattern, NodeName};
use serde::Serialize;
use serde_json::Value;

use crate::node::edge::table::RouteTable;

/// The header that names this node, in each request to a backend and in each response.
const NODE_HEADER: &str = "X-Served-By";

/// Caddy retries on another backend when one cannot be dialled, and retries a `GET` in any case.
const RETRIES: u32 = 3;

/// How long WebSockets stay open after a config reload. By default Caddy closes them at once.
const STREAM_CLOSE_DELAY: Nanos = Nanos(Duration::from_hours(24).as_nanos());

#[derive(Serialize)]
pub struct CaddyRoute<'a> {
    r#match: [Matcher<'a>; 1],
    handle: Vec<Handler<'a>>,
}

#[derive(Default, Serialize)]
struct Matcher<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<[&'a HostPattern; 1]>,
    /// Caddy's plain `path` matcher ignores case.
    #[serde(skip_serializing_if = "Option::is_none")]
    path_regexp: Option<Pattern>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    vars_regexp: BTreeMap<&'static str, Pattern>,
}

#[derive(Serialize)]
struct Pattern {
    pattern: String,
}

#[derive(Serialize)]
#[serde(tag = "handler", rename_all = "snake_case")]
enum Handler<'a> {
    Headers {
        request: HeaderOps,
        response: HeaderOps,
    },
    #[serde(rename = "headers")]
    DefaultHeader {
        response: UnlessPresent,
    },
    Rewrite {
        strip_path_prefix: &'a UrlPath,
    },
    StaticResponse {
        status_code: u16,
        headers: Headers,
    },
    ReverseProxy(Proxy<'a>),
}

type Headers = BTreeMap<&'static str, [String; 1]>;

#[derive(Default, Serialize)]
struct HeaderOps {
    set: Headers,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    delete: Vec<String>,
    /// Applied as the response goes out, so that it replaces the backend's header.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    deferred: bool,
}

/// Sets one header on a response that lacks it.
#[derive(Serialize)]
struct UnlessPresent {
    set: Headers,
    require: MissingHeaders,
}

/// In Caddy's response matcher, a null stands for a header that is not there.
#[derive(Serialize)]
struct MissingHeaders {
    headers: BTreeMap<&'static str, Value>,
}

#[derive(Serialize)]
struct Proxy<'a> {
    upstreams: Vec<Upstream<'a>>,
    load_balancing: LoadBalancing,
    stream_close_delay: Nanos,
    #[serde(skip_serializing_if = "Option::is_none")]
    health_checks: Option<HealthChecks<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    transport: Option<Transport>,
}

#[derive(Serialize)]
struct Upstream<'a> {
    dial: &'a str,
}

#[derive(Serialize)]
struct LoadBalancing {
    selection_policy: Policy,
    retries: u32,
}

#[derive(Serialize)]
#[serde(tag = "policy", rename_all = "snake_case")]
enum Policy {
    RoundRobin,
    Cookie { name: String },
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum HealthChecks<'a> {
    Active { uri: &'a UrlPath, interval: Nanos, timeout: Nanos },
}

#[derive(Serialize)]
#[serde(tag = "protocol", rename_all = "snake_case")]
enum Transport {
    Http { versions: [&'static str; 2] },
}

#[derive(Serialize)]
struct Nanos(u128);

/// Caddy takes the first route that matches. So the tenants' come first, best first, then a 404
/// for the rest of their hosts, and only then anyone else's.
pub fn routes<'a>(
    table: &'a RouteTable,
    others: &'a [Route],
    node: &NodeName,
    tls: bool,
) -> Vec<CaddyRoute<'a>> {
    let ranked = |mut routes: Vec<&'a Route>| {
        routes.sort_by_key(|route| Reverse(route.rank()));
        routes.into_iter().filter_map(move |route| self::route(route, node, tls))
    };
    let (owned, unowned): (Vec<_>, _) =
        table.routes.iter().map(|it| &**it).chain(others).partition(|it| it.chain.is_some());
    ranked(owned).chain(table.reserved.iter().map(reserve)).chain(ranked(unowned)).collect()
}

/// Renders `route` for the HTTPS server if `tls`, or else for HTTP. `None` if not served there.
fn route<'a>(route: &'a Route, node: &NodeName, tls: bool) -> Option<CaddyRoute<'a>> {
    let handle = match (&route.options.tls, tls) {
        (None, false) | (Some(_), true) => forward(route, node),
        (Some(options), false) if options.redirect => {
            let location = "https://{http.request.host}{http.request.uri}".to_owned();
            vec![Handler::StaticResponse {
                status_code: 308,
                headers: [("Location", [location])].into(),
            }]
        }
        _ => return None,
    };
    let path = route.path.path().as_str();
    let end = match route.path {
        PathMatch::Exact(_) => "$",
        PathMatch::Prefix(_) if path.ends_with('/') => "",
        PathMatch::Prefix(_) => "(/|$)",
    };
    let path_regexp =
        (path != "/" || !end.is_empty()).then(|| Pattern { pattern: format!(r"^\Q{path}\E{end}") });
    Some(CaddyRoute {
        r#match: [Matcher { host: Some([&route.host]), path_regexp, ..Matcher::default() }],
        handle,
    })
}

fn forward<'a>(route: &'a Route, node: &NodeName) -> Vec<Handler<'a>> {
    let Route { options, backends, .. } = route;
    let mut handlers = vec![identity(route, node)];
    handlers.extend(security_headers(route));
    if backends.is_empty() {
        handlers.push(answer(503));
        return handlers;
    }
    handlers.extend(
        options.strip_prefix.then(|| Handler::Rewrite { strip_path_prefix: route.path.path() }),
    );
    // Caddy cannot make gRPC's health check.
    let health_check = options.health_check.as_ref().filter(|_| !options.grpc);
    handlers.push(Handler::ReverseProxy(Proxy {
        upstreams: backends.iter().map(|dial| Upstream { dial }).collect(),
        load_balancing: LoadBalancing {
            selection_policy: if options.sticky {
                Policy::Cookie { name: format!("_{}", route.name) }
            } else {
                Policy::RoundRobin
            },
            retries: RETRIES,
        },
        stream_close_delay: STREAM_CLOSE_DELAY,
        health_checks: health_check.map(|HealthCheck { path, interval, timeout }| {
            HealthChecks::Active {
                uri: path,
                interval: Nanos(interval.as_nanos()),
                timeout: Nanos(timeout.as_nanos()),
            }
        }),
        transport: options.grpc.then_some(Transport::Http { versions: ["h2c", "2"] }),
    }));
    handlers
}

/// Sets the headers that name the node and the tenant. Of a tenant's middleware, Caddy gets only
/// these and the security headers: stock Caddy has no rate limit and no circuit breaker.
fn identity(route: &Route, node: &NodeName) -> Handler<'static> {
    let named = || Headers::from([(NODE_HEADER, [node.to_string()])]);
    let mut request = HeaderOps { set: named(), ..HeaderOps::default() };
    let response = HeaderOps { set: named(), deferred: true, ..HeaderOps::default() };
    if let Some(chain) = &route.chain {
        request.set.extend(chain.identity().map(|(name, value)| (name, [value])));
        request.delete.extend(Chain::spoofable_headers());
    }
    Handler::Headers { request, response }
}

/// Adds each security header that the app did not send, which takes one handler for each.
fn security_headers(route: &Route) -> Vec<Handler<'static>> {
    let Some(chain) = &route.chain else { return Vec::new() };
    let SecurityHeaders { hsts_seconds, frame_options, content_type_nosniff, referrer_policy } =
        chain.settings().security_headers;
    let has_hsts = route.options.tls.is_some() && hsts_seconds > 0;
    let headers = [
        ("Strict-Transport-Security", has_hsts.then(|| format!("max-age={hsts_seconds}"))),
        ("X-Frame-Options", frame_options.map(|it| it.to_string())),
        ("X-Content-Type-Options", content_type_nosniff.then(|| "nosniff".to_owned())),
        ("Referrer-Policy", referrer_policy.map(|it| it.to_string())),
    ];
    let handler = |(name, value): (&'static str, Option<String>)| {
        let require = MissingHeaders { headers: [(name, Value::Null)].into() };
        let response = UnlessPresent { set: [(name, [value?])].into(), require };
        Some(Handler::DefaultHeader { response })
    };
    headers.into_iter().filter_map(handler).collect()
}

fn reserve(host: &HostPattern) -> CaddyRoute<'_> {
    let pattern = Pattern { pattern: format!(r"(?i)^{}\.?$", host.regex()) };
    let matcher =
        Matcher { vars_regexp: [("{http.request.host}", pattern)].into(), ..Matcher::default() };
    CaddyRoute { r#match: [matcher], handle: vec![answer(404)] }
}

fn answer(status_code: u16) -> Handler<'static> {
    Handler::StaticResponse { status_code, headers: Headers::new() }
}
