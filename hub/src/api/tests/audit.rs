//! What the event log says of requests.

use std::time::Duration;

use chrono::Utc;
use serde_json::{Value, json};
use utoipa_axum::router::OpenApiRouter;

use super::client::{Api, KEY, PEER};
use crate::model::{About, Actor, Draft, EventKind};
use crate::rules::fixtures::{document, shop};

fn who_and_whence(event: &Value) -> Value {
    json!([event["type"], event["actor"], event["address"], event["requestId"]])
}

#[tokio::test]
async fn a_change_and_a_refusal_say_who_and_from_where() {
    for (settings, address) in [("", PEER), ("trustedProxies = ['192.0.2.0/24']", "203.0.113.9")] {
        let api = Api::with(settings, OpenApiRouter::new()).await;
        let key = api.key("acme", "deployer").await;
        let app = document("shop", "a:1", "");
        for (key, route, r#type, actor) in [
            (&*key, "POST /tenants/acme/apps", "app.deploy", "key:acme/deployer"),
            (&*key, "DELETE /tenants/acme", "api.refused", "key:acme/deployer"),
            ("wrong", "GET /fleet", "api.refused", "anonymous"),
            (KEY, "DELETE /tenants/acme", "api.refused", "admin"),
        ] {
            let headers = [("x-api-key", key), ("x-forwarded-for", "203.0.113.9")];
            let reply = api.send(route, &headers, &app).await;
            let event = api.events(KEY).await.pop().unwrap();
            let expected = json!([r#type, actor, address, reply.header("x-request-id")]);
            assert_eq!(who_and_whence(&event), expected, "{event}");
        }
    }
}

#[tokio::test]
async fn a_tenant_sees_its_own_refusals_and_nothing_of_another() {
    let api = Api::new().await;
    api.create_tenant("beta").await;
    let (acme, beta) = (api.key("acme", "viewer").await, api.key("beta", "owner").await);
    api.call_as(&beta, "GET /tenants/acme/apps", "").await.assert(403, "");
    api.call_as(KEY, "PATCH /tenants/acme", r#"{"domain":"beta.test"}"#).await.assert(409, "beta");
    api.call_as(&acme, "GET /fleet", "").await.assert(403, "");

    let conflict = |draft: &mut Draft| {
        draft.event(EventKind::HubConflict, About::App(&shop()), "beta has its host");
        Ok(())
    };
    api.middleware.hub.state.change(Actor::hub(), conflict).await.unwrap();

    let seen = Value::from(api.events(&acme).await).to_string();
    assert!(seen.contains("GET /fleet: 403") && !seen.contains("beta"), "{seen}");
    let asked = api.call_as(&acme, "GET /events?tenant=beta", "").await;
    assert_eq!(asked.body["items"], json!([]));
    let tenants = api.call_as(&acme, "GET /tenants", "").await.body;
    assert!(tenants["items"][0]["name"] == "acme" && tenants["items"][1].is_null(), "{tenants}");
}

#[tokio::test]
async fn a_refusal_quotes_no_key_and_no_body() {
    let api = Api::new().await;
    api.call_as("hunter1", "GET /fleet?key=hunter2", "").await.assert(401, "");
    api.call_as(KEY, "POST /clusters", r#"{"name":"x","labels":"hunter3"}"#)
        .await
        .assert(400, "hunter3");
    api.middleware.flush().await;
    assert!(api.has_on_disk("/labels is not valid") && !api.has_on_disk("hunter"));
}

#[tokio::test]
async fn a_flood_is_counted_and_holds_up_nobody_with_a_key() {
    const FLOOD: usize = 1500;
    let api = Api::new().await;
    let mut limited = 0;
    for _ in 0..FLOOD {
        limited += usize::from(api.send("GET /fleet", &[], "").await.status == 429);
    }
    assert!(limited > 0);
    api.create_tenant("beta").await;
    api.call_as(KEY, "DELETE /tenants/nobody", "").await.assert(404, "");

    let events = api.events(KEY).await;
    let by = |actor| events.iter().filter(move |event| event["actor"] == actor);
    let single = by("anonymous").filter(|event| event["type"] == "api.refused").count();
    assert!((200..210).contains(&single), "{single}");
    let (summary, rest) = (by("anonymous").next_back().unwrap(), FLOOD - single);
    let expected = format!("{rest} more refusals ({rest} from {PEER})");
    assert!(summary["message"].as_str().unwrap().starts_with(&expected), "{summary}");
    assert_eq!(by("admin").next_back().unwrap()["type"], "api.refused");
}

#[tokio::test]
async fn only_old_events_are_dropped() {
    let api = Api::new().await;
    let newest = api.changes().await.pop().unwrap()["id"].as_i64().unwrap();
    let state = &api.middleware.hub.state;
    state.drop_events(Utc::now() - Duration::from_hours(1)).await.unwrap();
    assert_eq!(api.changes().await.len(), 2);

    state.drop_events(chrono::DateTime::from_timestamp_micros(newest).unwrap()).await.unwrap();
    let left = api.changes().await;
    assert_eq!(left.iter().map(|event| &event["type"]).collect::<Vec<_>>(), ["tenant.create"]);
}
