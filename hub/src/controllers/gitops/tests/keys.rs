//! Who may name which repository, and what becomes of a source when its key is revoked.

use nomadpaas_shared::api::access::NewKey;
use nomadpaas_shared::api::source::SourceState;
use nomadpaas_shared::model::Hash;

use super::*;
use crate::rules::access::{keys, revocation};
use crate::rules::fixtures::restore;
use crate::rules::recovery::recovery_data::{self, RecoveryData};

impl Scene {
    /// Has `maker` create an owner's key of `acme`.
    async fn owner(&self, maker: &Caller, name: &str) -> Caller {
        let new: NewKey = serde_json::from_value(json!({"name": name, "role": "owner"})).unwrap();
        let hash = Hash::of_bytes(name);
        self.change(|it| keys::create(it, maker, Some("acme"), &new, hash)).await.unwrap().caller()
    }

    async fn add_as(&self, caller: &Caller, new: Value) -> Result<SourceId> {
        let (new, Hub { keys, gitops, .. }) = (serde_json::from_value(new).unwrap(), &self.hub);
        let saved = self
            .change(|it| sources::create(it, (keys, &gitops.load(), caller), Some("acme"), &new));
        Ok(saved.await?.source.id.clone())
    }

    async fn patch_as(&self, caller: &Caller, id: &SourceId, patch: Value) -> Result<()> {
        let (patch, Hub { keys, gitops, .. }) = (serde_json::from_value(patch).unwrap(), &self.hub);
        let edit = |it: &mut Draft| {
            sources::patch(it, (keys, &gitops.load(), caller), self.source(id), &patch)
        };
        self.change(edit).await.map(drop)
    }

    fn allow(&self, urls: &str) {
        self.hub.gitops.store(toml::from_str(&format!("allowedUrls = [{urls}]")).unwrap());
    }
}

#[tokio::test]
async fn an_owner_names_only_its_tenants_prefix_or_what_its_own_credential_opens() {
    let (scene, admin) = (Scene::new().await, Caller::bootstrap());
    scene.allow("'file:///teams/{tenant}/', 'file:///shared/', 'https://git.test/'");
    let owner = scene.owner(&admin, "ann").await;
    for (n, (url, credential, is_allowed)) in [
        ("file:///teams/acme/a", json!({}), true),
        ("file:///teams/beta/a", json!({}), false),
        ("file:///teams/acme-two/a", json!({}), false),
        ("file:///shared/a", json!({}), false),
        ("https://git.test/a", json!({}), false),
        ("https://git.test/a", json!({"password": "x"}), true),
    ]
    .into_iter()
    .enumerate()
    {
        let new = json!({"name": format!("s{n}"), "url": url, "credential": credential});
        assert_eq!(scene.add_as(&owner, new).await.is_ok(), is_allowed, "{url} {credential}");
    }

    let new = json!({"name": "given", "url": "file:///shared/all", "path": "acme"});
    let given = scene.add_as(&admin, new).await.unwrap();
    scene.patch_as(&owner, &given, json!({"interval": "5m"})).await.unwrap();
    assert!(scene.patch_as(&owner, &given, json!({"path": "beta"})).await.is_err());

    let new =
        json!({"name": "lent", "url": "https://git.test/acme", "credential": {"password": "x"}});
    let lent = scene.add_as(&admin, new).await.unwrap();
    let mut patch = json!({"url": "https://git.test/beta"});
    let refusal = scene.patch_as(&owner, &lent, patch.clone()).await.unwrap_err();
    assert!(refusal.to_string().contains("give one of your own"), "{refusal}");
    patch["credential"] = json!({"password": "mine"});
    scene.patch_as(&owner, &lent, patch).await.unwrap();
    scene.patch_as(&admin, &lent, json!({"credential": {"password": "all"}})).await.unwrap();
    assert!(scene.patch_as(&owner, &lent, json!({"url": "https://git.test/c"})).await.is_err());
}

#[tokio::test]
async fn a_cascade_suspends_a_source_also_on_a_restored_hub_until_someone_resumes_it() {
    let (scene, admin) = (Scene::new().await, Caller::bootstrap());
    scene.allow("'file:///{tenant}/'");
    let ann = scene.owner(&admin, "ann").await;
    let bob = scene.owner(&ann, "bob").await;
    let id = scene.add_as(&bob, json!({"name": "main", "url": "file:///acme/a"})).await.unwrap();
    let (backup, began) = (scene.hub.state.world(), scene.source(&id));
    let revoke = async |name: &str, cascade| {
        let name = name.parse().unwrap();
        let ended = scene.change(|it| revocation::revoke(it, Some("acme"), &name, cascade));
        ended.await.unwrap().sources.len()
    };
    assert_eq!((revoke("bob", false).await, revoke("ann", true).await), (0, 1));
    assert_eq!(scene.view(&id).state, SourceState::Suspended);
    let late = scene.sync(&began, &tree(&id, &[("a.yaml", &app("a"))])).await;
    assert!(late.is_err() && scene.apps().is_empty(), "a poll that was under way went on");

    let recovery_data = RecoveryData::of(&scene.hub.state.world().trust());
    let mut restored = scene.hub.state.preview(|lost| restore(backup, lost));
    recovery_data::recover(&mut restored, &recovery_data);
    assert!(restored.api_keys.is_empty() && restored.sources[&id].suspended.is_some());

    scene.patch_as(&admin, &id, json!({"resume": true})).await.unwrap();
    assert_eq!(revoke("ann", true).await, 0);
    assert_eq!(scene.push(&id, &[("a.yaml", &app("a"))]).await, "a synced");
}
