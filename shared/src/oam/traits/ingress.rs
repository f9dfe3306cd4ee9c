//! Routes from the edge: the native `ingress`, and KubeVela's `ingress` and `gateway`.

use std::time::Duration;

use crate::model::app::{HealthCheck, Ingress, Options, PathMatch, Protocol, Tls, UrlPath};
use crate::model::chain::{CircuitBreaker, Percent, RateLimit};
use crate::names::HostPattern;
use crate::oam::diagnostic::Report;
use crate::oam::draft::Draft;
use crate::oam::field::Field;
use crate::oam::object::Object;
use crate::oam::protection;

/// Each is a router on every node of the cluster.
const MAX_ROUTES: usize = 64;

/// Reads the native and KubeVela's keys alike, since no key means different things in the two.
pub(super) fn ingress<'a>(properties: &mut Object<'a>, draft: &mut Draft<'a>) {
    refuse_lost_protections(properties);
    let hosts = hosts(properties);
    let options = options(properties);
    let types = [("ImplementationSpecific", false), ("Prefix", false), ("Exact", true)];
    let exact = properties.choice("pathType", &types).unwrap_or(false);
    properties.skip(&["name"]);
    properties.ignore(
        &["class", "classInSpec", "gatewayHost", "annotations", "labels"],
        "it is for a Kubernetes ingress controller",
    );
    properties.forbid(&["existingServiceName"], "put the trait on the component that answers");

    let routes = routes(properties, draft);
    let kind = &draft.component.kind;
    if kind.is_batch() {
        let kind = kind.name();
        return properties
            .field
            .error(format_args!("a {kind} serves no requests; use a webservice"));
    }
    if draft.hosts.len() + routes.len() * hosts.len() > MAX_ROUTES {
        return properties.field.error(format_args!("a component has at most {MAX_ROUTES} routes"));
    }
    for (host, field) in hosts {
        for (path, port) in routes.iter().cloned() {
            let path = if exact { PathMatch::Exact(path) } else { PathMatch::Prefix(path) };
            draft.component.ingresses.push(Ingress {
                host: host.clone(),
                path,
                port,
                options: options.clone(),
            });
            draft.hosts.push(field);
        }
    }
}

/// Refuses settings that would restrict a route elsewhere. Ignoring one would leave it public.
fn refuse_lost_protections(properties: &mut Object) {
    properties.deny_unknown_if_new();
    for key in ["annotations", "labels"] {
        protection::check_proxy_settings(properties.find(key));
    }
    if let Some(class) = properties.find("class") {
        protection::check_proxy_setting("class", class);
    }
}

/// Each valid host with its position. With no host given, one `None` for the hub to fill in.
fn hosts<'a>(properties: &mut Object<'a>) -> Vec<(Option<HostPattern>, Field<'a>)> {
    let fields = match ["host", "domain", "hosts"].map(|key| properties.warn_if_empty(key)) {
        [None, None, None] => return vec![(None, properties.field)],
        [Some(host), None, None] | [None, Some(host), None] => vec![host],
        [None, None, Some(list)] => list.at_most(MAX_ROUTES),
        [_, _, Some(second)] | [_, Some(second), None] => {
            return second
                .refuse("give only one of `host`, `hosts` and `domain`")
                .unwrap_or_default();
        }
    };
    fields.into_iter().filter_map(|field| Some((Some(field.read()?), field))).collect()
}

fn options(properties: &mut Object) -> Options {
    let (asked, cert_resolver) = (properties.optional("tls"), properties.optional("certResolver"));
    let secret = properties.get("secretName");
    if let Some(field) = secret {
        field.warn("this turns TLS on, but the edge uses its own certificate for the host");
    }
    let redirect = properties.optional("httpsRedirect");
    let is_implied = secret.is_some() || cert_resolver.is_some() || redirect == Some(true);
    if asked == Some(false) && is_implied {
        properties.field.at("tls").error(
            "`certResolver`, `secretName` and `httpsRedirect` need TLS; remove them or this",
        );
    }
    Options {
        tls: (is_implied || asked == Some(true))
            .then(|| Tls { redirect: redirect.unwrap_or(true), cert_resolver }),
        sticky: properties.or_default("sticky"),
        strip_prefix: properties.or_default("stripPrefix"),
        grpc: properties
            .choice("protocol", &[("http", false), ("websocket", false), ("grpc", true)])
            .unwrap_or(false),
        health_check: properties.get("healthCheck").and_then(health_check),
        rate_limit: properties
            .warn_if_null("rateLimit")
            .and_then(|it| it.strict_if_new(rate_limit)),
        circuit_breaker: properties
            .warn_if_null("circuitBreaker")
            .and_then(|it| it.strict_if_new(circuit_breaker)),
    }
}

