use super::*;

#[tokio::test]
async fn nothing_is_pruned_unless_asked_for() {
    let scene = Scene::new().await;
    let id = scene.add(Some("acme"), "main", json!({"prune": null})).await;
    scene.push(&id, &[("a.yaml", &app("a")), ("b.yaml", &app("b"))]).await;
    assert_eq!(scene.push(&id, &[("a.yaml", &app("a"))]).await, "a synced, b orphaned");
    assert_eq!(scene.apps(), "acme/default/a@1 acme/default/b@1");
}

#[tokio::test]
async fn only_a_tree_with_no_problem_prunes() {
    let scene = Scene::new().await;
    let id = scene.add(Some("acme"), "main", json!({})).await;
    let (a, b, foreign) = (app("a"), app("b"), routed("c", "www.beta.test"));
    let a = ("a.yaml", a.as_str());
    scene.push(&id, &[a, ("b.yaml", &b)]).await;
    for (files, expected) in [
        (&[a, ("b.yaml", "{")][..], "a synced, b failed, !b.yaml"),
        (&[a, ("b.yaml", "")], "a synced, b failed, !b.yaml"),
        (&[a, ("renamed.yaml", "{")], "a synced, b failed, !renamed.yaml"),
        (&[], "a orphaned, b orphaned"),
        (&[a, ("c.yaml", &*foreign)], "a synced, b orphaned, !c.yaml"),
        (&[a, ("moved.yaml", &*b)], "a synced, b synced"),
    ] {
        assert_eq!(scene.push(&id, files).await, expected);
        assert_eq!(scene.apps(), "acme/default/a@1 acme/default/b@1", "{expected}");
    }
    assert_eq!(scene.push(&id, &[a]).await, "a synced");
    assert_eq!(scene.apps(), "acme/default/a@1");
}

#[tokio::test]
async fn a_renamed_app_takes_over_its_host() {
    let scene = Scene::new().await;
    let id = scene.add(Some("acme"), "main", json!({})).await;
    scene.push(&id, &[("a.yaml", &routed("old", "www.acme.test"))]).await;
    assert_eq!(scene.push(&id, &[("a.yaml", &routed("new", "www.acme.test"))]).await, "new synced");
    assert_eq!(scene.apps(), "acme/default/new@1");
}

#[tokio::test]
async fn a_file_that_moves_to_another_source_of_its_branch_is_not_pruned() {
    let scene = Scene::new().await;
    let from = scene.add(Some("acme"), "from", json!({"path": "from"})).await;
    let to = scene.add(Some("acme"), "to", json!({"path": "to"})).await;
    let (a, b) = (("a.yaml", &*app("a")), ("b.yaml", &*app("b")));
    scene.push(&from, &[a, b]).await;
    assert_eq!(scene.push(&from, &[a]).await, "a synced, b orphaned");
    assert_eq!(scene.push(&to, &[b]).await, "b synced");
    assert_eq!(scene.apps(), "acme/default/a@1 acme/default/b@1");
}

#[tokio::test]
async fn an_app_that_another_source_waits_for_is_not_pruned() {
    let scene = Scene::new().await;
    let from = scene.add(Some("acme"), "from", json!({})).await;
    let to = scene.add(Some("acme"), "to", json!({"url": "file:///none/b"})).await;
    let (a, b) = (("a.yaml", &*app("a")), ("b.yaml", &*app("b")));
    scene.push(&from, &[a, b]).await;
    assert_eq!(scene.push(&to, &[b]).await, "!b.yaml");
    assert_eq!(scene.push(&from, &[a]).await, "a synced, b orphaned");
    assert_eq!(scene.push(&to, &[b]).await, "b synced");
    assert_eq!(scene.apps(), "acme/default/a@1 acme/default/b@1");
}

#[tokio::test]
async fn pointing_a_source_elsewhere_prunes_only_by_force() {
    let scene = Scene::new().await;
    let id = scene.add(Some("acme"), "main", json!({})).await;
    scene.push(&id, &[("apps/prod/a.yaml", &app("a"))]).await;
    let (Hub { keys, gitops, .. }, patch) = (&scene.hub, json!({"path": "apps/prod"}));
    let patch = serde_json::from_value(patch).unwrap();
    scene
        .change(|it| {
            sources::patch(
                it,
                (keys, &gitops.load(), &Caller::bootstrap()),
                scene.source(&id),
                &patch,
            )
        })
        .await
        .unwrap();
    assert_eq!(scene.push(&id, &[("a.yaml", &app("a"))]).await, "a synced, a orphaned");
    scene.force(&id).await;
    scene.push(&id, &[("a.yaml", &app("a"))]).await;
    assert_eq!(scene.apps(), "acme/default/a@1");
}

