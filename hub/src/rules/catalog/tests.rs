//! The graph's rules. `hub/ui/tests/backstage.ts` holds the entities to Backstage's own.

use nomadpaas_shared::api::access::Role;
use nomadpaas_shared::oam::resource::ClaimFile;

use super::*;
use crate::model::{Credential, Draft, Grant, Keys};
use crate::rules::fixtures::{deploy_to, document, draft, new_tenant, shop, with_policies};
use crate::rules::placement::FleetStatus;
use crate::rules::{apps, resources, tenants};

const BOUND: &str = "traits: [{type: binding, properties: {resource: db, env: {URL: url}}}]";

/// A viewer of `tenant`, or else of the fleet.
fn viewer(world: &World, tenant: Option<&str>) -> Caller {
    let tenant = tenant.map(|name| world.tenant(name).unwrap().tenant.id);
    let grants = vec![Grant { role: Role::Viewer, tenant }];
    Caller { name: "ann".into(), credential: Credential::Bootstrap, grants, expires_at: None }
}

fn edges_of_shop(world: &World, caller: &Caller) -> Vec<String> {
    let node = Catalog { world, caller }.node(&world.apps[&shop()]);
    let edges = node.components().iter().flat_map(|component| &component.depends_on);
    edges.map(|it| Reference::from(it).to_string()).collect()
}

fn claim_db(draft: &mut Draft, env: &str) {
    let file = "{apiVersion: nomadpaas/v1, kind: Resource, metadata: {name: db}, \
                spec: {class: postgresql}}";
    let (file, env) = (ClaimFile::parse(file.as_bytes()).unwrap(), env.parse().unwrap());
    resources::submit(draft, &Keys::for_tests(), &FleetStatus::default(), ("acme", &env), &file)
        .unwrap();
}

#[test]
fn a_binding_is_an_edge_once_its_own_environment_has_the_claim() {
    let mut hub = draft();
    let caller = viewer(&hub, None);
    deploy_to(&mut hub, "default", &document("shop", "a:1", BOUND)).unwrap();
    claim_db(&mut hub, "prod");
    assert_eq!(edges_of_shop(&hub, &caller), [""; 0]);
    claim_db(&mut hub, "default");
    assert_eq!(edges_of_shop(&hub, &caller), ["resource:acme/default.db"]);
}

#[test]
fn an_app_of_the_name_that_a_binding_gives_is_no_edge() {
    let mut hub = draft();
    deploy_to(&mut hub, "default", &document("shop", "a:1", BOUND)).unwrap();
    deploy_to(&mut hub, "default", &document("db", "a:1", "")).unwrap();
    assert_eq!(edges_of_shop(&hub, &viewer(&hub, None)), [""; 0]);
}

#[test]
fn an_upstream_is_an_edge_only_if_it_exists_and_the_caller_may_see_it() {
    let mut hub = draft();
    tenants::create(&mut hub, &new_tenant("beta", "beta.test")).unwrap();
    let (ledger, env) = (document("ledger", "a:1", ""), "default".parse().unwrap());
    let ledger = apps::read(ledger.as_bytes()).unwrap();
    apps::deploy(&mut hub, &Keys::for_tests(), &FleetStatus::default(), ("beta", &env), &ledger)
        .unwrap();
    let mesh = "traits: [{type: mesh, properties: {upstreams: [\
                {tenant: beta, app: ledger, name: web, port: 9001}, \
                {tenant: beta, app: ledger, name: gone, port: 9002}, \
                {tenant: gone, app: ledger, name: web, port: 9003}]}}]";
    deploy_to(&mut hub, "default", &document("shop", "a:1", mesh)).unwrap();

    assert_eq!(edges_of_shop(&hub, &viewer(&hub, None)), ["component:beta/default.ledger.web"]);
    assert_eq!(edges_of_shop(&hub, &viewer(&hub, Some("acme"))), [""; 0]);
}

#[test]
fn a_component_is_one_with_what_its_overrides_add() {
    let mut hub = draft();
    claim_db(&mut hub, "default");
    let policies = format!(
        "{{name: aws, type: topology, properties: {{clusters: [aws]}}}}, \
         {{name: gcp, type: topology, properties: {{clusters: [gcp]}}}}, \
         {{name: bound, type: override, properties: {{components: [{{name: web, {BOUND}}}]}}}}"
    );
    let workflow = "  workflow: {steps: [\
                    {name: a, type: deploy, properties: {policies: [gcp]}}, \
                    {name: b, type: deploy, properties: {policies: [aws, bound]}}]}";
    deploy_to(&mut hub, "default", &(with_policies("shop", "", &policies) + workflow)).unwrap();

    let caller = viewer(&hub, None);
    let node = Catalog { world: &hub, caller: &caller }.node(&hub.apps[&shop()]);
    assert_eq!(node.components().len(), 1);
    assert_eq!(edges_of_shop(&hub, &caller), ["resource:acme/default.db"]);
}
