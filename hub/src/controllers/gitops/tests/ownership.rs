use super::*;
use crate::model::{Object, Refusal};
use crate::rules::apps;
use crate::rules::fixtures::{connect, deploy_to, ledger, refused, shop};
use crate::rules::gitops::ownership::note_edit;

impl Scene {
    async fn edit(&self, image: &str, force: bool) -> Result<()> {
        let edit = self.change(|draft| {
            deploy_to(draft, "default", &document("shop", image, ""))?;
            note_edit(draft, &Object::App(shop()), force)
        });
        edit.await
    }
}

#[tokio::test]
async fn a_forced_edit_stands_until_its_own_document_changes() {
    let scene = Scene::new().await;
    let id = scene.add(Some("acme"), "main", json!({})).await;
    let (first, second) = (app("shop"), document("shop", "a:2", ""));
    scene.push(&id, &[("shop.yaml", &first)]).await;
    assert_eq!(refused(scene.edit("fix:1", false).await).0, Refusal::Conflict);
    scene.edit("fix:1", true).await.unwrap();

    scene.push(&id, &[("shop.yaml", "{")]).await;
    let files = [("b.yaml", &*app("b")), ("shop.yaml", &*first)];
    assert_eq!(scene.push(&id, &files).await, "b synced, shop outOfSync");
    assert_eq!(scene.apps(), "acme/default/b@1 acme/default/shop@2");

    assert_eq!(scene.push(&id, &[("shop.yaml", &second)]).await, "shop synced");
    assert_eq!(scene.apps(), "acme/default/shop@3");

    scene.edit("fix:2", true).await.unwrap();
    scene.edit("a:2", true).await.unwrap();
    assert_eq!(scene.push(&id, &[("shop.yaml", &second)]).await, "shop synced");
}

#[tokio::test]
async fn a_forced_sync_brings_back_what_was_deleted_by_force() {
    let scene = Scene::new().await;
    let id = scene.add(Some("acme"), "main", json!({})).await;
    let files = [("shop.yaml", &*app("shop"))];
    scene.push(&id, &files).await;
    let delete = scene.change(|draft| {
        apps::delete(draft, &shop(), false)?;
        note_edit(draft, &Object::App(shop()), true)
    });
    delete.await.unwrap();
    assert_eq!((&*scene.push(&id, &files).await, &*scene.apps()), ("shop outOfSync", ""));

    scene.force(&id).await;
    assert_eq!(scene.push(&id, &files).await, "shop synced");
    assert_eq!(scene.apps(), "acme/default/shop@1");
}

#[tokio::test]
async fn a_revision_that_a_restored_hub_gets_back_is_neither_overwritten_nor_pruned() {
    let scene = Scene::new().await;
    let id = scene.add(Some("acme"), "main", json!({})).await;
    let files = [("blog.yaml", &*app("blog")), ("shop.yaml", &*app("shop"))];
    scene.push(&id, &files).await;
    let cached = scene.hub.state.preview(|lost| {
        lost.now += std::time::Duration::from_mins(1);
        deploy_to(lost, "default", &document("blog", "fix:1", "")).unwrap();
        deploy_to(lost, "default", &document("shop", "fix:1", "")).unwrap();
        ledger(lost, "aws")
    });
    let merge = |draft: &mut Draft| {
        connect(draft, "aws", &cached);
        Ok(())
    };
    scene.change(merge).await.unwrap();
    assert_eq!(scene.push(&id, &files[..1]).await, "blog outOfSync, shop orphaned");
    assert_eq!(scene.apps(), "acme/default/blog@2 acme/default/shop@2");

    scene.force(&id).await;
    assert_eq!(scene.push(&id, &files[..1]).await, "blog synced");
    assert_eq!(scene.apps(), "acme/default/blog@3");
}

#[tokio::test]
async fn an_app_is_adopted_as_it_runs_and_has_one_source_at_a_time() {
    let scene = Scene::new().await;
    let first = scene.add(Some("acme"), "first", json!({})).await;
    let second = scene.add(Some("acme"), "second", json!({})).await;
    let files = [("shop.yaml", &*app("shop"))];
    scene.edit("a:1", false).await.unwrap();
    assert_eq!(scene.push(&first, &files).await, "shop synced");
    assert_eq!(scene.push(&second, &files).await, "!shop.yaml");

    let stale = scene.source(&first);
    let delete = |draft: &mut Draft| {
        sources::delete(draft, &stale);
        Ok(())
    };
    scene.change(delete).await.unwrap();
    assert_eq!(refused(scene.sync(&stale, &tree(&first, &files)).await).0, Refusal::Stale);
    assert_eq!(scene.push(&second, &files).await, "shop synced");
    assert_eq!(scene.apps(), "acme/default/shop@1");
}
