use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::future::join_all;
use nomadpaas_shared::tls::Pin;
use tokio::time::{sleep, timeout};

use super::*;
use crate::model::{About, Actor, Draft, Entry, Error, EventIndex, EventKind, Refusal};
use crate::rules::fixtures::{
    deploy_to, document, new_cluster, new_tenant, patch_tenant, refused, shop,
};
use crate::rules::{clusters, journal, quotas, tenants};
use crate::state::State;
use crate::state::store::{Memory, Revision, Sqlite};

const TRIP: Duration = Duration::from_millis(2);

/// A store across a network, whose watch has stalled.
#[derive(Clone, Default)]
struct Remote {
    store: Memory,
    /// Once set, it answers in place of `store`.
    replacement: Arc<OnceLock<Memory>>,
    is_down: Arc<AtomicBool>,
    loses_answers: Arc<AtomicBool>,
    scans: Arc<AtomicU64>,
}

impl Remote {
    async fn reach(&self) -> Result<&Memory, StoreError> {
        sleep(TRIP).await;
        let store = self.replacement.get().unwrap_or(&self.store);
        if self.is_down.load(Ordering::Relaxed) { Err(StoreError::Silent) } else { Ok(store) }
    }

    async fn commits(&self) -> i64 {
        self.store.revision().await.unwrap().number
    }
}

#[async_trait]
impl Store for Remote {
    async fn get(&self, key: &str) -> Result<Option<Entry>, StoreError> {
        self.reach().await?.get(key).await
    }

    async fn scan(&self, prefix: &str, after: &str, limit: u32) -> Result<Vec<Entry>, StoreError> {
        self.scans.fetch_add(1, Ordering::Relaxed);
        self.reach().await?.scan(prefix, after, limit).await
    }

    async fn snapshot(&self) -> Result<Vec<Entry>, StoreError> {
        self.reach().await?.snapshot().await
    }

    async fn revision(&self) -> Result<Revision, StoreError> {
        self.reach().await?.revision().await
    }

    async fn commit(&self, transaction: &Transaction) -> Result<Commit, StoreError> {
        let commit = self.reach().await?.commit(transaction).await;
        if self.loses_answers.load(Ordering::Relaxed) { Err(StoreError::Silent) } else { commit }
    }

    fn is_shared(&self) -> bool {
        true
    }

    async fn log(&self, after: i64) -> Result<Vec<Transaction>, StoreError> {
        self.reach().await?.log(after).await
    }
}

async fn load(store: impl Store + 'static) -> State {
    State::load(Box::new(store), Pin::of_public_key(b"ca")).await.unwrap()
}

async fn pair() -> (Remote, State, State) {
    let remote = Remote::default();
    (remote.clone(), load(remote.clone()).await, load(remote).await)
}

async fn create(state: &State, name: impl AsRef<str>) -> Result<()> {
    let new = new_cluster(name.as_ref());
    state.change(Actor::hub(), |draft| clusters::create(draft, &new).map(drop)).await
}

async fn delete(state: &State, name: &str) -> Result<()> {
    let remove = |draft: &mut Draft| draft.cluster(name).map(|cluster| draft.remove(&*cluster));
    state.change(Actor::hub(), remove).await
}

#[tokio::test]
async fn a_change_is_decided_again_when_the_store_moved_under_it() {
    let dir = tempfile::tempdir().unwrap();
    let open = async || load(Sqlite::open(&dir.path().join("hub.db")).await.unwrap()).await;
    let (first, second) = (open().await, open().await);

    create(&first, "aws").await.unwrap();
    let error = create(&second, "aws").await.unwrap_err();

    assert!(error.to_string().contains("already exists"), "{error}");
    assert_eq!(open().await.world().clusters, first.world().clusters);
}

