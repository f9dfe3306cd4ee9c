//! What every route has in common.

use axum::routing::post;
use utoipa_axum::router::OpenApiRouter;

use super::client::{Api, KEY};
use crate::api::HubState;
use crate::model::Actor;

#[tokio::test]
async fn a_caller_past_its_rate_is_told_when_to_return_and_slows_no_other() {
    let api = Api::with("rateLimit = {perSecond = 1, burst = 2}", OpenApiRouter::new()).await;
    let (eager, calm) = (api.key("acme", "deployer").await, api.key("acme", "viewer").await);
    let mut replies = Vec::new();
    for _ in 0..50 {
        replies.push(api.call_as(&eager, "GET /whoami", "").await);
        assert_eq!(api.call("GET /whoami", "").await.0, 200);
    }
    assert_eq!([replies[0].status, replies[1].status], [200, 200]);
    let limited = replies.iter().find(|reply| reply.status == 429).unwrap();
    assert_eq!(limited.header("retry-after"), "1");
    assert_eq!(limited.header("content-type"), "application/problem+json");
    assert_eq!(api.call_as(&calm, "GET /whoami", "").await.status, 200);
}

#[tokio::test]
async fn only_a_configured_origin_may_read_answers() {
    const SITE: &str = "https://ui.example";
    let configured = format!("corsOrigins = ['{SITE}']");
    for (settings, origin, allowed) in
        [("", SITE, ""), (&configured, "https://other.example", ""), (&configured, SITE, SITE)]
    {
        let api = Api::with(settings, OpenApiRouter::new()).await;
        let asking = [("origin", origin), ("access-control-request-method", "PATCH")];
        let preflight = api.send("OPTIONS /tenants/acme", &asking, "").await;
        let read = api.call_with(("origin", origin), "GET /tenants/acme", "").await;
        for reply in [preflight, read] {
            assert_eq!(reply.header("access-control-allow-origin"), allowed, "{reply:?}");
        }
    }
}

#[tokio::test]
async fn every_answer_has_a_request_id() {
    let api = Api::new().await;
    for route in ["GET /fleet", "GET /nowhere", "PUT /fleet"] {
        let own = api.call_with(("x-request-id", "build-7"), route, "").await;
        assert_eq!(own.header("x-request-id"), "build-7");
        let odd = api.call_with(("x-request-id", "two words"), route, "").await;
        assert!(odd.header("x-request-id").parse::<uuid::Uuid>().is_ok(), "{odd:?}");
    }
}

#[tokio::test]
async fn a_panic_in_the_middle_of_a_change_costs_one_request() {
    let buggy = async |hub: HubState| {
        hub.state.change::<()>(Actor::hub(), |_| panic!("internal words")).await
    };
    let api = Api::with("", OpenApiRouter::new().route("/bug", post(buggy))).await;
    let plain = [("x-api-key", KEY)];
    let repeatable = [("x-api-key", KEY), ("idempotency-key", "once")];
    for headers in [&plain[..], &repeatable, &repeatable] {
        let reply = api.send("POST /bug", headers, "").await;
        reply.assert(500, "the hub had an internal error");
        assert!(!reply.header("x-request-id").is_empty());
        assert!(!reply.body.to_string().contains("internal words"));
    }
    api.create_tenant("beta").await;
}

#[tokio::test]
async fn the_limit_on_a_body_holds_wherever_it_is_read() {
    let api = Api::new().await;
    let huge = " ".repeat(nomadpaas_shared::oam::MAX_DOCUMENT_BYTES + 1);
    for header in [("idempotency-key", "once"), ("if-match", "*")] {
        api.call_with(header, "POST /tenants/acme/apps", &huge).await.assert(413, "256 KiB");
    }
}

#[tokio::test]
async fn the_openapi_document_describes_the_gate() {
    let document = Api::new().await.get("/openapi.json").await;
    let patch = &document["paths"]["/api/v1/tenants/{tenant}"]["patch"];
    let parameters = patch["parameters"].to_string();
    for header in ["Idempotency-Key", "If-Match", "X-Request-Id"] {
        assert!(parameters.contains(header), "{parameters}");
    }
    for pointer in ["/200/headers/ETag", "/412", "/413", "/429/headers/Retry-After"] {
        assert!(patch["responses"].pointer(pointer).is_some(), "{pointer}");
    }
    assert!(patch["description"].as_str().unwrap().contains("the role owner"), "{patch}");
}

#[tokio::test]
async fn every_parameter_in_the_openapi_document_is_described() {
    let document = Api::new().await.get("/openapi.json").await;
    for (path, item) in document["paths"].as_object().unwrap() {
        let operations = item.as_object().unwrap().values();
        for parameter in operations.filter_map(|it| it["parameters"].as_array()).flatten() {
            assert!(parameter["description"].is_string(), "{path}: {}", parameter["name"]);
        }
    }
}
