use nomadpaas_shared::model::secret::SecretData;
use nomadpaas_shared::wire::Digest;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::link::dispatch::MAX_QUEUED;
use crate::link::sync::Backlog;
use crate::model::{Draft, Keys as HubKeys};
use crate::rules::fixtures::{
    cluster, confirm_all, deploy, deploy_to, document, draft, label, new_cluster, patch_tenant,
    selector, shop, with_policies,
};
use crate::rules::{apps, clusters, secrets};

const CLUSTERS: [&str; 2] = ["aws", "gcp"];

#[test]
fn a_deploy_wakes_only_its_own_cluster_and_names_only_its_app() {
    let mut draft = draft();
    let before = World::clone(&draft);
    deploy(&mut draft, "a:1", "aws");

    let change = Change::between(&before, &draft);

    let app = Keys::from([ObjectKey::App(shop())]);
    assert_eq!(change.news_for(&cluster("aws")), Changes::Of(vec![app]));
    assert_eq!(change.news_for(&cluster("gcp")), Changes::default());
    assert!(!change.touches_access(&cluster("aws"), Pin::of_public_key(b"n1")));
}

#[test]
fn a_new_cluster_is_no_other_clusters_business() {
    let mut draft = draft();
    deploy_to(&mut draft, "default", &with_policies("shop", "", &selector(""))).unwrap();
    let before = World::clone(&draft);
    clusters::create(&mut draft, &new_cluster("azure")).unwrap();

    assert_eq!(Change::between(&before, &draft).only_for(), Some([&cluster("azure")].into()));
}

#[test]
fn changes_that_no_link_takes_stay_bounded() {
    let mut news = Changes::default();
    for _ in 0..=MAX_QUEUED {
        news.add(Changes::Of(vec![Keys::from([ObjectKey::App(shop())])]));
    }
    assert_eq!(news, Changes::Everything);
}

/// One of the API's calls, which may well be refused.
fn act(draft: &mut Draft, (kind, first, second): (u8, bool, bool)) {
    let (app, name) = (if first { "shop" } else { "blog" }, CLUSTERS[usize::from(second)]);
    let (keys, fresh) = (HubKeys::for_tests(), draft.generation().0);
    let _ = match kind {
        0 | 1 => {
            let target = format!("targetClusters: [{name}]");
            deploy_to(draft, "default", &document(app, &format!("a:{fresh}"), &target)).map(drop)
        }
        2 => deploy_to(draft, "default", &with_policies(app, "", &selector("a: b"))).map(drop),
        3 => label(draft, name, "a", if first { "b" } else { "" }),
        4 => apps::delete(draft, &format!("acme/default/{app}").parse().unwrap(), second).map(drop),
        5 => {
            let data = SecretData { data: [("k".parse().unwrap(), fresh.to_string())].into() };
            secrets::put(draft, &keys, "acme/default/db".parse().unwrap(), &data).map(drop)
        }
        6 => {
            let allowed = if first { format!(r#"["{name}"]"#) } else { r#"["aws", "gcp"]"#.into() };
            patch_tenant(draft, &format!(r#"{{"placement": {{"clusters": {allowed}}}}}"#))
        }
        _ => return confirm_all(draft, name),
    };
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(8),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn following_changes_leaves_nothing_that_a_full_scan_would_find(
        changes in vec(vec((0..9_u8, any::<bool>(), any::<bool>()), 1..3), 1..12),
    ) {
        let (mut draft, mut before) = (draft(), World::default());
        let mut ledgers = CLUSTERS.map(|name| (cluster(name), Digest::new()));
        for steps in changes {
            for step in steps {
                act(&mut draft, step);
            }
            let change = Change::between(&before, &draft);
            for (name, cached) in &mut ledgers {
                let mut backlog = Backlog::default();
                if change.only_for().is_none_or(|clusters| clusters.contains(name)) {
                    backlog.add(&draft, name, cached, &change.news_for(name));
                }
                while let Some((key, wanted)) = backlog.pop(&draft, name, cached) {
                    cached.insert(key, wanted.version());
                }
                let missed: Vec<_> = intents::missing(&draft, name, cached).map(|it| it.0).collect();
                prop_assert_eq!(missed, []);
            }
            before = World::clone(&draft);
        }
    }
}
