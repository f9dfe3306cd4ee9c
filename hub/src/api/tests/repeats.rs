//! Requests that are sent again, or that race: `Idempotency-Key` and `If-Match`.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use axum::http::header::CACHE_CONTROL;
use axum::routing::post;
use chrono::Utc;
use futures_util::future::join_all;
use serde_json::json;
use tokio::sync::Notify;
use utoipa_axum::router::OpenApiRouter;

use super::client::{Api, KEY};
use crate::api::HubState;
use crate::model::{About, Actor, Draft, EventKind};
use crate::rules::fixtures::document;

const ONCE: (&str, &str) = ("idempotency-key", "once");
const NEW_KEY: &str = r#"{"name":"ci","role":"viewer"}"#;

#[tokio::test]
async fn a_repeat_gets_the_first_answer_even_from_a_restarted_hub() {
    let api = Api::new().await;
    let first = api.call_with(ONCE, "POST /keys", NEW_KEY).await;
    assert_eq!((first.status, first.header("idempotent-replayed")), (201, ""));
    let (before, api) = (api.changes().await, api.restart().await);

    let second = api.call_with(ONCE, "POST /keys", NEW_KEY).await;
    assert_eq!((second.status, &second.body), (201, &first.body));
    assert_eq!(second.header("idempotent-replayed"), "true");
    assert_eq!(second.header("content-type"), "application/json");
    assert!(api.has_on_disk("receipts/") && !api.has_on_disk(first.body["key"].as_str().unwrap()));

    api.call_with(ONCE, "POST /keys", &NEW_KEY.replace("ci", "cd")).await.assert(422, "another");
    api.call_with(ONCE, "POST /tenants/acme/keys", NEW_KEY).await.assert(422, "another");
    api.call_with(("idempotency-key", ""), "POST /keys", NEW_KEY).await.assert(400, "1 to 255");
    assert_eq!(api.changes().await, before);

    let state = &api.middleware.hub.state;
    state.drop_receipts(Utc::now()).await.unwrap();
    assert_eq!(api.call_with(ONCE, "POST /keys", NEW_KEY).await.status, 201);
    state.drop_receipts(Utc::now() + Duration::from_hours(25)).await.unwrap();
    api.call_with(ONCE, "POST /keys", NEW_KEY).await.assert(409, "already exists");
}

#[tokio::test]
async fn an_idempotency_key_is_its_callers_own_and_a_refusal_does_not_use_it_up() {
    let api = Api::new().await;
    let route = "POST /tenants/beta/keys";
    api.call_with(ONCE, route, NEW_KEY).await.assert(404, "");
    api.create_tenant("beta").await;
    api.call_with(ONCE, route, NEW_KEY).await.assert(201, "npk_");

    let owner = api.key("beta", "owner").await;
    api.send(route, &[("x-api-key", &owner), ONCE], NEW_KEY).await.assert(409, "already exists");
}

async fn count(State(hub): HubState, Extension(actor): Extension<Actor>) {
    let count = |draft: &mut Draft| {
        draft.event(EventKind::Relayed("counted".into()), About::Hub, "");
        Ok(())
    };
    hub.state.change(actor, count).await.unwrap();
}

#[tokio::test]
async fn a_change_is_made_once_although_its_caller_hangs_up_or_the_hub_dies_before_answering() {
    let changed = Arc::new(Notify::new());
    let signal = Arc::clone(&changed);
    let stuck = async move |hub: HubState, actor: Extension<Actor>| {
        count(hub, actor).await;
        signal.notify_one();
        std::future::pending::<()>().await;
    };
    let api = Api::with("", OpenApiRouter::new().route("/count", post(stuck))).await;
    tokio::select! {
        reply = api.call_with(ONCE, "POST /count", "") => panic!("{reply:?}"),
        () = changed.notified() => {}
    }
    api.call_with(ONCE, "POST /count", "").await.assert(409, "still running");

    let api = Api::start(api.dir, "", OpenApiRouter::new().route("/count", post(count))).await;
    api.call_with(ONCE, "POST /count", "").await.assert(409, "has been acted on");
    assert_eq!(api.get("/events?type=counted").await["items"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn an_answer_that_must_not_be_stored_is_not_replayed() {
    let secret = async |hub: HubState, actor: Extension<Actor>| {
        count(hub, actor).await;
        ([(CACHE_CONTROL, "no-store")], "{}")
    };
    let api = Api::with("", OpenApiRouter::new().route("/secret", post(secret))).await;
    api.call_with(ONCE, "POST /secret", "").await.assert(200, "{}");
    api.call_with(ONCE, "POST /secret", "").await.assert(409, "was not kept");
}

#[tokio::test]
async fn of_changes_that_race_with_one_etag_exactly_one_is_made() {
    let api = Api::new().await;
    assert_eq!(
        api.call("POST /tenants/acme/apps?env=dev", &document("shop", "a:0", "")).await.0,
        202
    );
    let bodies: [fn(u32) -> String; 3] = [
        |n| json!({"labels": {"n": n.to_string()}}).to_string(),
        |n| json!({"rateLimit": {"average": n}}).to_string(),
        |n| document("shop", &format!("a:{n}"), ""),
    ];
    let routes = [
        ("/clusters/aws", "PATCH /clusters/aws"),
        ("/tenants/acme", "PATCH /tenants/acme"),
        ("/tenants/acme/apps/shop?env=dev", "POST /tenants/acme/apps?env=dev"),
    ];
    for ((path, change), body) in routes.into_iter().zip(bodies) {
        let read =
            async || api.call_as(KEY, &format!("GET {path}"), "").await.header("etag").to_owned();
        let (old, bodies) = (read().await, [1, 2, 3, 4].map(body));
        let racers = bodies.iter().map(|body| api.call_with(("if-match", &old), change, body));
        let mut replies = join_all(racers).await;
        replies.sort_by_key(|reply| reply.status);
        assert!(replies[0].status < 300, "{replies:?}");
        for loser in &replies[1..] {
            loser.assert(412, "was changed by someone else");
        }
        assert_eq!(replies[0].header("etag"), read().await);
        assert_ne!(replies[0].header("etag"), old);
        api.call_with(("if-match", &old), &format!("DELETE {path}"), "").await.assert(412, "");
    }
}

#[tokio::test]
async fn a_condition_is_never_ignored() {
    let api = Api::new().await;
    let (deploy, app) = ("POST /tenants/acme/apps", document("shop", "a:1", ""));
    api.call_with(("if-match", "*"), deploy, &app).await.assert(412, "does not exist");
    let created = api.call_with(("if-none-match", "*"), deploy, &app).await;
    created.assert(202, "");
    api.call_with(("if-none-match", "*"), deploy, &app).await.assert(412, "already exists");
    api.call_with(("if-match", "\"x\""), &format!("{deploy}?dryRun=true"), &app)
        .await
        .assert(412, "");
    api.call_with(("if-match", ""), deploy, &app).await.assert(412, "");
    api.call_with(("if-match", "*"), "POST /keys", NEW_KEY).await.assert(400, "takes no If-Match");
    api.call_with(("if-match", "*"), "DELETE /clusters/moon", "").await.assert(404, "");

    let tags = format!("\"other\", {}", created.header("etag"));
    api.call_with(("if-match", &tags), "DELETE /tenants/acme/apps/shop", "").await.assert(202, "");
}
