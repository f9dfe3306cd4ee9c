//! The routers from tags that a [`Route`] can stand for, so that another proxy can serve them.

use std::sync::Arc;

use nomadpaas_shared::edge::Route;
use nomadpaas_shared::model::app::{Options, PathMatch, Tls};
use nomadpaas_shared::names::HostPattern;
use serde_json::{Value, json};

use super::definition::{Definitions, Key, Role, texts};
use super::meta::whole_host;
use super::tenants::Tenants;
use super::{names, router};
use crate::model::catalog::Host;
use crate::model::traefik::Protocol;
use crate::model::traefik::rule::Rule;

/// One service's routes, which are not yet named.
#[derive(Default)]
pub struct Translation {
    pub routes: Vec<Route>,
    /// Whether some router could not be expressed as a [`Route`].
    pub is_partial: bool,
}

pub fn translate(definitions: &Definitions, tenants: &Tenants) -> Translation {
    let mut translation = Translation::default();
    for (key, router) in definitions.iter().filter(|(key, _)| key.role == Role::Router) {
        if key.protocol != Protocol::Http {
            translation.is_partial = true;
            continue;
        }
        // A refused router is already reported by its service's fragment.
        let Ok(rule) = router::admit(&mut router.clone(), key.protocol, tenants) else { continue };
        match routes(router, &rule, definitions) {
            Some(routes) => translation.routes.extend(routes),
            None => translation.is_partial = true,
        }
    }
    translation
}

fn routes(router: &Value, rule: &Rule, definitions: &Definitions) -> Option<Vec<Route>> {
    let defined =
        |role, name: &str| definitions.get(&Key::new(Protocol::Http, role, names::local(name)));
    has_only(router, &["entryPoints", "middlewares", "rule", "ruleSyntax", "service", "tls"])?;
    let tls = if let Some(settings) = router.get("tls") { Some(tls(settings)?) } else { None };
    router::listens_on(router, if tls.is_some() { "websecure" } else { "web" }).then_some(())?;

    let (hosts, paths) = match rule {
        Rule::All(both) => match both.as_slice() {
            [a, b] => hosts(a).zip(paths(b)).or_else(|| hosts(b).zip(paths(a)))?,
            _ => return None,
        },
        rule => (hosts(rule)?, vec![whole_host()]),
    };
    let strip_prefix = match (&*texts(&router["middlewares"]).collect::<Vec<_>>(), &*paths) {
        ([], _) => false,
        ([name], [PathMatch::Prefix(prefix)]) => {
            let strip = json!({"stripPrefix": {"prefixes": [prefix]}});
            (*defined(Role::Middleware, name)? == strip).then_some(true)?
        }
        _ => return None,
    };
    let (backends, grpc) = backends(defined(Role::Service, router["service"].as_str()?)?)?;

    let options = Options { tls, strip_prefix, grpc, ..Options::default() };
    let pairs = hosts.iter().flat_map(|host| paths.iter().map(move |path| (host, path)));
    let route = |(host, path): (&HostPattern, &PathMatch)| Route {
        name: String::new(),
        host: host.clone(),
        path: path.clone(),
        options: options.clone(),
        backends: Arc::clone(&backends),
        chain: None,
        tunnel: None,
    };
    Some(pairs.map(route).collect())
}

fn has_only(record: &Value, fields: &[&str]) -> Option<()> {
    record.as_object()?.keys().all(|field| fields.contains(&field.as_str())).then_some(())
}

fn tls(settings: &Value) -> Option<Tls> {
    has_only(settings, &["certResolver"])?;
    let cert_resolver = texts(&settings["certResolver"]).next().map(str::parse).transpose().ok()?;
    Some(Tls { redirect: false, cert_resolver })
}

/// Reads each of the matchers that `||` joins.
fn alternatives<T>(rule: &Rule, read: fn(&str, &str) -> Option<T>) -> Option<Vec<T>> {
    match rule {
        Rule::Matcher(name, arguments) => Some(vec![read(name, arguments.first()?)?]),
        Rule::Any(rules) => {
            let each: Option<Vec<_>> = rules.iter().map(|rule| alternatives(rule, read)).collect();
            Some(each?.into_iter().flatten().collect())
        }
        Rule::Not(_) | Rule::All(_) => None,
    }
}

fn hosts(rule: &Rule) -> Option<Vec<HostPattern>> {
    alternatives(rule, |matcher, host| host.parse().ok().filter(|_| matcher == "Host"))
}

fn paths(rule: &Rule) -> Option<Vec<PathMatch>> {
    alternatives(rule, |matcher, path| match matcher {
        "Path" => path.parse().ok().map(PathMatch::Exact),
        "PathPrefix" => path.parse().ok().map(PathMatch::Prefix),
        _ => None,
    })
}

/// Each `host:port`, and whether they speak HTTP/2 without TLS.
fn backends(service: &Value) -> Option<(Arc<[String]>, bool)> {
    has_only(service, &["loadBalancer"])?;
    has_only(&service["loadBalancer"], &["servers"])?;
    let servers = service["loadBalancer"]["servers"].as_array()?;
    let all_with = |scheme: &str| {
        let address = |server: &Value| {
            has_only(server, &["url"])?;
            let (host, port) = server["url"].as_str()?.strip_prefix(scheme)?.rsplit_once(':')?;
            let host = Host::parse(host.trim_matches(['[', ']']))?;
            Some(host.with_port(port.parse().ok()?))
        };
        servers.iter().map(address).collect::<Option<Arc<[_]>>>()
    };
    all_with("http://").map(|it| (it, false)).or_else(|| Some((all_with("h2c://")?, true)))
}
