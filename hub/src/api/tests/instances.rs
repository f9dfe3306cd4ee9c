//! Plans, and requests about a running app, as far as the hub settles them alone.

use futures_util::StreamExt;
use serde_json::{Value, json};

use super::client::{Api, KEY};

const SHOP: &str = "/tenants/acme/apps/shop";

fn component(name: &str, kind: &str, cluster: &str, traits: &Value) -> Value {
    let mut properties = json!({"image": "a:1", "cpu": "100m", "memory": "64Mi"});
    match kind {
        "webservice" => {
            properties["port"] = json!(80);
            properties["readinessProbe"] = json!({"httpGet": {"path": "/", "port": 80}});
        }
        "cron-task" => properties["schedule"] = json!("0 3 * * *"),
        _ => {}
    }
    json!({"name": name, "type": kind, "targetClusters": [cluster], "properties": properties, "traits": traits})
}

async fn post(api: &Api, query: &str, components: &[Value]) -> Value {
    let app = json!({
        "apiVersion": "core.oam.dev/v1beta1",
        "kind": "Application",
        "metadata": {"name": "shop"},
        "spec": {"components": components},
    });
    let reply =
        api.call_as(KEY, &format!("POST /tenants/acme/apps{query}"), &app.to_string()).await;
    assert!(reply.status < 300, "{reply:?}");
    reply.body
}

/// Its cluster has no agent.
async fn with_shop() -> Api {
    let api = Api::new().await;
    let kinds = [("web", "webservice"), ("queue", "worker"), ("nightly", "cron-task")];
    post(&api, "", &kinds.map(|(name, kind)| component(name, kind, "aws", &json!([])))).await;
    api
}

#[tokio::test]
async fn a_plan_has_the_routes_grants_and_quota_of_clusters_that_cannot_be_asked() {
    let api = Api::new().await;
    assert_eq!(api.call("POST /clusters", r#"{"name":"gcp"}"#).await.0, 201);
    let ingress = json!({"type": "ingress", "properties": {"host": "shop.acme.test"}});
    let deployed =
        post(&api, "", &[component("web", "webservice", "aws", &json!([ingress]))]).await;
    assert_eq!(deployed.get("plan"), None);

    let mesh =
        json!({"type": "mesh", "properties": {"allow": [{"tenant": "beta", "app": "till"}]}});
    let scaler = json!({"type": "scaler", "properties": {"replicas": 3}});
    let moved = component("web", "webservice", "gcp", &json!([ingress, mesh, scaler]));
    let before = api.changes().await;
    let plan = post(&api, "?dryRun=true", &[moved]).await["plan"].take();
    assert_eq!(api.changes().await, before);

    let unchecked = |cluster: &str, action: &str, callers: &[&str]| {
        let calls = callers.iter().map(|it| format!("calls through the mesh from {it} to web"));
        json!({
            "cluster": cluster,
            "checked": false,
            "message": "its writer is not connected",
            "jobs": [],
            "routes": [{"action": action, "what": "http://shop.acme.test/"}],
            "access": calls.map(|what| json!({"action": action, "what": what})).collect::<Value>(),
        })
    };
    let callers = ["acme/default", "beta/default/till"];
    assert_eq!(
        plan["clusters"],
        json!([unchecked("aws", "remove", &[]), unchecked("gcp", "add", &callers)])
    );
    assert_eq!(plan["quota"]["before"], json!({"cpuMhz": 100, "memoryMb": 64, "apps": 1}));
    assert!(plan["quota"]["after"]["cpuMhz"].as_u64() >= Some(300), "{plan}");
}

#[tokio::test]
async fn a_request_that_cannot_be_carried_out_says_why_and_leaves_no_event() {
    let api = with_shop().await;
    api.call_as(KEY, "PATCH /tenants/acme", r#"{"quotas":{"cpuMhz":9000}}"#).await.assert(200, "");
    let before = api.changes().await;
    for (route, body, status, words) in [
        ("POST scale", r#"{"replicas":1}"#, 400, "name the component: queue or web"),
        ("POST scale", r#"{"component":"web"}"#, 400, "/replicas"),
        ("POST scale", r#"{"component":"web","replicas":1001}"#, 400, "at most 1000"),
        ("POST scale", r#"{"component":"web","replicas":2}"#, 403, "counts 1 of web on aws"),
        ("POST scale", r#"{"component":"web","replicas":0}"#, 503, "aws: its writer is not"),
        ("POST scale", r#"{"component":"nightly","replicas":1}"#, 409, "is a cron-task"),
        ("POST scale?dryRun=true", r#"{"replicas":1}"#, 400, "dryRun"),
        ("POST restart", r#"{"component":"nightly"}"#, 409, "cannot be restarted"),
        ("POST restart", r#"{"component":"till"}"#, 404, "no component till"),
        ("POST restart", r#"{"cluster":"gcp"}"#, 404, "nothing on gcp"),
        ("POST restart", r#"{"instance":"../x"}"#, 400, "not a valid instance id"),
        ("POST restart", r#"{"instance":"abcd"}"#, 503, "no instance abcd within reach"),
        ("POST run", r#"{"component":"web"}"#, 409, "is a webservice"),
        ("POST run", "", 503, "aws: its writer is not"),
        ("GET logs", "", 503, "aws: its writer is not"),
        ("GET logs?tail=1001", "", 400, "at most 1000"),
        ("GET logs?env=prod", "", 404, "acme/prod/shop"),
        ("GET instances", "", 200, r#""unreachable":[{"cluster":"aws""#),
        ("GET exec?command=ls", "", 400, "a JSON array"),
        ("GET exec?command=[]", "", 400, "a JSON array"),
        ("GET exec?command=[%22ls%22]", "", 400, "opens a WebSocket"),
    ] {
        let route = route.replace(' ', &format!(" {SHOP}/"));
        api.call_as(KEY, &route, body).await.assert(status, words);
    }
    assert_eq!(api.changes().await, before);
}

#[tokio::test]
async fn an_operator_may_exec_and_deploy_but_not_make_keys() {
    let api = with_shop().await;
    let (deployer, operator) =
        (api.key("acme", "deployer").await, api.key("acme", "operator").await);
    let exec = format!("GET {SHOP}/exec?command=[%22ls%22]");
    api.call_as(&deployer, &exec, "").await.assert(403, "the role operator");
    api.call_as(&operator, &exec, "").await.assert(400, "opens a WebSocket");
    api.call_as(&operator, &format!("POST {SHOP}/run"), "").await.assert(503, "aws");
    api.call_as(&operator, "GET /tenants/acme/keys", "").await.assert(403, "the role owner");
}

#[tokio::test]
async fn a_follower_waits_for_a_cluster_until_its_key_is_revoked() {
    let api = with_shop().await;
    let key = api.key("acme", "viewer").await;
    let route = format!("GET {SHOP}/logs?follow=true");
    let response = api.open(&route, &[("x-api-key", &key)], "".into()).await;
    let frames = response.into_body().into_data_stream();
    let mut frames =
        frames.skip(1).map(|it| serde_json::from_slice::<Value>(&it.unwrap()).unwrap());
    let notice =
        |cluster: Value, message| json!({"type": "notice", "cluster": cluster, "message": message});

    assert_eq!(frames.next().await, Some(notice(json!("aws"), "its writer is not connected")));
    api.call_as(KEY, "DELETE /tenants/acme/keys/viewer", "").await.assert(200, "");
    let rest: Vec<_> = frames.collect().await;
    assert_eq!(rest, [notice(Value::Null, "the key has expired or was revoked")]);
}
