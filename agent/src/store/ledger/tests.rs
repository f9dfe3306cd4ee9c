use nomadpaas_shared::model::Generation;

use super::*;
use crate::model::error::{ApiError, Fault, Outage};
use crate::model::fixtures::{app, hub_key, overridden, removal, shop, tenant, worker};
use crate::store::crashes;

const SHOP: &str = "app/acme/default/shop";

fn open(dir: &Path) -> anyhow::Result<Ledger> {
    Ledger::open(dir, "aws".parse()?, hub_key().verifying_key())
}

/// One file of each kind, as [`filled`] makes them.
fn files() -> [String; 3] {
    let decisions = format!("site/{}.json", LocalDecisions::name(Some(&shop())));
    ["tenant.acme.json".into(), "waiting/app.acme.default.old.json".into(), decisions]
}

async fn filled() -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    let ledger = open(dir.path()).unwrap();
    assert!(!ledger.intents.load().complete);
    ledger.store(vec![tenant(5, None), removal(6, "app/acme/default/old")]).await.unwrap();
    ledger.store_decisions(overridden(2, 0, "fix:1")).await.unwrap();
    ledger.mark_complete().await.unwrap();
    dir
}

#[tokio::test]
async fn nothing_goes_backwards_across_a_restart() {
    let dir = filled().await;
    let ledger = open(dir.path()).unwrap();
    let before = ledger.intents.load();

    let versions = ledger.store(vec![removal(4, "tenant/acme")]).await.unwrap();
    ledger.store_decisions(overridden(1, 0, "fix:0")).await.unwrap();

    assert_eq!(versions, [Generation(5).into()]);
    assert!(before.complete && Arc::ptr_eq(&before, &ledger.intents.load()));
    let after = open(dir.path()).unwrap().intents.load();
    assert_eq!(after.digest(), before.digest());
    assert_eq!(after.overlay.get(Some(&shop())), Some(&overridden(2, 0, "fix:1")));
}

#[tokio::test]
async fn an_app_is_routed_across_restarts_until_its_removal_is_enacted() {
    let dir = tempfile::tempdir().unwrap();
    let offered = vec![tenant(1, None), app(2, &worker("a:1")), removal(3, SHOP)];
    open(dir.path()).unwrap().store(offered).await.unwrap();

    let ledger = open(dir.path()).unwrap();
    assert_eq!(ledger.intents.load().running().count(), 1);
    ledger.put_into_effect(removal(3, SHOP).into()).await.unwrap();

    assert_eq!(open(dir.path()).unwrap().intents.load().running().count(), 0);
    assert_eq!(fs::read_dir(dir.path().join(WAITING)).unwrap().count(), 0);
}

#[tokio::test]
async fn a_damaged_file_costs_only_itself_and_leaves_the_ledger_incomplete() {
    let damages: [fn(&mut Vec<u8>); 4] = [
        Vec::clear,
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes.fill(0),
        |bytes| bytes[30] ^= 0x80,
    ];
    for file in files() {
        for damage in damages {
            let dir = filled().await;
            let path = dir.path().join(&file);
            let mut bytes = fs::read(&path).unwrap();
            damage(&mut bytes);
            fs::write(path, bytes).unwrap();

            let intents = open(dir.path()).unwrap().intents.load();
            assert_eq!((intents.keys().len(), intents.complete), (2, false), "{file}");
        }
    }
}

#[tokio::test]
async fn a_file_from_a_newer_release_stops_the_agent_and_stays_as_it_is() {
    const NEWER: &str = r#"{"format":99,"value":0}"#;
    for file in files() {
        let dir = filled().await;
        fs::write(dir.path().join(&file), NEWER).unwrap();
        let error = open(dir.path()).err().unwrap().to_string();
        assert!(error.contains(&file) && error.contains("a newer release"), "{error}");
        assert_eq!(fs::read_to_string(dir.path().join(file)).unwrap(), NEWER);
    }
}

#[test]
fn a_removal_counts_only_on_the_cluster_that_it_names() {
    let dir = tempfile::tempdir().unwrap();
    let gcp = Ledger::open(dir.path(), "gcp".parse().unwrap(), hub_key().verifying_key()).unwrap();
    let verdict = gcp.verify(removal(1, "tenant/acme").envelope().clone());
    assert!(matches!(verdict, Err(Untrusted::OtherClusters)));
}

#[test]
fn a_kill_at_any_point_loses_nothing_that_was_acknowledged() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let mut opened = None;
    // Each step writes every kind of file, and moves one from waiting into effect.
    let step = async |ledger: &Ledger, step| {
        ledger.store(vec![tenant(step, None), removal(step, SHOP)]).await?;
        ledger.put_into_effect(removal(step, SHOP).into()).await?;
        ledger.store_decisions(overridden(step, 0, "fix:1")).await?;
        ledger.mark_complete().await
    };
    crashes::kill_while_writing(
        "store::ledger::tests::a_kill_at_any_point_loses_nothing_that_was_acknowledged",
        |dir, n| {
            runtime.block_on(step(opened.get_or_insert_with(|| open(dir).unwrap()), n)).unwrap();
        },
        |dir, done| {
            let intents = open(dir).unwrap().intents.load();
            assert!(intents.complete, "a file is unreadable after step {done}");
            assert!(intents.overlay.serial(Some(&shop())) >= done);
            assert_eq!(intents.in_effect.len(), 2);
            assert!(intents.in_effect.values().all(|it| it.version >= Generation(done).into()));
            assert_eq!(fs::read_dir(dir).unwrap().count(), 5, "a half-written file is left");
        },
    );
}

#[tokio::test]
async fn catching_up_copies_each_intent_only_a_few_times_and_loses_none_to_an_outage() {
    const COUNT: usize = 200;
    let dir = tempfile::tempdir().unwrap();
    let ledger = open(dir.path()).unwrap();
    let (mut catch_up, mut copied) = (CatchUp::new(&ledger), 0);

    for number in 0..COUNT {
        let before = ledger.intents.load();
        catch_up.push(removal(1, &format!("{SHOP}{number}")).into()).await.unwrap();
        if !Arc::ptr_eq(&before, &ledger.intents.load()) {
            copied += before.in_effect.len();
        }
    }
    assert!(ledger.intents.load().in_effect.len() < COUNT);
    let fault = Fault::Unreachable(Outage::Connection, "timed out".into());
    let outage = ApiError { server: "Consul", fault };
    catch_up.check::<()>(Err(outage)).await.unwrap_err();

    assert_eq!(open(dir.path()).unwrap().intents.load().in_effect.len(), COUNT);
    assert!(copied < 6 * COUNT, "{copied}");
}

#[tokio::test]
async fn storing_an_intent_copies_only_its_neighbours() {
    let dir = tempfile::tempdir().unwrap();
    let ledger = open(dir.path()).unwrap();
    let many = (0..500).map(|number| removal(1, &format!("{SHOP}{number}")));
    ledger.intents.store(crate::model::fixtures::intents(many));
    let before = ledger.intents.load();

    ledger.put_into_effect(removal(1, SHOP).into()).await.unwrap();

    // An intent has a second owner only if the node of the map that holds it was copied.
    let copied = before.in_effect.values().filter(|it| Arc::strong_count(it) > 1).count();
    assert_eq!(ledger.intents.load().in_effect.len(), 501);
    assert!(copied < 50, "{copied}");
}
