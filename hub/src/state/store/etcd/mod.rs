//! The store in etcd. Start with [`layout`], which lists the keys.
//!
//! A commit that fits in one etcd transaction is sent as one. A larger commit is staged in the log,
//! takes effect when the marker names it, and is then copied to the entries. Whoever finds the
//! marker pending finishes that copy before reading, so nobody sees half a commit.
//!
//! The log is made of ordinary keys, so compacting etcd's history takes nothing from it.

mod address;
mod gateway;
#[cfg(test)]
mod in_lab;
mod layout;
mod messages;

pub use address::Address;
use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use gateway::{Fault, Gateway};
use layout::{Assembly, Layout, Marker, Span, batches, blob, pieces};
use messages::{Op, Page, Pair, Txn};
use nomadpaas_shared::model::Blob;

use super::{Commit, LOG_PAGE, Revision, Store, Transaction};
use crate::model::{Entry, StoreError};

/// Keys to ask for at once. Fewer are asked for when they turn out to be large.
const PAGE: u32 = 1000;

/// A read starts over when it meets a pending commit, or a compaction.
const ATTEMPTS: usize = 10;

pub struct Etcd {
    gateway: Gateway,
    layout: Layout,
}

impl Etcd {
    pub fn new(address: &Address) -> Result<Self, StoreError> {
        let gateway = Gateway::new(address).map_err(StoreError::backend)?;
        Ok(Self { gateway, layout: Layout(address.prefix.clone()) })
    }

    /// Connects, and logs in.
    pub async fn open(address: &Address) -> Result<Self, StoreError> {
        let store = Self::new(address)?;
        store.revision().await?;
        Ok(store)
    }

    /// Up to `limit` entries of `span`, read while no commit is half applied.
    async fn read(&self, span: &Span, limit: u32) -> Result<(Revision, Vec<Entry>), StoreError> {
        for _ in 0..ATTEMPTS {
            match self.peek(span, limit).await {
                Ok((marker, entries)) => match decode(marker)? {
                    Marker { revision, pending: false } => return Ok((revision, entries)),
                    Marker { revision, pending: true } => self.finish_for_another(revision).await?,
                },
                Err(Fault::Compacted) => {}
                Err(fault) => return Err(fault.into()),
            }
        }
        Err(StoreError::Contended)
    }

    /// The marker and up to `limit` entries of `span`, as of one of etcd's revisions.
    async fn peek(&self, span: &Span, limit: u32) -> Result<(Option<Pair>, Vec<Entry>), Fault> {
        let (mut next, end) = (blob(span.start.clone()), blob(span.end.clone()));
        let (mut assembly, mut size, mut revision) = (Assembly::default(), limit.clamp(2, PAGE), 0);
        loop {
            let range = |key, range_end| Op::Range { key, range_end, limit: size, revision };
            let success = vec![
                range(self.layout.marker(), Blob::default()),
                range(next.clone(), end.clone()),
            ];
            let answer = match self.gateway.txn(&Txn { compare: Vec::new(), success }).await {
                Err(Fault::TooLarge) if size > 1 => {
                    size = size.div_ceil(8);
                    continue;
                }
                answer => answer?,
            };
            if revision == 0 {
                let unread = |_| Fault::Refused("its answer has no revision".into());
                revision = answer.header.revision.parse().map_err(unread)?;
            }
            let mut pages = answer.pages();
            let marker = pages.next().unwrap_or_default().kvs.pop();
            let Page { kvs, more } = pages.next().unwrap_or_default();
            for pair in kvs {
                next = Blob([&pair.key.0[..], &[0]].concat());
                assembly.add(pair);
            }
            if !more || assembly.whole.len() >= limit as usize {
                assembly.whole.truncate(limit as usize);
                return Ok((marker, assembly.whole));
            }
            size = (size * 2).min(PAGE);
        }
    }

    async fn entries(&self, span: Span, limit: u32) -> Result<Vec<Entry>, StoreError> {
        let (_, mut entries) = self.read(&span, limit).await?;
        let prefix = self.layout.entry("").len();
        for entry in &mut entries {
            entry.key.drain(..prefix);
        }
        Ok(entries)
    }

