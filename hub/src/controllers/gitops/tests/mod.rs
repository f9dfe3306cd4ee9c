//! The rules of a sync, on trees that no `git` has fetched.

mod keys;
mod ownership;
mod pruning;
mod reach;

use std::sync::Arc;

use nomadpaas_daemon::snapshot::Snapshot;
use nomadpaas_shared::api::source::SourceView;
use serde_json::{Value, json};

use super::sync;
use crate::model::settings::GitopsSettings;
use crate::model::{Actor, Caller, Draft, GitSource, Keys, Result, SourceId};
use crate::rules::fixtures::{document, new_cluster, new_tenant};
use crate::rules::gitops::layout::{self, File, Tree};
use crate::rules::gitops::{outcome, sources, view};
use crate::rules::{clusters, tenants};
use crate::state::store::Memory;
use crate::state::{Hub, State};

/// A hub with the cluster `aws`, and the tenants `acme` and `beta`.
struct Scene {
    hub: Hub,
}

/// An app that has the host `host`.
fn routed(name: &str, host: &str) -> String {
    document(name, "a:1", &format!("traits: [{{type: ingress, properties: {{host: {host}}}}}]"))
}

fn app(name: &str) -> String {
    document(name, "a:1", "")
}

impl Scene {
    async fn new() -> Self {
        let keys = Keys::for_tests();
        let state = State::load(Box::new(Memory::default()), keys.authority.pin()).await.unwrap();
        let (fleet, gitops, advertise, strategy): (_, Snapshot<GitopsSettings>, _, _) =
            Default::default();
        gitops.store(toml::from_str("allowedUrls = ['file:///none/']").unwrap());
        let scene = Self { hub: Hub { state, fleet, keys, gitops, advertise, strategy } };
        let populate = scene.change(|draft| {
            clusters::create(draft, &new_cluster("aws"))?;
            tenants::create(draft, &new_tenant("acme", "acme.test"))?;
            tenants::create(draft, &new_tenant("beta", "beta.test"))
        });
        populate.await.unwrap();
        scene
    }

    async fn change<T>(&self, change: impl FnMut(&mut Draft) -> Result<T>) -> Result<T> {
        self.hub.state.change(Actor::named("ann"), change).await
    }

    /// Adds a source that prunes unless `more` says otherwise.
    async fn add(&self, tenant: Option<&str>, name: &str, more: Value) -> SourceId {
        let mut new = json!({"name": name, "url": "file:///none/a", "prune": true});
        new.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        let (new, hub) = (serde_json::from_value(new).unwrap(), &self.hub);
        let saved = self.change(|it| {
            sources::create(it, (&hub.keys, &hub.gitops.load(), &Caller::bootstrap()), tenant, &new)
        });
        saved.await.unwrap().source.id.clone()
    }

    fn source(&self, id: &SourceId) -> Arc<GitSource> {
        Arc::clone(&self.hub.state.world().sources[id])
    }

    fn view(&self, id: &SourceId) -> SourceView {
        view::full(&self.hub.state.world(), &self.hub.keys, &self.source(id), true)
    }

    /// Syncs a commit of `files`, and returns each object with its state, and then each file that
    /// has a problem. Syncing it again must write nothing.
    async fn push(&self, id: &SourceId, files: &[(&str, &str)]) -> String {
        let tree = tree(id, files);
        self.sync(&self.source(id), &tree).await.unwrap();
        let stored = async || (self.hub.state.world(), self.hub.state.end_of_log().await.unwrap());
        let before = stored().await;
        self.sync(&self.source(id), &tree).await.unwrap();
        let after = stored().await;
        assert!(before.0.is_same_snapshot(&after.0) && before.1 == after.1, "it wrote again");

        let SourceView { objects, problems, .. } = self.view(id);
        let objects = objects.iter().map(|it| format!("{} {}", it.name, it.provenance.state));
        let mut said: Vec<_> =
            objects.chain(problems.iter().map(|it| format!("!{}", it.file))).collect();
        said.dedup();
        said.join(", ")
    }

