//! Every route in the OpenAPI document, called by every kind of caller.

use std::collections::BTreeSet;

use axum::routing::get;
use utoipa_axum::router::OpenApiRouter;

use super::client::{Api, KEY};

/// Who may call each route, written out apart from the hub's own table. An admin may call all.
const ROUTES: &[(&[&str], &[&str])] = &[
    (&["viewer", "deployer", "owner", "fleet viewer", "other tenant", "planner"], &["GET /whoami"]),
    (
        &["viewer", "deployer", "owner", "fleet viewer", "other tenant"],
        &["GET /tenants", "GET /apps", "GET /events", "GET /resources"],
    ),
    (
        &["viewer", "deployer", "owner", "fleet viewer"],
        &[
            "GET /tenants/{tenant}",
            "GET /tenants/{tenant}/apps",
            "GET /tenants/{tenant}/apps/{app}",
            "GET /tenants/{tenant}/apps/{app}/clusters",
            "GET /tenants/{tenant}/apps/{app}/placement",
            "GET /tenants/{tenant}/apps/{app}/revisions",
            "GET /tenants/{tenant}/apps/{app}/revisions/{revision}",
            "GET /tenants/{tenant}/apps/{app}/diff",
            "GET /tenants/{tenant}/apps/{app}/instances",
            "GET /tenants/{tenant}/apps/{app}/logs",
            "GET /tenants/{tenant}/apps/{app}/components",
            "GET /tenants/{tenant}/volumes",
            "GET /tenants/{tenant}/certificates",
            "GET /tenants/{tenant}/certificates/{name}",
            "GET /tenants/{tenant}/secrets",
            "GET /tenants/{tenant}/secrets/{path}",
            "GET /tenants/{tenant}/sources",
            "GET /tenants/{tenant}/sources/{name}",
        ],
    ),
    (
        &["deployer", "owner"],
        &[
            "POST /tenants/{tenant}/apps",
            "POST /tenants/{tenant}/deployments",
            "POST /tenants/{tenant}/apps/{app}/restart",
            "POST /tenants/{tenant}/apps/{app}/scale",
            "POST /tenants/{tenant}/apps/{app}/run",
            "DELETE /tenants/{tenant}/apps/{app}",
            "POST /tenants/{tenant}/apps/{app}/promote",
            "POST /tenants/{tenant}/apps/{app}/rollback",
            "POST /tenants/{tenant}/apps/{app}/rollout/pause",
            "POST /tenants/{tenant}/apps/{app}/rollout/resume",
            "POST /tenants/{tenant}/apps/{app}/rollout/abort",
            "POST /clusters/{cluster}/rollbacks/{tenant}/{app}/retry",
            "DELETE /tenants/{tenant}/volumes/{volume}",
            "PUT /tenants/{tenant}/secrets/{path}",
            "PATCH /tenants/{tenant}/secrets/{path}",
            "DELETE /tenants/{tenant}/secrets/{path}",
            "POST /tenants/{tenant}/sources/{name}/sync",
        ],
    ),
    (
        &["viewer", "deployer", "owner", "fleet viewer", "other tenant", "planner"],
        &["GET /classes", "GET /classes/{class}"],
    ),
    (
        &["viewer", "deployer", "owner", "fleet viewer"],
        &["GET /tenants/{tenant}/resources", "GET /tenants/{tenant}/resources/{resource}"],
    ),
    (
        &["deployer", "owner"],
        &["POST /tenants/{tenant}/resources", "DELETE /tenants/{tenant}/resources/{resource}"],
    ),
    (&[], &["POST /classes", "DELETE /classes/{class}"]),
    (
        &["owner"],
        &[
            "PATCH /tenants/{tenant}",
            "GET /tenants/{tenant}/apps/{app}/exec",
            "PUT /tenants/{tenant}/certificates/{name}",
            "DELETE /tenants/{tenant}/certificates/{name}",
            "GET /tenants/{tenant}/consul-token",
            "POST /tenants/{tenant}/consul-token/rotate",
            "GET /tenants/{tenant}/keys",
            "POST /tenants/{tenant}/keys",
            "DELETE /tenants/{tenant}/keys/{name}",
            "POST /tenants/{tenant}/sources",
            "PATCH /tenants/{tenant}/sources/{name}",
            "DELETE /tenants/{tenant}/sources/{name}",
        ],
    ),
    (
        &["viewer", "deployer", "owner", "fleet viewer", "other tenant"],
        &["GET /catalog", "GET /catalog/backstage.yaml"],
    ),
    (
        &["fleet viewer"],
        &["GET /fleet", "GET /fleet/summary", "GET /clusters", "GET /clusters/{cluster}"],
    ),
    (
        &["fleet viewer"],
        &[
            "GET /clusters/{cluster}/nodes",
            "GET /clusters/{cluster}/jobs",
            "GET /clusters/{cluster}/allocations",
            "GET /sources",
            "GET /sources/{name}",
        ],
    ),
    (
        &[],
        &[
            "POST /tenants",
            "DELETE /tenants/{tenant}",
            "POST /tenants/{tenant}/merge",
            "POST /clusters",
            "PATCH /clusters/{cluster}",
            "DELETE /clusters/{cluster}",
            "POST /clusters/{cluster}/cordon",
            "POST /clusters/{cluster}/uncordon",
            "POST /clusters/{cluster}/drain",
            "POST /clusters/{cluster}/join-tokens",
            "POST /clusters/{cluster}/removals/confirm",
            "GET /clusters/{cluster}/agents",
            "DELETE /clusters/{cluster}/agents/{agent}",
            "GET /clusters/{cluster}/overrides",
            "POST /clusters/{cluster}/overrides/{tenant}/{app}/accept",
            "POST /clusters/{cluster}/overrides/{tenant}/{app}/revert",
            "GET /authority",
            "PATCH /authority",
            "POST /authority/rotate",
            "POST /authority/retire",
            "GET /keys",
            "POST /keys",
            "DELETE /keys/{name}",
            "POST /sources",
            "PATCH /sources/{name}",
            "DELETE /sources/{name}",
            "POST /sources/{name}/sync",
        ],
    ),
];

