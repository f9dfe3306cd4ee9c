//! An app's revisions and rollout, as a client sees them.

mod outcomes;

use serde_json::{Value, json};

use super::client::{Api, KEY};
use crate::rules::fixtures::{document, shop};

const SHOP: &str = "/tenants/acme/apps/shop";

async fn deploy(api: &Api, image: &str, password: &str, rest: &str) -> Value {
    let secret = format!("{{name: db, mountPath: /db, stringData: {{password: {password}}}}}");
    let traits = format!("traits: [{{type: storage, properties: {{secret: [{secret}]}}}}]");
    let file = format!("{}  {rest}", document("shop", image, &traits));
    let (status, body) = api.call("POST /tenants/acme/apps", &file).await;
    assert_eq!(status, 202, "{body}");
    body
}

async fn post(api: &Api, path: &str, body: &str) -> super::client::Reply {
    api.call_as(KEY, &format!("POST {SHOP}/{path}"), body).await
}

/// One field of each revision.
async fn column(api: &Api, field: &str) -> Value {
    let page = api.get(&format!("{SHOP}/revisions")).await;
    page["items"].as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

#[tokio::test]
async fn history_and_diff_show_what_changed_and_no_inline_value() {
    let api = Api::new().await;
    deploy(&api, "a:1", "first-password", "").await;
    deploy(&api, "a:2", "second-password", "").await;
    let api = api.restart().await;

    assert_eq!(column(&api, "images").await, json!([["a:2"], ["a:1"]]));
    let diff = api.get(&format!("{SHOP}/diff")).await;
    let lines = diff["diff"].as_str().unwrap().lines().filter(|it| it.starts_with(['-', '+']));
    let lines: Vec<_> = lines.map(|line| line.replace("  ", "")).collect();
    assert_eq!(lines, ["--- revision 1", "+++ revision 2", "-image: a:1", "+image: a:2"]);
    assert_eq!(diff["changedSecrets"], json!(["db"]));
    for path in ["revisions/1", "revisions/2", "diff?to=1"] {
        let text = api.get(&format!("{SHOP}/{path}")).await.to_string();
        assert!(text.contains("(hidden)") && !text.contains("-password"), "{text}");
    }
    assert!(!api.has_on_disk("first-password"));
    api.call_as(KEY, &format!("GET {SHOP}/diff?from=7"), "").await.assert(404, "the hub has 2, 1");
}

#[tokio::test]
async fn a_rollback_is_a_new_revision_and_one_that_failed_goes_through_its_gates_again() {
    let api = Api::new().await;
    deploy(&api, "a:1", "x", "").await;
    post(&api, "rollback", "").await.assert(409, "no revision before 1");
    post(&api, "rollout/pause", "").await.assert(409, "has no rollout");

    let gated = deploy(&api, "a:2", "x", "policies: [{type: rollout}]").await;
    assert_eq!(gated["app"]["rollout"]["waves"][0]["clusters"], json!(["aws"]));
    post(&api, "rollout/pause", "").await.assert(200, r#""state":"paused""#);
    assert_eq!(column(&api, "rollout").await, json!(["paused", null]));
    post(&api, "rollout/abort", "").await.assert(200, "revision 2 was rolled back: admin aborted");
    assert_eq!(column(&api, "current").await, json!([false, true]));

    deploy(&api, "a:3", "x", "").await;
    post(&api, "rollback", "").await.assert(409, "before 3 was healthy");
    post(&api, "rollback?dryRun=true", r#"{"revision":1}"#).await.assert(200, r#""revision":4"#);
    post(&api, "rollback", r#"{"revision":1}"#).await.assert(202, "its outcome is superseded");
    post(&api, "rollback", r#"{"revision":1}"#).await.assert(202, r#""changed":false"#);
    post(&api, "rollback", r#"{"revision":2}"#).await.assert(202, r#""state":"progressing""#);
    assert_eq!(column(&api, "restores").await, json!([null, 1, null, null, null]));
    assert_eq!(
        column(&api, "rollout").await,
        json!(["progressing", null, null, "rolledBack", null])
    );
}

#[tokio::test]
async fn history_is_bounded_and_goes_with_its_app() {
    let api = Api::new().await;
    for tag in 1..=22 {
        deploy(&api, &format!("a:{tag}"), "x", "").await;
    }
    assert_eq!(column(&api, "revision").await, json!((3..=22).rev().collect::<Vec<_>>()));
    assert_eq!(api.call(&format!("DELETE {SHOP}"), "").await.0, 202);
    deploy(&api, "b:1", "x", "").await;
    assert_eq!(column(&api, "images").await, json!([["b:1"]]));
    assert_eq!(api.middleware.hub.state.world().outcomes[&shop()].revisions.len(), 1);
}
