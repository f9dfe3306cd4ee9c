use nomadpaas_shared::model::intent::Body;
use nomadpaas_shared::model::status::{Condition, Phase};

use super::*;
use crate::model::fixtures::{app, intents, shop, sign, tenant};

fn web(ingress: &str) -> String {
    format!(
        "{{name: web, type: webservice, properties: {{image: 'web:1', port: 80}}, \
         traits: [{{type: ingress, properties: {{host: shop.acme.test, {ingress}}}}}]}}"
    )
}

fn condition(managed: &ManagedRoutes) -> Condition {
    managed.statuses()[&Subject::Routes(shop())].condition.clone()
}

#[test]
fn of_two_apps_with_one_address_the_newer_has_it() {
    let Body::App(mut newer) = app(3, &web("")).body.clone() else { unreachable!() };
    newer.id = "acme/default/newer".parse().unwrap();
    let intents = intents([tenant(1, None), app(2, &web("")), sign(3, None, Body::App(newer))]);

    let mut managed = ManagedRoutes::new(&intents, true);

    let routes = managed
        .routes(&Catalog::default(), &Identity::Unknown, Some(&PortOwners::default()))
        .unwrap();
    assert!(matches!(&routes[..], [route] if route.name.contains("newer")));
    assert_eq!(
        condition(&managed).message,
        "shop.acme.test/ is served by a newer app that has the same host and path; change the \
         ingress of one of them"
    );
}

#[test]
fn a_route_into_the_mesh_waits_for_the_edges_certificate_and_says_if_there_is_none() {
    let web = "{name: web, type: webservice, properties: {image: 'web:1', port: 80, \
               readinessProbe: {httpGet: {port: 80}}}, \
               traits: [{type: mesh}, {type: ingress, properties: {host: shop.acme.test}}]}";
    let (intents, catalog) = (intents([tenant(1, None), app(2, web)]), Catalog::default());
    let mut managed = ManagedRoutes::new(&intents, true);
    assert_eq!(managed.routes(&catalog, &Identity::Unknown, Some(&PortOwners::default())), None);
    managed.routes(&catalog, &Identity::Refused, Some(&PortOwners::default())).unwrap();
    assert_eq!(condition(&managed).phase, Phase::Degraded);

    let for_caddy = ManagedRoutes::new(&intents, false)
        .routes(&catalog, &Identity::Unknown, Some(&PortOwners::default()))
        .unwrap();
    assert_eq!(for_caddy[0].tunnel, None);
}

#[test]
fn a_resolver_without_traefik_is_not_healthy() {
    let intents = intents([tenant(1, None), app(2, &web("certResolver: le"))]);
    assert_eq!(condition(&ManagedRoutes::new(&intents, false)).phase, Phase::Degraded);
    assert_eq!(condition(&ManagedRoutes::new(&intents, true)).phase, Phase::Progressing);
}