/// The routes behind the middleware, each with who may call it.
async fn documented(api: &Api) -> Vec<(String, &'static [&'static str])> {
    let document = api.get("/openapi.json").await;
    let (mut routes, mut unknown) = (Vec::new(), BTreeSet::new());
    for (path, item) in document["paths"].as_object().unwrap() {
        for method in item.as_object().unwrap().keys() {
            let path = path.trim_start_matches("/api/v1");
            let route = format!("{} {path}", method.to_uppercase());
            match ROUTES.iter().find(|(_, routes)| routes.contains(&route.as_str())) {
                Some((callers, _)) => routes.push((route, *callers)),
                None => drop(unknown.insert(route)),
            }
        }
    }
    let public = [
        "GET /healthz",
        "GET /metrics",
        "GET /readyz",
        "GET /auth/oidc",
        "POST /auth/oidc/token",
        "POST /hooks/git/{id}",
    ]
    .map(String::from);
    assert_eq!(unknown, public.into(), "say in ROUTES who may call a new route");
    routes
}

/// The other parameters keep their names, and so name nothing that exists.
fn fill(route: &str, tenant: &str) -> String {
    route.replace("{tenant}", tenant).replace(['{', '}'], "")
}

#[tokio::test]
async fn every_route_refuses_nobody_and_a_wrong_key() {
    let api = Api::new().await;
    for (route, _) in documented(&api).await {
        let route = fill(&route, "acme");
        for headers in [&[][..], &[("x-api-key", "wrong")]] {
            let reply = api.send(&route, headers, "").await;
            assert_eq!(
                (reply.status, reply.header("www-authenticate")),
                (401, "Bearer"),
                "{route}"
            );
        }
    }
    let bearer = format!("bearer {KEY}");
    assert_eq!(api.send("GET /fleet", &[("authorization", &bearer)], "").await.status, 200);
}

