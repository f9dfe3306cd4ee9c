//! What only etcd can get wrong. The rest is in the contract.

use nomadpaas_lab as lab;
use nomadpaas_lab::Engine;
use serde_json::json;

use super::*;
use crate::model::Write;
use crate::state::store::contract::{commit, put};

fn open(url: &str) -> Etcd {
    Etcd::new(&Address::parse(url.trim_start_matches("etcd:")).unwrap()).unwrap()
}

fn many(value: &str) -> Vec<Write> {
    (0..300).map(|n| put(&format!("k{n:03}"), &value.repeat(5000))).collect()
}

async fn holds(store: &Etcd, writes: &[Write]) -> bool {
    store.snapshot().await.unwrap().into_iter().map(Write::Put).collect::<Vec<_>>() == writes
}

#[test]
fn a_large_commit_cut_short_anywhere_is_all_there_or_not_at_all() {
    lab::run(async |lab| {
        let server = lab.store(Engine::Etcd).await?;
        let (dying, other) = (open(&server.url()), open(&server.url()));
        let first = commit(&other, many("a")).await;
        let from = Marker { revision: first.to, pending: false };

        let staged = Transaction::new(first.to, many("b"));
        let mut pieces = batches(dying.layout.stage(&staged));
        assert!(pieces.len() > 1);
        let rest = pieces.split_off(1);
        for part in [pieces, rest] {
            assert_eq!(dying.write(from, part).await?, Commit::Done);
            assert!(holds(&other, &many("a")).await);
            assert!(other.log(first.to.number).await?.is_empty());
        }

        let published = Transaction::new(first.to, many("c"));
        let pieces = batches(dying.layout.stage(&published));
        assert_eq!(dying.publish(&published, pieces, true).await?, Commit::Done);
        let mut copy = batches(dying.layout.apply(&published.writes));
        let rest = copy.split_off(2);
        let pending = Marker { revision: published.to, pending: true };
        assert_eq!(dying.write(pending, copy).await?, Commit::Done);
        assert!(holds(&other, &many("c")).await);
        assert!(other.log(first.to.number).await? == [published]);

        commit(&other, many("d")).await;
        assert_eq!(dying.write(pending, rest).await?, Commit::Conflict, "a stalled copy goes on");
        assert!(holds(&other, &many("d")).await);
        Ok(())
    });
}

#[test]
fn a_compaction_an_expired_token_or_a_dead_member_costs_nothing() {
    lab::run(async |lab| {
        let server = lab.store(Engine::Etcd).await?;
        // Nothing listens on this port of the lab's own loopback.
        let store = open(&server.url().replacen('@', "@127.0.0.1:1,", 1));
        let commits = [commit(&store, many("a")).await, commit(&store, many("b")).await];

        let now = server.etcd("kv/range", &json!({"key": "AA=="})).await?;
        server.etcd("kv/compaction", &json!({"revision": now["header"]["revision"]})).await?;
        let key = store.layout.marker();
        let old = Op::Range { key, range_end: Blob::default(), limit: 1, revision: 2 };
        let old = store.gateway.txn(&Txn { compare: Vec::new(), success: vec![old] }).await;
        assert!(matches!(old, Err(Fault::Compacted)));
        assert!(store.log(0).await? == commits);

        // A new password voids the user's tokens, even if it is the same.
        server
            .etcd("auth/user/changepw", &json!({"name": "hub", "password": lab::PASSWORD}))
            .await?;
        commit(&store, many("c")).await;
        Ok(())
    });
}
