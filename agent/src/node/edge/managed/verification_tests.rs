//! Which replicas get a route's requests when Consul and Nomad disagree.

use nomadpaas_shared::edge::MeshClient;
use nomadpaas_shared::model::status::{Condition, Phase};
use serde_json::{Value, json};

use super::handover_tests::{SHOP, catalog, wanting, web};
use super::*;
use crate::model::catalog::{Health, Host, Instance, Service};
use crate::model::fixtures::{components, intents, shop};

const SERVICE: &str = "acme--default--shop--web";

/// A healthy replica of the shop on `port`, which `changes` may make something else of.
fn replica(port: u16, changes: &Value) -> Value {
    let label = &components(&web("web", ""))[0].ports[0].name;
    let mut ports = vec![json!({"Label": label, "Value": port, "HostIP": "10.0.0.1"})];
    if changes["Meshed"] == true {
        let label = format!("connect-proxy-{SERVICE}");
        ports.push(json!({"Label": label, "Value": port + 100, "HostIP": "10.0.0.1"}));
    }
    let mut replica = json!({
        "Namespace": "tenant-acme",
        "JobID": "shop--web",
        "DesiredStatus": "run",
        "ClientStatus": "running",
        "DeploymentStatus": {"Healthy": true},
        "AllocatedResources": {"Shared": {"Ports": ports}},
    });
    replica.as_object_mut().unwrap().extend(changes.as_object().cloned().unwrap_or_default());
    replica
}

fn port_owners(replicas: &[Value]) -> PortOwners {
    PortOwners::new(&serde_json::from_value::<Vec<_>>(json!(replicas)).unwrap())
}

fn ports(backends: &[String]) -> String {
    backends.join(",").replace("10.0.0.1:", "")
}

fn served(catalog: &Catalog, port_owners: &PortOwners) -> String {
    let routes = wanting(&web("web", "")).routes(catalog, &Identity::Unknown, Some(port_owners));
    ports(&routes.unwrap()[0].backends)
}

fn listing(ports: &[u16], change: impl Fn(&mut Instance)) -> Catalog {
    let mut instances =
        catalog(&[(SHOP, &web("web", ""), ports)]).services[SERVICE].instances.clone();
    instances.iter_mut().for_each(change);
    Catalog { services: [(SERVICE.into(), Service::new(instances).into())].into() }
}

#[test]
fn only_a_port_that_nomad_gave_the_environment_is_a_backend() {
    let namespaces = ["tenant-acme", "tenant-acme--dev", "default"].into_iter().zip(1..);
    let replicas = namespaces.map(|(it, port)| replica(port, &json!({"Namespace": it})));
    let port_owners = port_owners(&replicas.collect::<Vec<_>>());
    let catalog = listing(&[1, 2, 3, 4, 5], |it| {
        if let Some(host) = [(4, "127.0.0.1"), (5, "a.test")].iter().find(|x| x.0 == it.port) {
            (it.host, it.port) = (Host::parse(host.1), 1);
        }
    });
    assert_eq!(served(&catalog, &port_owners), "1");
}

#[test]
fn nothing_is_routed_anew_until_nomads_ports_are_known() {
    let catalog = listing(&[1], |_| {});
    assert_eq!(wanting(&web("web", "")).routes(&catalog, &Identity::Unknown, None), None);
    let mut idle = ManagedRoutes::new(&intents([]), true);
    assert_eq!(idle.routes(&catalog, &Identity::Unknown, None), Some(Vec::new()));
}

#[test]
fn healthy_replicas_that_consul_has_lost_serve_while_no_other_does() {
    let port_owners = port_owners(&[
        replica(1, &Value::Null),
        replica(2, &Value::Null),
        replica(3, &json!({"DesiredStatus": "stop"})),
        replica(4, &json!({"ClientStatus": "lost"})),
        replica(5, &json!({"DeploymentStatus": {"Healthy": null}})),
        replica(6, &json!({"DeploymentStatus": null})),
        replica(7, &json!({"JobID": "blog--web"})),
    ]);
    let empty = Catalog::default();
    assert_eq!(served(&empty, &port_owners), "1,2");
    assert_eq!(served(&listing(&[1], |it| it.health = Health::Critical), &port_owners), "2");
    assert_eq!(served(&listing(&[1], |_| {}), &port_owners), "1");
    assert_eq!(served(&empty, &port_owners.ports_only()), "", "Nomad's word may be old");

    let mut managed = wanting(&web("web", ""));
    managed.routes(&empty, &Identity::Unknown, Some(&port_owners)).unwrap();
    let Condition { phase, message } = &managed.statuses()[&Subject::Routes(shop())].condition;
    assert!(*phase != Phase::Healthy && message.contains("missing from Consul"), "{message}");
}

#[test]
fn instances_that_a_restore_brought_back_take_no_route() {
    let stale = catalog(&[(SHOP, &web("web", ""), &[8]), (SHOP, &web("old", ""), &[8, 9])]);
    assert_eq!(served(&stale, &port_owners(&[replica(1, &Value::Null)])), "1");
}

#[test]
fn a_meshed_replica_that_consul_has_lost_is_called_only_through_its_sidecar() {
    let meshed = "{name: web, type: webservice, properties: {image: 'web:1', port: 80, \
                  readinessProbe: {httpGet: {port: 80}}}, \
                  traits: [{type: mesh}, {type: ingress, properties: {host: shop.acme.test}}]}";
    let port_owners =
        port_owners(&[replica(1, &json!({"Meshed": true})), replica(2, &Value::Null)]);
    let way = |identity| {
        let routes =
            wanting(meshed).routes(&Catalog::default(), &identity, Some(&port_owners)).unwrap();
        (ports(routes[0].tunnelled_backends()), routes[0].peer().is_some())
    };
    let client = MeshClient {
        chain: String::new(),
        key: "".into(),
        roots: vec![],
        id_prefix: String::new(),
    };
    assert_eq!(way(Identity::Ready(client.into())), ("101".into(), true));
    assert_eq!(way(Identity::Refused), (String::new(), false));
}

#[test]
fn a_replica_that_a_wiped_nomad_forgot_serves_until_its_port_is_given_out_again() {
    let mut forgotten = port_owners(&[replica(1, &json!({})), replica(2, &json!({}))]).ports_only();
    let catalog = listing(&[1, 2], |_| {});
    assert_eq!(served(&catalog, &port_owners(&[]).with_ports_of(&forgotten)), "1,2");

    let newcomer = [replica(2, &json!({"Namespace": "default"}))];
    forgotten.drop_ports_of(&serde_json::from_value::<Vec<_>>(json!(newcomer)).unwrap());
    assert_eq!(served(&catalog, &port_owners(&newcomer).with_ports_of(&forgotten)), "1");
}