    async fn sync(&self, source: &Arc<GitSource>, tree: &Tree) -> Result<bool> {
        let Hub { state, keys, .. } = &self.hub;
        sync::run(state, keys, &self.hub.fleet_status(), source, tree).await
    }

    async fn force(&self, id: &SourceId) {
        self.change(|it| Ok(sources::request_sync(it, &self.source(id), true))).await.unwrap();
    }

    fn apps(&self) -> String {
        let world = self.hub.state.world();
        let live = world.apps.values().filter(|app| !app.deleting);
        live.map(|app| format!("{}@{}", app.id, app.revision)).collect::<Vec<_>>().join(" ")
    }
}

fn tree(id: &SourceId, files: &[(&str, &str)]) -> Tree {
    let commit = nomadpaas_shared::model::Hash::of(&files).to_string();
    let files = files.iter().filter_map(|(path, text)| {
        let (place, content) = (layout::place(path, false)?, Ok(text.as_bytes().to_vec()));
        Some(File { path: (*path).to_owned(), place, content })
    });
    Tree::read(commit, files.collect(), id.tenant.as_ref(), b"salt")
}

#[tokio::test]
async fn the_folder_names_the_environment_and_one_bad_file_fails_alone() {
    let scene = Scene::new().await;
    let id = scene.add(Some("acme"), "main", json!({})).await;
    let saved_on_windows = format!("\u{feff}{}", app("top").replace('\n', "\r\n"));
    let files = [
        (".github/ci.yml", "{"),
        ("apps/Prod/shop.yaml", &*app("shop")),
        ("apps/dev/a.yaml", &*app("twin")),
        ("apps/dev/b.yaml", &*app("twin")),
        ("apps/dev/values.yaml", "replicas: 3"),
        ("apps/prod/team/shop.YML", &*app("shop")),
        ("catalog-info.yaml", "apiVersion: backstage.io/v1alpha1\nkind: Component"),
        ("src/other.yaml", "{"),
        ("top.yaml", &*saved_on_windows),
    ];
    let expected = "top synced, shop synced, !apps/Prod/shop.yaml, !apps/dev/a.yaml, \
                    !apps/dev/b.yaml, !apps/dev/values.yaml";
    assert_eq!(scene.push(&id, &files).await, expected);
    assert_eq!(scene.apps(), "acme/default/top@1 acme/prod/shop@1");
}

#[tokio::test]
async fn a_host_may_pass_from_one_app_to_another_in_one_commit() {
    let scene = Scene::new().await;
    let id = scene.add(Some("acme"), "main", json!({})).await;
    scene.push(&id, &[("a.yaml", &app("a")), ("b.yaml", &routed("b", "www.acme.test"))]).await;
    let swapped = [("a.yaml", &*routed("a", "www.acme.test")), ("b.yaml", &*app("b"))];
    assert_eq!(scene.push(&id, &swapped).await, "a synced, b synced");
}

#[tokio::test]
async fn a_failure_that_goes_on_is_recorded_once() {
    let scene = Scene::new().await;
    let id = scene.add(Some("acme"), "main", json!({})).await;
    let fail = async |why| {
        let source = scene.source(&id);
        scene.hub.state.update(|draft| outcome::fail(draft, &source, why)).await.unwrap();
        scene.hub.state.world()
    };
    assert!(fail("error 503").await.is_same_snapshot(&fail("error 503").await));
    fail("error 403").await;
    assert_eq!(scene.view(&id).message, "error 403");
}

#[tokio::test]
async fn a_warning_reaches_the_author_and_stops_nothing() {
    let scene = Scene::new().await;
    let id = scene.add(Some("acme"), "main", json!({})).await;
    let file = format!("{}---\n{}", app("a"), document("b", "a:1", "trates: []"));
    assert_eq!(scene.push(&id, &[("both.yaml", &file)]).await, "a synced, b synced");
    assert_eq!(scene.view(&id).warnings[0].note.line, Some(19));
}
