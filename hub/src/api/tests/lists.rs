//! Filters, and lists in a large fleet.

use std::collections::BTreeMap;

use nomadpaas_shared::api::NewCluster;
use serde_json::{Value, json};

use super::client::{Api, KEY};
use crate::model::{Actor, Draft};
use crate::rules::clusters;
use crate::rules::fixtures::{document, new_cluster};

/// The `field` of each item of a list, read in pages of `limit`.
async fn read(api: &Api, key: &str, list: &str, limit: u32, field: &str) -> Vec<String> {
    let (mut found, mut cursor) = (Vec::new(), String::new());
    loop {
        let reply = api.call_as(key, &format!("GET {list}&limit={limit}{cursor}"), "").await;
        reply.assert(200, "items");
        let items = reply.body["items"].as_array().unwrap();
        found.extend(items.iter().map(|item| item[field].as_str().unwrap().to_owned()));
        match reply.body["next"].as_str() {
            Some(next) => cursor = format!("&cursor={next}"),
            None => return found,
        }
    }
}

async fn deploy(api: &Api, tenant: &str, env: &str, file: &str) {
    let route = format!("POST /tenants/{tenant}/apps?env={env}");
    api.call_as(KEY, &route, file).await.assert(202, "");
}

#[tokio::test]
async fn clusters_are_filtered_by_name_label_and_state_and_added_up_by_region() {
    let api = Api::new().await;
    for (name, labels) in [
        ("aws-1", json!({"cloud": "aws", "region": "east"})),
        ("aws-2", json!({"cloud": "aws", "region": "east", "spot": ""})),
        ("gcp-1", json!({"cloud": "gcp"})),
    ] {
        api.call("POST /clusters", &json!({"name": name, "labels": labels}).to_string()).await;
    }
    for (filter, expected) in [
        ("name=S-", &["aws-1", "aws-2"][..]),
        ("label=cloud=aws,!spot", &["aws-1"]),
        ("label=cloud!=aws", &["aws", "gcp-1"]),
        ("label=spot&name=", &["aws-2"]),
        ("state=online,pending&name=gcp", &["gcp-1"]),
        ("state=offline", &[]),
        ("version=0.1.0", &[]),
    ] {
        assert_eq!(read(&api, KEY, &format!("/fleet?{filter}"), 1, "name").await, expected);
    }
    for (filter, cause) in [
        ("state=up", "`online`"),
        ("label==x", "key=value"),
        ("lable=x", "lable"),
        ("limit=0", "1000"),
    ] {
        api.call_as(KEY, &format!("GET /fleet?{filter}"), "").await.assert(400, cause);
    }

    let summary = api.get("/fleet/summary?label=cloud").await;
    let regions = summary["regions"].as_array().unwrap().iter();
    let regions = regions.map(|it| json!([it["cloud"], it["region"], it["total"]["pending"]]));
    assert_eq!(regions.collect::<Value>(), json!([["aws", "east", 2], ["gcp", null, 1]]));
    assert_eq!(summary["total"]["clusters"], 3);
}

#[tokio::test]
async fn apps_and_events_are_listed_across_tenants_and_environments_to_those_who_may_see_them() {
    let api = Api::new().await;
    api.create_tenant("acme-2").await;
    for (tenant, env) in [("acme", "dev"), ("acme", "dev-2"), ("acme-2", "default")] {
        deploy(&api, tenant, env, &document("shop", "a:1", "")).await;
    }
    let viewer = api.key("acme", "viewer").await;
    for (key, list, expected) in [
        (KEY, "/apps?app=shop&cluster=aws&phase=pending", &["dev", "dev-2", "default"][..]),
        (KEY, "/apps?tenant=acme&env=dev&name=ho", &["dev"]),
        (KEY, "/apps?phase=healthy", &[]),
        (KEY, "/apps?cluster=gcp", &[]),
        (&viewer, "/apps?", &["dev", "dev-2"]),
        (&viewer, "/apps?tenant=acme-2", &[]),
        (KEY, "/events?type=app.*&actor=admin", &["default", "dev-2", "dev"]),
        (KEY, "/events?type=app.deploy,key.revoke&tenant=acme-2", &["default"]),
        (KEY, "/events?type=app.*&since=2001-01-01T00:00:00Z&env=dev", &["dev"]),
        (KEY, "/events?until=2001-01-01T00:00:00Z", &[]),
        (KEY, "/events?since=2201-01-01T00:00:00Z", &[]),
        (&viewer, "/events?type=app.*", &["dev-2", "dev"]),
        (&viewer, "/events?tenant=acme-2", &[]),
    ] {
        assert_eq!(read(&api, key, list, 1, "env").await, expected, "{list}");
    }
}

