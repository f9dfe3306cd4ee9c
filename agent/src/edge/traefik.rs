//! Routes as a file for Traefik's file provider.
//!
//! One bad file stops Traefik from loading any, and it runs each through Go's template engine. So
//! the file is built from types, has no empty section, and holds only text that was checked.

use std::collections::BTreeMap;

use nomadpaas_shared::model::app::PathMatch;
use serde::Serialize;

use super::routes::Route;

/// Traefik's default priority is a rule's length, so this is above every router that sets none.
const TENANT_PRIORITY: usize = 1_000_000;

#[derive(Serialize)]
struct File<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    http: Option<Http<'a>>,
}

#[derive(Serialize)]
struct Http<'a> {
    routers: BTreeMap<&'a str, Router<'a>>,
    services: BTreeMap<&'a str, Service>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Router<'a> {
    entry_points: [&'static str; 1],
    rule: String,
    priority: usize,
    service: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    tls: Option<Tls>,
}

#[derive(Serialize)]
struct Tls {}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Service {
    load_balancer: LoadBalancer,
}

#[derive(Serialize)]
struct LoadBalancer {
    /// With none, Traefik answers 503.
    servers: Vec<Server>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sticky: Option<Sticky>,
}

#[derive(Serialize)]
struct Server {
    url: String,
}

#[derive(Serialize)]
struct Sticky {
    cookie: Cookie,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Cookie {
    http_only: bool,
    secure: bool,
}

/// JSON, which is also YAML. Equal routes give equal bytes.
pub fn render(routes: &[Route<'_>]) -> Vec<u8> {
    let http = (!routes.is_empty()).then(|| Http {
        routers: routes.iter().map(|route| (&*route.name, router(route))).collect(),
        services: routes.iter().map(|route| (&*route.name, service(route))).collect(),
    });
    let mut bytes = serde_json::to_vec_pretty(&File { http }).expect("the keys are strings");
    bytes.push(b'\n');
    bytes
}

fn router<'a>(route: &'a Route<'_>) -> Router<'a> {
    let (host, path) = (route.host, route.path.path().as_str());
    let rule = match route.path {
        PathMatch::Exact(_) => format!("Host(`{host}`) && Path(`{path}`)"),
        PathMatch::Prefix(_) if path == "/" => format!("Host(`{host}`)"),
        PathMatch::Prefix(_) if path.ends_with('/') => {
            format!("Host(`{host}`) && PathPrefix(`{path}`)")
        }
        // Traefik's own prefix would let /api take /apiary too.
        PathMatch::Prefix(_) => {
            format!("Host(`{host}`) && (Path(`{path}`) || PathPrefix(`{path}/`))")
        }
    };
    Router {
        entry_points: [if route.tls { "websecure" } else { "web" }],
        rule,
        // The longer path wins, and between equal ones the exact.
        priority: TENANT_PRIORITY
            + 2 * path.len()
            + usize::from(matches!(route.path, PathMatch::Exact(_))),
        service: &route.name,
        tls: route.tls.then_some(Tls {}),
    }
}

fn service(route: &Route<'_>) -> Service {
    let servers =
        route.backends.into_iter().flatten().map(|it| Server { url: format!("http://{it}") });
    let sticky =
        route.sticky.then_some(Sticky { cookie: Cookie { http_only: true, secure: route.tls } });
    Service { load_balancer: LoadBalancer { servers: servers.collect(), sticky } }
}

#[cfg(test)]
mod tests {
    use nomadpaas_shared::model::intent::Body;

    use super::*;
    use crate::edge::catalog::Catalog;
    use crate::edge::routes;
    use crate::fixtures::{app, check, instance};

    #[test]
    fn no_routes_make_a_file_with_no_sections() {
        assert_eq!(render(&[]), b"{}\n");
    }

    #[test]
    fn a_route_is_written_with_or_without_backends() {
        let intent = app(
            1,
            "{name: web, type: webservice, properties: {image: 'a:1', ports: [{port: 80}]},
              traits: [{type: ingress, properties: {host: shop.acme.test}}]},
             {name: api, type: webservice, properties: {image: 'a:1', ports: [{port: 80}]},
              traits: [{type: ingress, properties: {host: shop.acme.test, pathPrefix: /api, tls: true, sticky: true}}]}",
        );
        let Body::App(app) = &intent.body else { unreachable!() };
        let (mut catalog, web) = (Catalog::default(), "acme--default--shop--web");
        catalog.set(
            web,
            &["10.0.0.2", "10.0.0.1"].map(|it| instance(it, vec![check(web, "passing")])),
        );

        insta::assert_snapshot!(String::from_utf8(render(&routes::of_app(app, &catalog))).unwrap());
    }
}