#[tokio::test]
async fn every_route_admits_exactly_the_roles_that_it_should() {
    let api = Api::new().await;
    api.create_tenant("beta").await;
    let callers = [
        ("viewer", api.key("acme", "viewer").await),
        ("deployer", api.key("acme", "deployer").await),
        ("owner", api.key("acme", "owner").await),
        ("planner", api.key("acme", "planner").await),
        ("fleet viewer", api.key("", "viewer").await),
        ("other tenant", api.key("beta", "owner").await),
    ];
    let id = api.get("/tenants/acme").await["id"].as_str().unwrap().to_owned();
    let before = api.changes().await;

    for (route, allowed) in documented(&api).await {
        for (caller, key) in &callers {
            for tenant in ["acme", &id] {
                let reply = api.call_as(key, &fill(&route, tenant), "").await;
                let context = format!("{route} as the {caller}: {reply:?}");
                assert_eq!(reply.status != 403, allowed.contains(caller), "{context}");
                assert!(![401, 405, 429, 500].contains(&reply.status), "{context}");
                if *caller == "other tenant" {
                    assert!(!reply.body.to_string().contains("acme"), "{context}");
                }
            }
        }
    }
    assert_eq!(api.changes().await, before);
}

#[tokio::test]
async fn a_tenant_cannot_tell_another_from_one_that_does_not_exist() {
    let api = Api::new().await;
    api.create_tenant("beta").await;
    let key = api.key("beta", "owner").await;
    for (route, _) in documented(&api).await.iter().filter(|(it, _)| it.contains("{tenant}")) {
        let other = api.call_as(&key, &fill(route, "acme"), "").await;
        let missing = api.call_as(&key, &fill(route, "nobody"), "").await;
        assert_eq!((other.status, other.body), (missing.status, missing.body), "{route}");
    }
}

#[tokio::test]
async fn a_route_that_the_policy_does_not_know_is_for_admins() {
    let new = OpenApiRouter::new().route("/tenants/{tenant}/new", get(async || "{}"));
    let api = Api::with("", new).await;
    for key in [api.key("acme", "owner").await, api.key("", "viewer").await] {
        api.call_as(&key, "GET /tenants/acme/new", "").await.assert(403, "the role admin");
    }
    api.call_as(&api.key("", "admin").await, "GET /tenants/acme/new", "").await.assert(200, "{}");
}

#[tokio::test]
async fn an_owner_tunes_its_edge_but_not_its_quotas_or_domain() {
    let api = Api::new().await;
    api.call_as(KEY, "PATCH /tenants/acme", r#"{"quotas":{"apps":1}}"#).await.assert(200, "");
    let (owner, before) = (api.key("acme", "owner").await, api.get("/tenants/acme").await);
    for (body, status) in [
        (r#"{"quotas":{"apps":9}}"#, 403),
        (r#"{"quotas":{}}"#, 403),
        (r#"{"rateLimit":{},"\u0064omain":"other.test"}"#, 403),
        ("\u{feff}{\"domain\":\"other.test\"}", 403),
        (r#"{"domain":"other.test","domain":null}"#, 400),
        (r#"["other.test",null,null,null,null]"#, 400),
        (r#"{"quotas":null}"#, 200),
    ] {
        assert_eq!(api.call_as(&owner, "PATCH /tenants/acme", body).await.status, status, "{body}");
        assert_eq!(api.get("/tenants/acme").await, before, "{body}");
    }
    let reply = api.call_as(&owner, "PATCH /tenants/acme", r#"{"rateLimit":{"average":7}}"#).await;
    reply.assert(200, r#""average":7"#);
}
