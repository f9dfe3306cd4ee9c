//! The life of an API key.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use chrono::Utc;
use futures_util::{StreamExt, stream};
use nomadpaas_shared::model::Hash;
use serde_json::json;
use tokio::time::timeout;

use super::client::{Api, KEY};
use crate::model::{Actor, ApiKey, Draft};
use crate::rules::fixtures::document;

const DEADLINE: Duration = Duration::from_mins(1);

async fn expire(api: &Api, key: &str) {
    let shorten = |draft: &mut Draft| {
        let key = ApiKey::clone(&draft.api_keys[&Hash::of_bytes(key)]);
        Ok(draft.put(ApiKey { expires_at: Utc::now(), ..key }))
    };
    api.middleware.hub.state.change(Actor::hub(), shorten).await.unwrap();
}

#[tokio::test]
async fn a_key_is_stored_as_a_hash_and_works_until_it_is_revoked() {
    let api = Api::new().await;
    let key = api.key("acme", "deployer").await;
    assert!(api.has_on_disk(&Hash::of_bytes(&key).to_string()) && !api.has_on_disk(&key));
    assert!(!api.get("/keys").await.to_string().contains(&key));

    let api = api.restart().await;
    let identity = api.call_as(&key, "GET /whoami", "").await.body;
    assert_eq!(identity["name"], "key:acme/deployer");
    assert_eq!(identity["grants"], json!([{"role": "deployer", "tenant": "acme"}]));

    api.call_as(KEY, "DELETE /keys/deployer", "").await.assert(404, "the fleet has no key");
    api.call_as(KEY, "DELETE /tenants/acme/keys/deployer", "").await.assert(200, "deployer");
    api.call_as(&key, "GET /whoami", "").await.assert(401, "revoked");
}

#[tokio::test]
async fn an_expired_key_says_so_and_gives_up_its_name() {
    let api = Api::new().await;
    let key = api.key("acme", "viewer").await;
    let again = r#"{"name":"viewer","role":"viewer"}"#;
    api.call_as(KEY, "POST /tenants/acme/keys", again).await.assert(409, "already exists");

    expire(&api, &key).await;
    api.call_as(&key, "GET /whoami", "").await.assert(401, "expired at");
    api.call_as(KEY, "POST /tenants/acme/keys", again).await.assert(201, "npk_");
}

#[tokio::test]
async fn an_owner_mints_no_more_than_it_has() {
    let api = Api::new().await;
    let owner = api.mint(KEY, "acme", json!({"name": "ann", "role": "owner", "ttl": "1h"})).await;
    for (new, status, pointer) in [
        (json!({"name": "a", "role": "admin"}), 403, "/role"),
        (json!({"name": "a", "role": "viewer", "ttl": "2h"}), 403, "/ttl"),
        (json!({"name": "a", "role": "viewer", "ttl": "0s"}), 400, "/ttl"),
        (json!({"name": "a", "role": "viewer", "ttl": "999999999y"}), 400, "/ttl"),
        (json!({"name": "a", "role": "viewer", "tenant": "beta"}), 400, "/tenant"),
        (json!({"name": "../a", "role": "viewer"}), 400, "/name"),
    ] {
        api.call_as(&owner, "POST /tenants/acme/keys", &new.to_string())
            .await
            .assert(status, pointer);
    }
    let child = api.mint(&owner, "acme", json!({"name": "bob", "role": "owner"})).await;
    let expiry = async |key| api.call_as(key, "GET /whoami", "").await.body["expiresAt"].take();
    assert_eq!(expiry(&child).await, expiry(&owner).await);

    let unbound = r#"{"name":"a","role":"deployer"}"#;
    api.call_as(KEY, "POST /keys", unbound).await.assert(400, "needs a tenant");
}