#[tokio::test]
async fn a_clusters_agents_push_out_only_their_own_oldest_events() {
    let state = load(Memory::default()).await;
    let earlier = [
        ("admin", "cluster.update", "aws"),
        ("agent:gcp/n1", "cluster.drift", "gcp"),
        ("agent:aws/n1", "cluster.hold", "aws"),
    ];
    let flood = [("agent:aws/n1", "cluster.drift", "aws"); 250];
    for (n, (actor, kind, cluster)) in earlier.into_iter().chain(flood).enumerate() {
        let record = |draft: &mut Draft| {
            draft.event(
                EventKind::Relayed(kind.into()),
                About::Cluster(&cluster.parse().unwrap()),
                n.to_string(),
            );
            Ok(())
        };
        state.change(Actor::named(actor), record).await.unwrap();
    }

    let surplus = journal::surplus(&"aws".parse().unwrap(), 2);
    state.trim_events(&EventIndex::Cluster("aws".parse().unwrap()), surplus).await.unwrap();

    let kept = async |index| {
        let page = state.events(&index, 0..u64::MAX, 100, |_| true).await.unwrap();
        page.items.into_iter().map(|event| event.message).collect::<Vec<_>>()
    };
    assert_eq!(kept(EventIndex::All).await, ["252", "251", "2", "1", "0"]);
    assert_eq!(kept(EventIndex::Cluster("aws".parse().unwrap())).await, ["252", "251", "2", "0"]);
}

#[tokio::test(start_paused = true)]
async fn concurrent_changes_share_commits_and_each_sees_those_before_it() {
    let (remote, state, other) = pair().await;
    let outcomes = join_all((0..1000).map(|n| create(&state, format!("c{}", n / 2)))).await;

    assert_eq!(outcomes.iter().filter(|it| it.is_ok()).count(), 500);
    assert!(remote.commits().await <= 3);
    other.catch_up().await.unwrap();
    assert_eq!(other.world().clusters.len(), 500);
}

