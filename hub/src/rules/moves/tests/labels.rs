//! Moves that a change of labels, or of a tenant's clusters, makes or is refused for.

use super::*;
use crate::model::{Error, Refusal, Result};

/// `shop` selects `tier=web`, which only `aws` has. `more` is among its component's fields.
fn selected(more: &str) -> Scene {
    let mut scene = Scene::new();
    label(&mut scene.hub, "aws", "tier", "web").unwrap();
    scene.deploy(&with_policies("shop", more, &selector("tier: web")));
    scene
}

impl Scene {
    /// Makes `change` as one reviewed transaction, and returns what is said of each app that leaves.
    fn review(
        &mut self,
        force: bool,
        change: impl FnOnce(&mut Draft) -> Result<()>,
    ) -> Result<Vec<String>> {
        let mut draft = self.hub.trial();
        change(&mut draft)?;
        let leaving = clusters::review(&mut draft, &self.hub, force)?;
        self.hub = draft;
        Ok(leaving.iter().map(|it| format!("{} {}: {}", it.app, it.state, it.message)).collect())
    }

    fn set_tier(&mut self, name: &str, tier: &str, force: bool) -> Result<Vec<String>> {
        self.review(force, |draft| label(draft, name, "tier", tier))
    }
}

#[test]
fn a_relabelled_cluster_keeps_the_app_until_it_is_healthy_elsewhere() {
    let mut scene = selected("");
    scene.report("gcp", Phase::Progressing);
    assert!(scene.set_tier("gcp", "web", false).unwrap().is_empty());
    let before = scene.intent("aws");
    let leaving = scene.set_tier("aws", "production", false).unwrap();
    assert_eq!(leaving, ["acme/default/shop moving: it leaves aws once it is healthy elsewhere"]);
    scene.wait(60);
    assert_eq!(scene.intent("aws"), before);

    scene.report("gcp", Phase::Healthy);
    scene.wait(1);
    assert_eq!(wanted(&scene.hub), ["Moved", "revision 1"]);
}

#[test]
fn taking_apps_off_their_last_cluster_is_refused_with_each_named_unless_forced() {
    let mut scene = selected("");
    scene.deploy(&with_policies("blog", "", &selector("tier: web")));
    let Err(Error::Refused(Refusal::Conflict, notes)) = scene.set_tier("aws", "production", false)
    else {
        panic!("it was not refused");
    };
    assert_eq!(notes.len(), 2);
    for (note, app) in notes.iter().zip(["blog", "shop"]) {
        let expected = format!("acme/default/{app} would lose its last cluster, aws");
        assert!(note.detail.starts_with(&expected), "{}", note.detail);
    }

    let leaving = scene.set_tier("aws", "production", true).unwrap();
    assert!(leaving[1].starts_with("acme/default/shop removing"), "{leaving:?}");
    assert_eq!(wanted(&scene.hub), ["Moved", "nothing"]);
}

#[test]
fn an_old_copy_does_not_count_as_a_cluster_to_stay_on() {
    let mut scene = selected("");
    scene.set_tier("gcp", "web", false).unwrap();
    scene.set_tier("aws", "", false).unwrap();
    assert_eq!(refused(scene.set_tier("gcp", "", false)).0, Refusal::Conflict);
    scene.set_tier("gcp", "", true).unwrap();
    assert_eq!(wanted(&scene.hub), ["Moved", "Moved"]);
}

#[test]
fn leaving_a_volume_behind_is_refused_and_even_when_forced_waits_for_the_new_copy() {
    let mut scene = selected(VOLUME);
    scene.report("gcp", Phase::Failed);
    scene.set_tier("gcp", "web", false).unwrap();
    let (kind, note) = refused(scene.set_tier("aws", "", false));
    assert!(kind == Refusal::Conflict && note.contains("component web behind on aws"), "{note}");
    scene.set_tier("aws", "", true).unwrap();
    scene.wait(60);
    assert_eq!(scene.homes("shop"), ["aws", "gcp"]);
}

#[test]
fn a_component_may_not_lose_its_last_cluster_while_its_sibling_stays() {
    let mut scene = Scene::new();
    label(&mut scene.hub, "aws", "tier", "web").unwrap();
    let file = document("shop", "a:1", "") + super::deploys::DB_ON_AWS;
    scene.deploy(&format!("{file}  policies: [{}]\n", selector("tier: web")));
    let (_, note) = refused(scene.set_tier("aws", "", false));
    assert!(note.contains("lose the last cluster of its component web"), "{note}");
    scene.set_tier("aws", "", true).unwrap();
    scene.wait(1);
    assert_eq!(scene.sent(), ["db=db:1", "-", "-"]);
}

#[test]
fn a_tenants_clusters_are_held_to_the_same_rules() {
    let mut scene = selected("");
    let only_gcp = |draft: &mut Draft| {
        fixtures::patch_tenant(draft, r#"{"placement": {"clusters": ["gcp"]}}"#)
    };
    let (_, note) = refused(scene.review(false, only_gcp));
    assert!(note.starts_with("/placement/clusters: acme/default/shop would lose"), "{note}");

    scene.report("gcp", Phase::Pending);
    scene.set_tier("gcp", "web", false).unwrap();
    assert_eq!(scene.review(false, only_gcp).unwrap().len(), 1);
    scene.wait(60);
    assert_eq!(scene.homes("shop"), ["aws", "gcp"]);
}

#[test]
fn a_label_and_its_selector_may_change_in_one_transaction() {
    let mut scene = selected("");
    let rename = |draft: &mut Draft| {
        label(draft, "aws", "tier", "front")?;
        deploy_to(draft, "default", &with_policies("shop", "", &selector("tier: front"))).map(drop)
    };
    assert!(scene.review(false, rename).unwrap().is_empty());
    assert!(scene.hub.tombstones.is_empty() && scene.hub.apps[&shop()].old_copies.is_empty());
}

#[test]
fn the_new_cluster_gets_the_quota_of_the_one_that_is_left() {
    let mut scene = selected("");
    fixtures::patch_tenant(&mut scene.hub, r#"{"quotas": {"cpuMhz": 100}}"#).unwrap();
    scene.set_tier("gcp", "web", false).unwrap();
    assert_eq!(scene.homes("shop"), ["aws"]);
    scene.set_tier("aws", "", false).unwrap();
    assert_eq!(scene.homes("shop"), ["aws", "gcp"]);
    scene.wait(1);
    assert_eq!(scene.homes("shop"), ["gcp"]);
}