const CLAIM: &str =
    "apiVersion: nomadpaas/v1\nkind: Resource\nmetadata: {name: db}\nspec: {class: postgresql}";
const BINDING: &str = "traits: [{type: binding, properties: {resource: db, env: {URL: url}}}]";

#[tokio::test]
async fn a_claim_whose_data_would_go_is_never_pruned() {
    let scene = Scene::new().await;
    let id = scene.add(Some("acme"), "main", json!({})).await;
    let claim = CLAIM.replace("postgresql", "postgresql, deletionPolicy: Delete");
    let files = [("apps/dev/blog.yaml", &*app("blog")), ("resources/dev/db.yaml", &*claim)];
    assert_eq!(scene.push(&id, &files).await, "db synced, blog synced");
    assert_eq!(scene.push(&id, &files[..1]).await, "db orphaned, blog synced");
    assert_eq!(scene.apps(), "acme/dev/blog@1 acme/dev/db@1");
}

#[tokio::test]
async fn a_claim_stays_for_a_renamed_app_that_is_bound_to_it() {
    let scene = Scene::new().await;
    let id = scene.add(Some("acme"), "main", json!({})).await;
    let traits = BINDING.replace('[', "[{type: ingress, properties: {host: www.acme.test}}, ");
    let [old, new] = ["old", "new"].map(|name| document(name, "a:1", &traits));
    let files = [("apps/dev/a.yaml", &*old), ("resources/dev/db.yaml", CLAIM)];
    assert_eq!(scene.push(&id, &files).await, "db synced, old synced");
    assert_eq!(scene.push(&id, &[("apps/dev/a.yaml", &new)]).await, "db orphaned, new synced");
    assert_eq!(scene.apps(), "acme/dev/db@1 acme/dev/new@1");
}

#[tokio::test]
async fn a_claim_is_pruned_with_the_last_app_that_is_bound_to_it() {
    let scene = Scene::new().await;
    let id = scene.add(Some("acme"), "main", json!({})).await;
    let files = [
        ("apps/dev/blog.yaml", &*app("blog")),
        ("apps/dev/shop.yaml", &*document("shop", "a:1", BINDING)),
        ("resources/dev/db.yaml", CLAIM),
    ];
    assert_eq!(scene.push(&id, &files).await, "db synced, blog synced, shop synced");
    assert_eq!(scene.push(&id, &files[..2]).await, "db orphaned, blog synced, shop synced");
    assert_eq!(scene.apps(), "acme/dev/blog@1 acme/dev/db@1 acme/dev/shop@1");
    assert_eq!(scene.push(&id, &files[..1]).await, "blog synced");
    assert_eq!(scene.apps(), "acme/dev/blog@1");
}

#[tokio::test]
async fn an_app_whose_secret_another_reads_is_pruned_only_with_that_one() {
    let scene = Scene::new().await;
    let id = scene.add(Some("acme"), "main", json!({})).await;
    let secret = "{secret: [{name: db, mountPath: /db, stringData: {user: ann}}]}";
    let giver =
        document("giver", "a:1", &format!("traits: [{{type: storage, properties: {secret}}}]"));
    let reads = "traits: [{type: vault-secret, properties: {path: db, env: {USER: user}}}]";
    let reader = document("reader", "a:1", reads);
    let (a, reader) = (("a.yaml", &*app("a")), ("reader.yaml", &*reader));
    scene.push(&id, &[a, ("b.yaml", &app("b")), ("giver.yaml", &giver), reader]).await;

    let said = scene.push(&id, &[a, reader]).await;
    assert_eq!(said, "a synced, b orphaned, giver orphaned, reader synced, !giver.yaml");
    assert_eq!(scene.push(&id, &[a]).await, "a synced");
    assert_eq!(scene.apps(), "acme/default/a@1");
}

#[tokio::test]
async fn an_app_is_not_renamed_away_from_its_volume_while_another_source_lags() {
    let scene = Scene::new().await;
    let id = scene.add(Some("acme"), "first", json!({"path": "first"})).await;
    scene.add(Some("acme"), "lagging", json!({"path": "lagging"})).await;
    let volume = "traits: [{type: volume, properties: {type: host, source: data, mountPath: /d}}]";
    scene.push(&id, &[("db.yaml", &document("old", "a:1", volume))]).await;
    scene.push(&id, &[("db.yaml", &document("new", "a:1", volume))]).await;
    assert_eq!(scene.apps(), "acme/default/old@1");
}