fn rate_limit(field: Field<'_>) -> Option<RateLimit> {
    let usual = RateLimit::on();
    switch(field, usual, "{average: 100, period: 1m}", |limit| {
        let period = limit.warn_if_null("period").and_then(|field| {
            let period =
                Some(field.read::<Duration>()?).filter(|it| RateLimit::PERIODS.contains(it));
            period.or_else(|| field.expected("a period from 1ms to 24h"))
        });
        RateLimit {
            average: limit.number("average", 0..=u32::MAX).unwrap_or(usual.average),
            period: period.unwrap_or(usual.period),
            burst: limit.number("burst", 0..=u32::MAX).unwrap_or(usual.burst),
        }
    })
}

fn circuit_breaker(field: Field<'_>) -> Option<CircuitBreaker> {
    let usual = CircuitBreaker::on();
    switch(field, usual, "{serverErrorPercent: 50}", |breaker| {
        let mut percent = |key| Percent::try_from(breaker.number(key, 0..=100_u8)?).ok();
        CircuitBreaker {
            network_error_percent: percent("networkErrorPercent")
                .unwrap_or(usual.network_error_percent),
            server_error_percent: percent("serverErrorPercent")
                .unwrap_or(usual.server_error_percent),
        }
    })
}

/// Reads `true` as `on`, `false` as the default, and a map with `read`. An error shows `example`.
fn switch<T: Default>(
    field: Field<'_>,
    on: T,
    example: &str,
    read: impl Fn(&mut Object) -> T,
) -> Option<T> {
    if field.is_map() {
        return field.object(|map| {
            map.deny_unknown_keys();
            Some(read(map))
        });
    }
    let is_on = Field::new(field.node, &Report::default()).read();
    let value = is_on.map(|is_on| if is_on { on } else { T::default() });
    value.or_else(|| field.expected(format_args!("true, false or a map such as {example}")))
}

/// `true` for the defaults, or a map of what differs from them.
fn health_check(field: Field<'_>) -> Option<HealthCheck> {
    let default = HealthCheck::default();
    if !field.is_map() {
        return field.read::<bool>()?.then_some(default);
    }
    field.object(|check| {
        let mut duration = |key| {
            let field = check.get(key)?;
            // Every node makes this check of every replica.
            let duration = Some(field.read()?).filter(|it| *it >= Duration::from_millis(100));
            duration.or_else(|| field.expected("at least 100ms"))
        };
        let interval = duration("interval").unwrap_or(default.interval);
        let timeout = duration("timeout").unwrap_or(default.timeout.min(interval));
        Some(HealthCheck {
            path: check.optional("path").unwrap_or(default.path),
            interval,
            timeout,
        })
    })
}

/// KubeVela's map of paths to ports, or else the one native path and port.
fn routes(properties: &mut Object, draft: &mut Draft) -> Vec<(UrlPath, u16)> {
    let (prefix, port) = (properties.get("pathPrefix"), properties.get("port"));
    if let Some(http) = properties.get("http").filter(|http| !http.node.is_empty()) {
        if let Some(native) = prefix.or(port) {
            native.error("`http` gives the paths and ports already; remove one or the other");
        }
        let mut entries = http.entries();
        entries.sort_by_key(|(path, _)| *path);
        let route = |(path, port): (&str, Field)| port.convert(path).zip(draft.resolve_port(port));
        return entries.into_iter().filter_map(route).collect();
    }
    let path = prefix.map_or(Some(UrlPath::root()), Field::read);
    let first = draft.component.ports.iter().find(|port| port.protocol == Protocol::Tcp);
    let port = match (port, first) {
        (Some(port), _) => draft.resolve_port(port),
        (None, Some(first)) => Some(first.number),
        // The component's type could not be read, and so neither could its ports.
        (None, None) if draft.component.tasks.is_empty() => None,
        (None, None) => properties
            .field
            .refuse("there is no TCP port to route to; list one under the component's `ports`"),
    };
    path.zip(port).into_iter().collect()
}
