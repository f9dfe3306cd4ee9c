//! What every back end must do.

use futures_util::StreamExt;
use futures_util::future::join_all;

use super::{Commit, LOG_KEPT, Location, Memory, Revision, Store, Transaction};
use crate::model::{Entry, Write};

#[tokio::test]
async fn memory_keeps_the_contract() {
    let store = Memory::default();
    check(async || Box::new(store.clone()) as Box<dyn Store>).await;
}

#[tokio::test]
async fn sqlite_keeps_the_contract() {
    let dir = tempfile::tempdir().unwrap();
    check(async || Location::parse(None, dir.path()).unwrap().open().await.unwrap()).await;
}

mod in_lab {
    use std::path::Path;

    use nomadpaas_lab::{self as lab, Engine};

    use super::{Location, check};

    #[test]
    fn postgres_keeps_the_contract() {
        check_server(Engine::Postgres);
    }

    #[test]
    fn etcd_keeps_the_contract() {
        check_server(Engine::Etcd);
    }

    fn check_server(engine: Engine) {
        lab::run(async |lab| {
            let server = lab.store(engine).await?;
            let open = async |url: &str| {
                let store = Location::parse(Some(url), Path::new(""))?.open().await?;
                store.revision().await?;
                anyhow::Ok(store)
            };
            check(async || open(&server.url()).await.unwrap()).await;

            for (url, cause) in [
                (server.url().replace('@', "x@"), "authentication failed"),
                (server.url().replace("ca.pem", "other-ca.pem"), "UnknownIssuer"),
            ] {
                let error = open(&url).await.err().unwrap().to_string();
                assert!(error.contains(cause), "{error}");
            }
            Ok(())
        });
    }
}

/// `open` gives a handle to the same store each time, which starts empty.
async fn check(open: impl AsyncFn() -> Box<dyn Store>) {
    let (store, other) = (open().await, open().await);
    a_stale_commit_writes_nothing(&*store).await;
    a_scan_pages_through_one_prefix_in_order(&*store).await;
    of_rival_commits_one_wins([&*store, &*other]).await;
    a_commit_of_any_size_is_seen_whole_or_not_at_all(&*store, &*other).await;
    if store.is_shared() {
        the_feed_carries_each_commit_and_keeps_the_latest(&*store, &*other).await;
    }
    drop((store, other));
    assert_eq!(keys(&*open().await, "a/", "", 9).await, ["a/1", "a/3"], "commits are durable");
}

pub fn put(key: &str, value: &str) -> Write {
    Write::Put(Entry { key: key.into(), value: value.into() })
}

pub async fn commit(store: &dyn Store, writes: Vec<Write>) -> Transaction {
    let transaction = Transaction::new(store.revision().await.unwrap(), writes);
    assert_eq!(store.commit(&transaction).await.unwrap(), Commit::Done);
    transaction
}

async fn keys(store: &dyn Store, prefix: &str, after: &str, limit: u32) -> Vec<String> {
    let entries = store.scan(prefix, after, limit).await.unwrap();
    entries.into_iter().map(|entry| entry.key).collect()
}

async fn a_stale_commit_writes_nothing(store: &dyn Store) {
    let first = commit(store, vec![put("b", "1")]).await;
    assert_eq!(first.from, Revision::default());
    for stale in [first.from, Revision { tag: !first.to.tag, ..first.to }] {
        let late = Transaction::new(stale, vec![put("b", "2"), put("x", "")]);
        assert_eq!(store.commit(&late).await.unwrap(), Commit::Conflict);
    }
    assert_eq!(store.revision().await.unwrap(), first.to);
    assert_eq!(store.get("b").await.unwrap().unwrap().value, b"1");
    assert_eq!(store.get("x").await.unwrap(), None);
}

async fn a_scan_pages_through_one_prefix_in_order(store: &dyn Store) {
    commit(store, ["a/3", "a0", "a/1", "a", "A/1", "é'", "a/2"].map(|it| put(it, "")).into()).await;
    assert_eq!(keys(store, "a/", "", 2).await, ["a/1", "a/2"]);
    assert_eq!(keys(store, "a/", "a/2", 2).await, ["a/3"]);
    assert_eq!(keys(store, "a/", "z", 2).await, [""; 0]);

    commit(store, ["a/2", "absent"].map(|key| Write::Delete(key.into())).into()).await;
    let all: Vec<_> = store.snapshot().await.unwrap().into_iter().map(|it| it.key).collect();
    assert_eq!(all, ["A/1", "a", "a/1", "a/3", "a0", "b", "é'"]);
}

async fn of_rival_commits_one_wins(stores: [&dyn Store; 2]) {
    let from = stores[0].revision().await.unwrap();
    let rivals = (0..8).map(|n| async move {
        let rival = Transaction::new(from, vec![put(&format!("rival/{n}"), "")]);
        stores[n % 2].commit(&rival).await.unwrap()
    });
    let winners = join_all(rivals).await.into_iter().filter(|it| *it == Commit::Done);
    assert_eq!((winners.count(), keys(stores[0], "rival/", "", 9).await.len()), (1, 1));
}

async fn a_commit_of_any_size_is_seen_whole_or_not_at_all(store: &dyn Store, other: &dyn Store) {
    let large = |value: &str, bytes: usize| {
        let small = (0..2000).map(|n| put(&format!("large/{n:04}"), value));
        small.chain([put("large/one", &value.repeat(bytes))]).collect::<Vec<_>>()
    };
    let (before, after) = (large("a", 5 << 20), large("b", 300_000));
    let read = async || {
        let entries = other.scan("large/", "", u32::MAX).await.unwrap();
        entries.into_iter().map(Write::Put).collect::<Vec<_>>()
    };
    commit(store, before.clone()).await;
    assert!(read().await == before);
    let watching = async {
        while let seen = read().await
            && seen != after
        {
            assert!(seen == before, "half a commit was seen");
            tokio::task::yield_now().await;
        }
    };
    tokio::join!(watching, commit(store, after.clone()));

    commit(store, after.iter().map(|it| Write::Delete(it.key().into())).collect()).await;
    assert_eq!(read().await, []);
}

async fn the_feed_carries_each_commit_and_keeps_the_latest(store: &dyn Store, other: &dyn Store) {
    let mut hints = other.watch().await.unwrap();
    let first = commit(store, vec![Write::Delete("a0".into()), put("b", "new")]).await;
    let lost = Transaction::new(first.from, vec![put("lost", "")]);
    assert_eq!(store.commit(&lost).await.unwrap(), Commit::Conflict);
    assert_eq!(hints.next().await, Some(first.to.number));
    drop(hints);

    let second = commit(store, Vec::new()).await;
    assert_eq!(other.log(first.from.number).await.unwrap(), [first, second.clone()]);
    let mut from = second.to;
    for _ in 1..LOG_KEPT {
        let next = Transaction::new(from, Vec::new());
        assert_eq!(store.commit(&next).await.unwrap(), Commit::Done);
        from = next.to;
    }
    assert_eq!(other.log(0).await.unwrap()[0], second);
    assert_eq!(other.log(from.number).await.unwrap(), []);
}