#[tokio::test(start_paused = true)]
async fn no_answer_depends_on_a_change_that_failed() {
    let (remote, state, _) = pair().await;
    remote.is_down.store(true, Ordering::Relaxed);
    let count = state.change(Actor::hub(), |draft| Ok(draft.clusters.len()));
    let (first, second, count) =
        tokio::join!(biased; create(&state, "aws"), create(&state, "aws"), count);

    assert!(matches!((first, second), (Err(Error::Store(_)), Err(Error::Store(_)))));
    assert_eq!(count.unwrap(), 0);
    remote.is_down.store(false, Ordering::Relaxed);
    create(&state, "aws").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_commit_whose_answer_was_lost_is_found() {
    let (remote, state, _) = pair().await;
    remote.loses_answers.store(true, Ordering::Relaxed);
    assert!(matches!(create(&state, "aws").await, Err(Error::Store(_))));
    remote.loses_answers.store(false, Ordering::Relaxed);
    assert!(matches!(create(&state, "aws").await, Err(Error::Refused(..))));
}

#[tokio::test(start_paused = true)]
async fn a_replica_takes_in_anothers_changes_and_events_from_the_log_alone() {
    let (remote, first, second) = pair().await;
    let (scans, mut events) =
        (remote.scans.load(Ordering::Relaxed), Box::pin(second.live_events()));
    create(&first, "aws").await.unwrap();
    create(&first, "gcp").await.unwrap();

    delete(&second, "aws").await.expect("a refusal is checked against the store");
    let mut world = first.watch();
    tokio::select! {
        error = first.follow() => panic!("{error}"),
        _ = world.changed() => {}
    }

    assert_eq!(first.world().clusters, second.world().clusters);
    assert_eq!(first.world().clusters.len(), 1);
    assert_eq!(events.next().await.unwrap().r#type, "cluster.create");
    assert_eq!(remote.scans.load(Ordering::Relaxed), scans);
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_the_log_has_left_behind_reads_everything_and_ends_its_streams() {
    let (_, first, second) = pair().await;
    let mut events = Box::pin(second.live_events());
    for n in 0..1100 {
        create(&first, format!("c{n}")).await.unwrap();
    }
    second.catch_up().await.unwrap();
    assert_eq!(first.world().clusters, second.world().clusters);
    assert!(events.next().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_busy_replica_starves_neither_a_change_nor_a_start_elsewhere() {
    let (remote, busy, other) = pair().await;
    let flood = join_all((0..3).map(|lane| {
        let busy = &busy;
        async move {
            sleep(TRIP * lane / 2).await;
            for n in 0..u32::MAX {
                create(busy, format!("c{lane}-{n}")).await.unwrap();
            }
        }
    }));
    let elsewhere = async {
        sleep(TRIP * 10).await;
        create(&other, "aws").await.unwrap();
        load(remote).await.world().cluster("aws").unwrap();
    };
    tokio::select! {
        _ = flood => unreachable!(),
        done = timeout(Duration::from_secs(1), elsewhere) => done.unwrap(),
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_that_lost_commits_or_has_another_key_stops_the_hub() {
    for later_commits in 0..3 {
        let (_, state, _) = pair().await;
        create(&state, "aws").await.unwrap();
        let (restored, other, _) = pair().await;
        for n in 0..later_commits {
            create(&other, format!("c{n}")).await.unwrap();
        }
        let mut stored = state.0.committer.lock().await.stored.clone();
        let replayed = stored.replay(&restored, restored.revision().await.unwrap()).await;
        assert!(matches!(replayed, Err(StoreError::Rewound)), "{later_commits}");
    }

    let (remote, state, _) = pair().await;
    let stranger = State::load(Box::new(remote), Pin::of_public_key(b"other")).await.unwrap();
    create(&state, "aws").await.unwrap();
    assert!(create(&stranger, "gcp").await.is_err());
    assert!(matches!(stranger.follow().await, StoreError::Foreign));
}

#[tokio::test(start_paused = true)]
async fn a_store_that_is_replaced_while_a_replica_catches_up_stops_it() {
    // The longer one is past the replica's revision, and its log no longer reaches back there.
    for commits in [0, 1100] {
        let (replacement, other, _) = pair().await;
        for n in 0..commits {
            create(&other, format!("c{n}")).await.unwrap();
        }
        for calls_answered in 0..3 {
            let (remote, first, second) = pair().await;
            create(&second, "aws").await.unwrap();
            create(&first, "gcp").await.unwrap();
            let replacing = async {
                sleep(TRIP * calls_answered + TRIP / 2).await;
                remote.replacement.get_or_init(|| replacement.store.clone());
            };
            let _ = tokio::join!(second.catch_up(), replacing);

            let heard = second.catch_up().await;
            assert!(matches!(heard, Err(StoreError::Rewound)), "{commits}, {calls_answered}");
            second.world().cluster("aws").unwrap();
        }
    }
}

/// Two hubs share the store, so this takes the store's guard as well as each hub's lock.
#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn concurrent_deploys_never_overrun_a_quota() {
    let dir = tempfile::tempdir().unwrap();
    let open = async || {
        let store = Sqlite::open(&dir.path().join("hub.db")).await.unwrap();
        State::load(Box::new(store), Pin::of_public_key(b"ca")).await.unwrap()
    };
    let first = open().await;
    let prepare = |draft: &mut Draft| {
        clusters::create(draft, &new_cluster("aws"))?;
        tenants::create(draft, &new_tenant("acme", "acme.test"))?;
        patch_tenant(draft, r#"{"quotas": {"cpuMhz": 450}}"#)
    };
    first.change(Actor::hub(), prepare).await.unwrap();
    let hubs = Arc::new([first, open().await]);

    let deploys = (0..24).map(|number| {
        let (hubs, file) = (Arc::clone(&hubs), document(&format!("app{number}"), "a:1", ""));
        tokio::spawn(async move {
            hubs[number % 2]
                .change(Actor::hub(), |it| deploy_to(it, "default", &file).map(drop))
                .await
        })
    });
    let outcomes = join_all(deploys).await.into_iter().map(Result::unwrap);
    let refusals: Vec<_> = outcomes.filter(Result::is_err).map(|it| refused(it).0).collect();

    assert_eq!(refusals, [Refusal::Forbidden; 20]);
    assert_eq!(quotas::usage(&open().await.world(), &shop().tenant).compute.cpu_mhz, 400);
}
