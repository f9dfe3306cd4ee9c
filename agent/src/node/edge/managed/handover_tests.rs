//! Which instances get a route's requests while it moves from one service to another.

use nomadpaas_shared::edge::traefik;
use nomadpaas_shared::model::status::Phase;
use nomadpaas_shared::translate::Target;
use serde_json::json;

use super::*;
use crate::model::catalog::{Health, Host, Instance, Service};
use crate::model::fixtures::{app, components, intents, shop, tenant};

pub fn web(name: &str, ingress: &str) -> String {
    format!(
        "{{name: {name}, type: webservice, properties: {{image: 'web:1', port: 80}}, \
         traits: [{{type: ingress, properties: {{host: shop.acme.test, {ingress}}}}}]}}"
    )
}

pub fn wanting(components: &str) -> ManagedRoutes {
    ManagedRoutes::new(&intents([tenant(1, None), app(2, components)]), true)
}

/// Each component as the app of that id runs it, with a passing instance on each port. The
/// higher the port, the newer the instance.
pub fn catalog(running: &[(&str, &str, &[u16])]) -> Catalog {
    let service = |&(id, yaml, ports): &(&str, &str, &[u16])| {
        let job = translate::job(&Target::new(&id.parse().unwrap()), &components(yaml)[0]);
        let registered = &job.task_groups[0].services[0];
        let tags = registered.tags.iter().filter(|it| traefik::tagged::is_needed(it));
        let instance = |&port: &u16| Instance {
            node: "one".into(),
            id: port.to_string(),
            kind: String::new(),
            host: Host::parse("10.0.0.1"),
            port,
            tags: tags.clone().cloned().collect(),
            meta: Arc::default(),
            modify_index: port.into(),
            health: Health::Passing,
        };
        (registered.name.as_str().into(), Service::new(ports.iter().map(instance).collect()).into())
    };
    Catalog { services: running.iter().map(service).collect() }
}

/// Gives every port of these tests to each of their environments.
fn port_owners() -> PortOwners {
    let ports =
        [1, 2, 3, 4].map(|it| json!({"Label": it.to_string(), "Value": it, "HostIP": "10.0.0.1"}));
    PortOwners::new(&["tenant-acme", "tenant-acme--dev", "tenant-other"].map(|namespace| {
        let resources = json!({"Shared": {"Ports": ports}});
        serde_json::from_value(json!({"Namespace": namespace, "AllocatedResources": resources}))
            .unwrap()
    }))
}

/// Each route that the proxy gets, with the ports behind it.
fn served(
    managed: &mut ManagedRoutes,
    catalog: &Catalog,
    is_served_elsewhere: bool,
) -> Vec<String> {
    let mut routes = managed.routes(catalog, &Identity::Unknown, Some(&port_owners())).unwrap();
    managed.leave_out_waiting(&mut routes, |_| is_served_elsewhere);
    let show = |it: &Arc<Route>| format!("{} {}", it.path.path(), it.backends.join(","));
    routes.iter().map(|it| show(it).replace("10.0.0.1:", "")).collect()
}

pub const SHOP: &str = "acme/default/shop";

#[test]
fn a_route_stays_on_the_old_service_until_that_stops_or_is_outnumbered() {
    let (old, new) = (web("web", "tls: true"), web("api", ""));
    let mut managed = wanting(&new);
    let mut with = |old_ports, new_ports| {
        let catalog = catalog(&[(SHOP, &old, old_ports), (SHOP, &new, new_ports)]);
        let phase = |it: &ManagedRoutes| it.statuses()[&Subject::Routes(shop())].condition.phase;
        (served(&mut managed, &catalog, false).concat(), phase(&managed))
    };
    assert_eq!(with(&[1, 2], &[]), ("/ 1,2".into(), Phase::Progressing));
    assert_eq!(with(&[1, 2], &[3, 4]), ("/ 1,2".into(), Phase::Progressing));
    assert_eq!(with(&[1], &[3, 4]), ("/ 3,4".into(), Phase::Healthy));
    assert_eq!(with(&[4], &[3]), ("/ 3".into(), Phase::Healthy));
    assert_eq!(with(&[], &[3]), ("/ 3".into(), Phase::Healthy));
}

#[test]
fn only_the_same_environments_services_stand_in() {
    let yaml = web("web", "");
    let from = |id| served(&mut wanting(&yaml), &catalog(&[(id, &yaml, &[1])]), false);
    assert_eq!(from("acme/default/blog"), ["/ 1"]);
    assert_eq!([from("acme/dev/shop"), from("other/default/shop")], [["/ "], ["/ "]]);
}

#[test]
fn the_old_service_gets_requests_the_way_it_expects_them() {
    let old = web("web", "pathPrefix: /a, stripPrefix: true");
    for name in ["web", "api"] {
        let mut managed = wanting(&web(name, "pathPrefix: /a, protocol: grpc"));
        let catalog = catalog(&[(SHOP, &old, &[1])]);
        let routes = managed.routes(&catalog, &Identity::Unknown, Some(&port_owners())).unwrap();
        assert!(routes[0].options.strip_prefix && !routes[0].options.grpc, "{name}");
    }
}

#[test]
fn a_new_path_waits_for_its_first_instance_and_never_falls_back_afterwards() {
    let (site, api) = (web("web", ""), web("api", "pathPrefix: /api"));
    let mut managed = wanting(&format!("{site}, {api}"));
    managed.carry_over_from(&wanting(&site));
    let mut with =
        |ports| served(&mut managed, &catalog(&[(SHOP, &site, &[1]), (SHOP, &api, ports)]), false);
    assert_eq!(with(&[]), ["/ 1"]);
    assert_eq!(with(&[2]), ["/ 1", "/api 2"]);
    assert_eq!(with(&[]), ["/ 1", "/api "]);
}

#[test]
fn a_new_route_waits_only_if_something_else_serves_its_host() {
    let mut managed = wanting(&web("web", ""));
    managed.carry_over_from(&ManagedRoutes::new(&intents([]), true));
    assert_eq!(served(&mut managed, &Catalog::default(), false), ["/ "]);
    assert!(served(&mut managed, &Catalog::default(), true).is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_route_that_was_given_up_lasts_a_moment_for_the_app_that_takes_it() {
    let yaml = web("web", "");
    let (mut managed, running) =
        (ManagedRoutes::new(&intents([]), true), catalog(&[(SHOP, &yaml, &[1])]));
    managed.carry_over_from(&wanting(&yaml));
    assert_eq!(served(&mut managed, &running, false), ["/ 1"]);
    assert!(served(&mut managed, &Catalog::default(), false).is_empty());

    tokio::time::advance(std::time::Duration::from_secs(5)).await;
    assert!(managed.has_expired_route() && served(&mut managed, &running, false).is_empty());
}