#[tokio::test]
async fn a_cascade_reaches_keys_whose_makers_are_gone() {
    let api = Api::new().await;
    let (stolen, bystander) = (api.key("acme", "owner").await, api.key("acme", "viewer").await);
    let middle = api.mint(&stolen, "acme", json!({"name": "middle", "role": "owner"})).await;
    let last = api.mint(&middle, "acme", json!({"name": "last", "role": "owner"})).await;
    api.call_as(&stolen, "DELETE /tenants/acme/keys/middle?cascade=false", "")
        .await
        .assert(200, "middle");
    assert_eq!(api.call_as(&last, "GET /whoami", "").await.status, 200);

    api.call_as(KEY, "DELETE /tenants/acme/keys/owner", "").await.assert(200, "last");
    assert_eq!(api.call_as(&last, "GET /whoami", "").await.status, 401);
    assert_eq!(api.call_as(&bystander, "GET /whoami", "").await.status, 200);
}

#[tokio::test]
async fn a_revoked_key_can_be_revoked_again_to_end_what_it_made() {
    let api = Api::new().await;
    let first = api.key("acme", "owner").await;
    let made = api.mint(&first, "acme", json!({"name": "made", "role": "viewer"})).await;
    api.call_as(KEY, "DELETE /tenants/acme/keys/owner?cascade=false", "").await.assert(200, "");
    api.call_as(&made, "GET /whoami", "").await.assert(200, "");

    let api = api.restart().await;
    api.call_as(KEY, "DELETE /tenants/acme/keys/owner", "").await.assert(200, "made");
    api.call_as(&made, "GET /whoami", "").await.assert(401, "revoked");
    api.call_as(KEY, "DELETE /tenants/acme/keys/made", "").await.assert(200, r#""revoked":[]"#);
    api.call_as(KEY, "DELETE /tenants/acme/keys/never", "").await.assert(404, "has no key");
}

#[tokio::test]
async fn a_join_token_ends_with_the_key_that_issued_it() {
    let api = Api::new().await;
    let ops = api.mint(KEY, "", json!({"name": "ops", "role": "admin"})).await;
    for key in [KEY, &ops] {
        api.call_as(key, "POST /clusters/aws/join-tokens", "{}").await.assert(201, "");
    }
    api.call_as(KEY, "DELETE /keys/ops", "").await.assert(200, "");
    let events = api.events(KEY).await;
    let voided = events.iter().filter(|it| it.to_string().contains("voided a join token"));
    assert_eq!(voided.count(), 1);
}

#[tokio::test]
async fn a_decoy_under_a_stolen_keys_name_does_not_shield_what_that_key_made() {
    let api = Api::new().await;
    let stolen = api.key("acme", "owner").await;
    let spare = api.mint(&stolen, "acme", json!({"name": "spare", "role": "owner"})).await;
    api.call_as(&spare, "DELETE /tenants/acme/keys/owner?cascade=false", "").await.assert(200, "");
    api.mint(&spare, "acme", json!({"name": "owner", "role": "owner"})).await;

    api.call_as(KEY, "DELETE /tenants/acme/keys/owner", "").await.assert(200, "spare");
    api.call_as(&spare, "GET /whoami", "").await.assert(401, "revoked");
}

#[tokio::test]
async fn a_planner_can_plan_and_nothing_else_and_cannot_test_a_guess_at_a_secret() {
    let api = Api::new().await;
    let (planner, viewer) = (api.key("acme", "planner").await, api.key("acme", "viewer").await);
    let file = |value: &str| {
        let secret = format!("{{name: db, mountPath: /s, stringData: {{key: {value}}}}}");
        let traits = format!("traits: [{{type: storage, properties: {{secret: [{secret}]}}}}]");
        document("shop", "a:1", &traits)
    };
    let (deploy, plan) = ("POST /tenants/acme/apps", "POST /tenants/acme/apps?dryRun=true");
    api.call_as(KEY, deploy, &file("right")).await.assert(202, "");
    api.call_as(KEY, plan, &file("right")).await.assert(200, r#""changed":false"#);

    let answers = async |value: &str| {
        let together = json!({"documents": [file(value)]}).to_string();
        let together =
            api.call_as(&planner, "POST /tenants/acme/deployments?dryRun=true", &together);
        let all = [
            api.call_as(&planner, plan, &file(value)).await.body,
            together.await.body["deployments"][0].take(),
        ];
        all.map(|mut answer| {
            assert_eq!(answer["changed"], true, "{answer}");
            answer["app"]["updatedAt"].take();
            answer
        })
    };
    assert_eq!(answers("right").await, answers("wrong").await);

    api.call_as(&viewer, plan, &file("x")).await.assert(403, "planner");
    for query in ["", "?dryRun=false", "?dryRun=true&dryRun=false", "?force=true"] {
        api.call_as(&planner, &format!("{deploy}{query}"), &file("x"))
            .await
            .assert(403, "deployer");
    }
    for list in ["/tenants", "/apps", "/events", "/resources"] {
        api.call_as(&planner, &format!("GET {list}"), "").await.assert(403, "the role viewer");
    }
    assert_eq!(api.get("/tenants/acme/apps/shop").await["revision"], 1);
}

#[tokio::test]
async fn the_next_owner_of_a_name_inherits_no_key_and_no_event() {
    let api = Api::new().await;
    let former = api.key("acme", "owner").await;
    assert_eq!(api.call("DELETE /tenants/acme", "").await.0, 202);
    api.create_tenant("acme").await;

    api.call_as(&former, "GET /tenants/acme", "").await.assert(401, "deleted tenant");
    assert_eq!(api.get("/keys").await["items"], json!([]));
    let events = api.events(&api.key("acme", "owner").await).await;
    let types: Vec<_> = events.iter().map(|event| &event["type"]).collect();
    assert_eq!(types, ["tenant.create", "key.create"]);
}

#[tokio::test]
async fn a_stream_shows_only_its_tenant_and_ends_with_its_key() {
    let api = Api::new().await;
    let (revoked, expiring) = (api.key("acme", "viewer").await, api.key("acme", "owner").await);
    let mut frames = api.follow(&revoked).await;
    api.create_tenant("beta").await;
    assert_eq!(api.call("POST /tenants/beta/apps", &document("theirs", "a:1", "")).await.0, 202);
    assert_eq!(api.call("POST /tenants/acme/apps", &document("ours", "a:1", "")).await.0, 202);
    let frame = frames.next().await.unwrap();
    assert!(frame.contains(r#""app":"ours""#), "{frame}");

    api.call("DELETE /tenants/acme/keys/viewer", "").await;
    assert_eq!(timeout(DEADLINE, frames.next()).await, Ok(None));

    let world = api.middleware.hub.state.world();
    let mut caller = world.api_keys[&Hash::of_bytes(&expiring)].caller();
    caller.expires_at = Some(Utc::now() + Duration::from_millis(50));
    timeout(DEADLINE / 2, caller.revoked_or_expired(api.middleware.hub.state.watch()))
        .await
        .unwrap();
}

#[tokio::test]
async fn a_key_that_is_revoked_while_its_body_arrives_changes_nothing() {
    let api = Arc::new(Api::new().await);
    let (key, admin) = (api.key("acme", "deployer").await, Arc::clone(&api));
    let body = stream::once(async move {
        admin.call("DELETE /tenants/acme/keys/deployer", "").await;
        Ok::<_, Infallible>(document("shop", "a:1", ""))
    });
    let headers = [("x-api-key", key.as_str())];
    let response = api.open("POST /tenants/acme/apps", &headers, Body::from_stream(body)).await;
    assert_eq!(response.status(), 401);
    assert_eq!(api.call("GET /tenants/acme/apps/shop", "").await.0, 404);
}

#[tokio::test]
async fn only_an_admin_reaches_the_consul_token_of_a_cluster_that_the_tenant_may_not_use() {
    let api = Api::new().await;
    let owner = api.key("acme", "owner").await;
    assert_eq!(api.call("POST /clusters", r#"{"name":"gcp"}"#).await.0, 201);
    assert_eq!(
        api.call("PATCH /tenants/acme", r#"{"placement":{"clusters":["gcp"]}}"#).await.0,
        200
    );
    for route in ["GET /tenants/acme/consul-token", "POST /tenants/acme/consul-token/rotate"] {
        for (key, cluster, status, words) in [
            (&*owner, "aws", 403, "aws is not one of the tenant's clusters"),
            (&*owner, "gcp", 503, "its writer is not connected"),
            (KEY, "aws", 503, "its writer is not connected"),
        ] {
            api.call_as(key, &format!("{route}?cluster={cluster}"), "").await.assert(status, words);
        }
    }
}