#[tokio::test]
async fn an_apps_view_does_not_grow_with_the_fleet_or_name_clusters_that_its_tenant_may_not_use() {
    let api = Api::new().await;
    let fill = |draft: &mut Draft| {
        (0..500).try_for_each(|n| {
            let labels = BTreeMap::from([("edge".to_owned(), "yes".to_owned())]);
            let new = NewCluster { labels, ..new_cluster(&format!("edge-{n:03}")) };
            clusters::create(draft, &new).map(drop)
        })
    };
    api.middleware.hub.state.change(Actor::hub(), fill).await.unwrap();
    let everywhere = json!({
        "apiVersion": "core.oam.dev/v1beta1", "kind": "Application", "metadata": {"name": "shop"},
        "spec": {
            "components": [{"name": "web", "type": "worker", "properties": {"image": "a:1"}}],
            "policies": [{"name": "edges", "type": "topology", "properties": {"clusterLabelSelector": {"edge": "yes"}}}],
        },
    });
    deploy(&api, "acme", "default", &everywhere.to_string()).await;

    let shop = "/tenants/acme/apps/shop";
    let (app, list) = (api.get(shop).await, api.get("/apps").await);
    let lengths = [&app["clusters"], &app["placement"], &list["items"][0]["clusters"]];
    assert_eq!(lengths.map(|it| it.as_array().unwrap().len()), [200, 200, 20]);
    assert_eq!((&app["clusterCount"], &app["phases"]), (&json!(500), &json!({"pending": 500})));
    assert_eq!(app["placement"][0]["picked"], true);
    let statuses = format!("{shop}/clusters?label=edge&phase=pending");
    assert_eq!(read(&api, KEY, &statuses, 200, "name").await.len(), 500);
    let verdicts = format!("{shop}/placement?");
    assert_eq!(read(&api, KEY, &format!("{verdicts}picked=false"), 200, "cluster").await, ["aws"]);

    api.create_tenant("beta").await;
    let confine = r#"{"placement": {"clusters": ["edge-007"]}}"#;
    api.call_as(KEY, "PATCH /tenants/beta", confine).await.assert(200, "");
    deploy(&api, "beta", "default", &everywhere.to_string()).await;
    let placement = &api.get("/tenants/beta/apps/shop").await["placement"];
    assert_eq!(placement.as_array().unwrap().len(), 1, "{placement}");
    let verdicts = verdicts.replace("acme", "beta");
    assert_eq!(read(&api, KEY, &verdicts, 200, "cluster").await, ["edge-007"]);
}

#[tokio::test]
async fn the_catalog_lists_each_name_of_a_tenant_once_with_all_its_environments() {
    let api = Api::new().await;
    api.create_tenant("acme-b").await;
    for (tenant, env, name) in [
        ("acme", "prod", "a"),
        ("acme", "dev", "a-b"),
        ("acme", "dev", "a"),
        ("acme-b", "dev", "b"),
    ] {
        deploy(&api, tenant, env, &document(name, "a:1", "targetClusters: [aws]")).await;
    }
    let viewer = api.key("acme", "viewer").await;
    for (key, filter, expected) in [
        (KEY, "", &["a", "a-b", "b"][..]),
        (KEY, "env=prod", &["a"]),
        (KEY, "tenant=acme&name=B", &["a-b"]),
        (KEY, "phase=healthy", &[]),
        (&*viewer, "phase=pending", &["a", "a-b"]),
        (&*viewer, "tenant=acme-b", &[]),
    ] {
        assert_eq!(read(&api, key, &format!("/catalog?{filter}"), 1, "name").await, expected);
    }
    let first = &api.get("/catalog?limit=1").await["items"][0]["environments"];
    assert_eq!([&first[0]["env"], &first[1]["env"]], ["dev", "prod"]);
    assert_eq!([&first[0]["kind"], &first[0]["clusters"][0]["name"]], ["app", "aws"]);

    let script = "GET /catalog/backstage.yaml?hubUrl=javascript:alert(1)";
    api.call_as(KEY, script, "").await.assert(400, "hubUrl");
}
