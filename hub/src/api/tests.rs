//! The API as a client sees it, on a real store and with no agents.

mod audit;
mod client;
mod history;
mod hygiene;
mod instances;
mod keys;
mod lists;
mod repeats;
mod routes;

use client::{Api, KEY};
use futures_util::StreamExt;
use nomadpaas_shared::oam;
use serde_json::{Value, json};

use crate::rules::fixtures::document;

#[tokio::test]
async fn the_openapi_document_declares_each_parameter_and_schema_that_it_uses() {
    let document = Api::new().await.get("/openapi.json").await;
    for reference in document.to_string().split("\"$ref\":\"#").skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(document.pointer(pointer).is_some(), "{pointer}");
    }
    for (path, item) in document["paths"].as_object().unwrap() {
        for operation in item.as_object().unwrap().values() {
            let parameters = operation["parameters"].as_array().into_iter().flatten();
            let in_path = parameters.filter(|parameter| parameter["in"] == "path");
            assert_eq!(in_path.count(), path.matches('{').count(), "{path}");
        }
    }
}

#[tokio::test]
async fn a_refusal_points_at_the_field_and_changes_nothing() {
    let api = Api::new().await;
    let before = api.changes().await;
    let huge = " ".repeat(oam::MAX_DOCUMENT_BYTES + 1);
    for (route, body, status, pointer) in [
        ("POST /clusters", r#"{"name":"aws"}"#, 409, "/name"),
        ("POST /clusters", r#"{"name":"AWS"}"#, 400, "/name"),
        ("POST /clusters", r#"{"name":"x","lables":{}}"#, 400, "/lables"),
        ("POST /clusters", r#"{"name":"x"} {}"#, 400, ""),
        ("POST /clusters/aws/join-tokens", r#"{"ttl":"soon"}"#, 400, "/ttl"),
        ("POST /clusters/aws/join-tokens", r#"{"uses":0}"#, 400, "/uses"),
        ("POST /clusters/moon/join-tokens", "", 404, ""),
        ("POST /tenants", r#"{"name":"x"}"#, 400, "/domain"),
        ("POST /tenants?dryRun=true", r#"{"name":"x","domain":"x.test"}"#, 400, ""),
        ("PATCH /tenants/acme", r#"{"rateLimit":{"period":"900years"}}"#, 400, "/rateLimit/period"),
        ("PATCH /tenants/acme", r#"{"quotas":{"apps":-1}}"#, 400, "/quotas/apps"),
        ("POST /tenants/nobody/apps", &document("shop", "a:1", ""), 404, ""),
        ("POST /tenants/acme/apps", &document("Shop!", "a:1", ""), 400, "/metadata/name"),
        ("POST /tenants/acme/apps?dryrun=true", &document("shop", "a:1", ""), 400, ""),
        ("POST /tenants/acme/apps", &huge, 413, ""),
    ] {
        let (actual, problem) = api.call(route, body).await;
        assert_eq!(
            (actual, &problem["errors"][0]["pointer"]),
            (status, &json!(pointer)),
            "{route}: {problem}"
        );
    }
    assert_eq!(api.changes().await, before);
}

#[tokio::test]
async fn an_environment_is_part_of_an_apps_name() {
    let api = Api::new().await;
    let id = api.get("/tenants/acme").await["id"].as_str().unwrap().to_owned();
    let (status, deployed) =
        api.call(&format!("POST /tenants/{id}/apps?env=dev"), &document("shop", "a:1", "")).await;
    assert_eq!(
        (status, &deployed["submitted"]),
        (202, &json!([{"component": "web", "cluster": "aws"}]))
    );

    assert_eq!(api.call("GET /tenants/acme/apps/shop", "").await.0, 404);
    assert_eq!(api.get("/tenants/acme/apps").await, json!({"items": [], "next": null}));
    assert_eq!(api.get("/tenants/acme/apps/shop?env=dev").await["phase"], "pending");
    assert_eq!(api.call("DELETE /tenants/acme/apps/shop?env=dev", "").await.1["phase"], "deleting");
    assert_eq!(api.call("GET /tenants/acme/apps/shop?env=dev", "").await.0, 404);
}

#[tokio::test]
async fn a_dry_run_stores_nothing() {
    let api = Api::new().await;
    let (status, plan) =
        api.call("POST /tenants/acme/apps?dryRun=true", &document("shop", "a:1", "")).await;
    assert_eq!((status, &plan["changed"]), (200, &json!(true)));
    assert_eq!(api.call("GET /tenants/acme/apps/shop", "").await.0, 404);
}

#[tokio::test]
async fn pages_join_up() {
    let api = Api::new().await;
    api.call("POST /clusters", r#"{"name":"gcp"}"#).await;
    for (list, field, expected) in [
        ("/clusters?limit=1", "name", ["aws", "gcp"]),
        ("/events?type=cluster.create&limit=1", "cluster", ["gcp", "aws"]),
    ] {
        let first = api.get(list).await;
        let second = api.get(&format!("{list}&cursor={}", first["next"].as_str().unwrap())).await;
        assert_eq!([&first["items"][0][field], &second["items"][0][field]], expected);
        assert_eq!(second["next"], Value::Null);
    }
}

#[tokio::test]
async fn the_event_stream_is_live() {
    let api = Api::new().await;
    let mut frames = api.follow(KEY).await;
    api.call("POST /clusters", r#"{"name":"gcp"}"#).await;
    let frame = frames.next().await.unwrap();
    assert!(
        frame.contains(r#""type":"cluster.create","actor":"admin","cluster":"gcp""#),
        "{frame}"
    );
}