    /// Carries out each batch for as long as the marker is `expected`.
    async fn write(&self, expected: Marker, batches: Vec<Vec<Op>>) -> Result<Commit, StoreError> {
        for success in batches {
            let txn = Txn { compare: vec![self.layout.marker_is(expected)], success };
            if !self.gateway.txn(&txn).await?.succeeded {
                return Ok(Commit::Conflict);
            }
        }
        Ok(Commit::Done)
    }

    /// Writes `batches`, and with the last of them publishes the transaction.
    async fn publish(
        &self,
        Transaction { from, to, .. }: &Transaction,
        mut batches: Vec<Vec<Op>>,
        pending: bool,
    ) -> Result<Commit, StoreError> {
        let last = batches.last_mut().expect("the log gets at least one piece");
        last.extend(self.layout.publish(Marker { revision: *to, pending }));
        self.write(Marker { revision: *from, pending: false }, batches).await
    }

    /// Copies a pending commit to the entries. A conflict means that another has done so.
    async fn finish(&self, Transaction { to, writes, .. }: &Transaction) -> Result<(), StoreError> {
        let mut ops = self.layout.apply(writes);
        ops.push(self.layout.mark(Marker { revision: *to, pending: false }));
        self.write(Marker { revision: *to, pending: true }, batches(ops)).await.map(drop)
    }

    async fn finish_for_another(&self, revision: Revision) -> Result<(), StoreError> {
        let (_, mut found) = self.peek(&pieces(&self.layout.logged(revision)), 1).await?;
        let missing = || StoreError::Damaged("its last commit is not in its log".into());
        self.finish(&Transaction::decode(found.pop().ok_or_else(missing)?.value)?).await
    }
}

#[async_trait]
impl Store for Etcd {
    async fn get(&self, key: &str) -> Result<Option<Entry>, StoreError> {
        Ok(self.entries(pieces(&self.layout.entry(key)), 1).await?.pop())
    }

    async fn scan(&self, prefix: &str, after: &str, limit: u32) -> Result<Vec<Entry>, StoreError> {
        let prefix = self.layout.entry(prefix);
        let end = format!("{prefix}{}", char::MAX);
        let start = prefix.max(pieces(&self.layout.entry(after)).end).min(end.clone());
        self.entries(start..end, limit).await
    }

    async fn revision(&self) -> Result<Revision, StoreError> {
        Ok(self.read(&pieces(&self.layout.entry("")), 1).await?.0)
    }

    async fn commit(&self, transaction: &Transaction) -> Result<Commit, StoreError> {
        let staged = self.layout.stage(transaction);
        let whole = batches([staged.clone(), self.layout.apply(&transaction.writes)].concat());
        if whole.len() == 1 {
            return self.publish(transaction, whole, false).await;
        }
        let commit = self.publish(transaction, batches(staged), true).await?;
        if commit == Commit::Done
            && let Err(error) = self.finish(transaction).await
        {
            tracing::warn!(
                "a large commit is stored but not fully applied, and the next read will \
                 finish it: {error}"
            );
        }
        Ok(commit)
    }

    fn is_shared(&self) -> bool {
        true
    }

    async fn log(&self, after: i64) -> Result<Vec<Transaction>, StoreError> {
        let span = self.layout.log(after + 1..i64::MAX);
        let (latest, entries) = self.read(&span, LOG_PAGE.into()).await?;
        let staged = self.layout.log(latest.number + 1..i64::MAX);
        let published = entries.into_iter().filter(|entry| !staged.contains(&entry.key));
        published.map(|entry| Transaction::decode(entry.value)).collect()
    }

    async fn watch(&self) -> Result<BoxStream<'static, i64>, StoreError> {
        let markers = self.gateway.watch(self.layout.marker()).await?;
        let numbers = markers.filter_map(|pair| async {
            let marker = decode(Some(pair)).ok().filter(|marker| !marker.pending)?;
            Some(marker.revision.number)
        });
        Ok(numbers.boxed())
    }
}

fn decode(marker: Option<Pair>) -> Result<Marker, StoreError> {
    marker.map_or(Ok(Marker::default()), |pair| {
        Entry { key: "the revision".into(), value: pair.value.0 }.decode()
    })
}
