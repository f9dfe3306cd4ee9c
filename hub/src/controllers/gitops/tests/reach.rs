use nomadpaas_shared::model::chain::TenantChain;

use super::*;
use crate::model::TenantRecord;
use crate::rules::fixtures::{label, patch_tenant, selector, with_policies};

fn declared(kind: &str, name: &str, spec: &str) -> String {
    format!("apiVersion: nomadpaas/v1\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {{{spec}}}")
}

#[tokio::test]
async fn a_file_that_the_quota_refuses_is_applied_once_there_is_room() {
    let scene = Scene::new().await;
    let id = scene.add(Some("acme"), "main", json!({})).await;
    let files = [("a.yaml", &*app("a")), ("b.yaml", &*app("b"))];
    scene.change(|it| patch_tenant(it, r#"{"quotas": {"apps": 1}}"#)).await.unwrap();
    assert_eq!(scene.push(&id, &files).await, "a synced, !b.yaml");
    assert!(scene.view(&id).problems[0].note.detail.contains("past its quota"));
    let seen = view::full(&scene.hub.state.world(), &scene.hub.keys, &scene.source(&id), false);
    assert!(!seen.problems[0].note.detail.contains("quota"));

    scene.change(|it| patch_tenant(it, r#"{"quotas": {}}"#)).await.unwrap();
    assert_eq!(scene.push(&id, &files).await, "a synced, b synced");
}

#[tokio::test]
async fn a_tenants_sources_do_not_pass_to_the_next_of_its_name() {
    let scene = Scene::new().await;
    let id = scene.add(Some("acme"), "main", json!({})).await;
    scene.push(&id, &[("a.yaml", &app("a"))]).await;
    scene.change(|draft| tenants::delete(draft, "acme", true)).await.unwrap();
    let world = scene.hub.state.world();
    assert!(world.sources.is_empty() && world.owned.is_empty());
}

#[tokio::test]
async fn a_credential_does_not_follow_its_source_to_another_server() {
    let scene = Scene::new().await;
    let Hub { keys, gitops, .. } = &scene.hub;
    gitops.store(toml::from_str("allowedUrls = ['https://', 'http://']").unwrap());
    let new = json!({"url": "https://git.test/a", "credential": {"password": "x"}});
    let id = scene.add(Some("acme"), "main", new).await;
    for (patch, is_taken) in [
        (json!({"url": "https://git.test/b"}), true),
        (json!({"url": "https://other.test/b"}), false),
        (json!({"url": "https://other.test/b", "credential": {}}), true),
        (json!({"url": "http://other.test/b", "credential": {"password": "x"}}), false),
    ] {
        let read = serde_json::from_value(patch.clone()).unwrap();
        let saved = scene.change(|it| {
            sources::patch(
                it,
                (keys, &gitops.load(), &Caller::bootstrap()),
                scene.source(&id),
                &read,
            )
        });
        assert_eq!(saved.await.is_ok(), is_taken, "{patch}");
    }
}

#[tokio::test]
async fn an_admin_declares_tenants_labels_and_services_for_all_clusters_or_one() {
    let scene = Scene::new().await;
    let id = scene.add(None, "fleet", json!({})).await;
    scene.change(|it| label(it, "aws", "stale", "yes")).await.unwrap();
    scene.change(|it| patch_tenant(it, r#"{"quotas": {"apps": 1}}"#)).await.unwrap();
    let files = [
        ("apps/dns.yaml", &*with_policies("dns", "", &selector(""))),
        ("apps/portal.yaml", &*with_policies("portal", "", &selector("role: management"))),
        ("clusters/aws.yaml", &*declared("Cluster", "aws", "labels: {env: prod}")),
        ("clusters/ops.yaml", &*declared("Cluster", "ops", "labels: {role: management}")),
        ("tenants/platform.yaml", &*declared("Tenant", "platform", "domain: platform.test")),
        ("tenants/acme.yaml", &*declared("Tenant", "acme", "domain: acme.test")),
    ];
    let all = "aws synced, ops synced, acme synced, platform synced, dns synced, portal synced";
    assert_eq!(scene.push(&id, &files).await, all);

    let world = scene.hub.state.world();
    assert_eq!(json!(world.cluster("aws").unwrap().labels), json!({"env": "prod"}));
    assert_eq!(world.tenant("acme").unwrap().tenant.quotas.apps, None);
    let placed: Vec<_> = world.apps.values().map(|it| world.placement(it).clusters()).collect();
    assert_eq!(json!(placed), json!([["aws", "ops"], ["ops"]]));

    let left = "aws orphaned, ops orphaned, acme orphaned, platform orphaned, dns synced";
    assert_eq!(scene.push(&id, &files[..1]).await, left);
}

#[tokio::test]
async fn a_label_changes_with_the_selectors_that_need_it_or_not_at_all() {
    let scene = Scene::new().await;
    let id = scene.add(None, "fleet", json!({})).await;
    let tenant = declared("Tenant", "platform", "domain: platform.test");
    let push = async |labels: &str, portal: &str| {
        let cluster = declared("Cluster", "aws", &format!("labels: {{{labels}}}"));
        let files = [("aws.yaml", &*cluster), ("portal.yaml", portal), ("platform.yaml", &*tenant)];
        let said = scene.push(&id, &files).await;
        let world = scene.hub.state.world();
        assert!(world.tombstones.values().all(|it| it.clusters.is_empty()), "removed: {said}");
        said
    };
    let portal = |labels| with_policies("portal", "", &selector(labels));
    push("role: ops", &portal("role: ops")).await;
    let said = push("tier: ops", &portal("role: ops")).await;
    assert_eq!(said, "aws failed, platform synced, portal synced, !aws.yaml");
    assert!(scene.view(&id).problems[0].note.detail.contains("portal would lose its last cluster"));
    for slip in ["{".to_owned(), portal("teir: ops")] {
        let cached = "aws failed, platform synced, portal failed, !aws.yaml, !portal.yaml";
        assert_eq!(push("tier: ops", &slip).await, cached);
    }
    push("tier: ops", &portal("tier: ops")).await;
    let world = scene.hub.state.world();
    assert_eq!(json!(world.cluster("aws").unwrap().labels), json!({"tier": "ops"}));
}

#[tokio::test]
async fn a_limit_that_git_spells_out_survives_the_upgrade_of_the_defaults() {
    let scene = Scene::new().await;
    let id = scene.add(None, "main", json!({})).await;
    let tenant = declared("Tenant", "acme", "domain: acme.test, rateLimit: {average: 100}");
    let files = [("acme.yaml", &*tenant)];
    scene.push(&id, &files).await;
    let upgrade = scene.change(|draft| {
        let mut record = TenantRecord::clone(&*draft.tenant("acme")?);
        record.tenant.chain = TenantChain::upgraded_defaults();
        Ok(draft.put(record))
    });
    upgrade.await.unwrap();

    assert_eq!(scene.push(&id, &files).await, "acme synced");
    let chain = scene.hub.state.world().tenant("acme").unwrap().tenant.chain;
    assert_eq!(chain.settings.rate_limit.average, 100);
    assert_eq!(chain.fingerprinted(), TenantChain::upgraded_defaults().fingerprinted());
}
