//! A store in memory, which is lost when the process ends.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound;

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use tokio::sync::watch;

use super::{Commit, LOG_KEPT, LOG_PAGE, Revision, Store, Transaction};
use crate::model::{Entry, StoreError, Write};

/// Clones are handles to the same store.
#[derive(Clone, Default)]
pub struct Memory(watch::Sender<Contents>);

#[derive(Default)]
struct Contents {
    entries: BTreeMap<String, Vec<u8>>,
    log: VecDeque<Transaction>,
}

impl Contents {
    fn revision(&self) -> Revision {
        self.log.back().map(|last| last.to).unwrap_or_default()
    }

    fn apply(&mut self, transaction: &Transaction) {
        for write in &transaction.writes {
            match write {
                Write::Put(Entry { key, value }) => self.entries.insert(key.clone(), value.clone()),
                Write::Delete(key) => self.entries.remove(key),
            };
        }
        self.log.push_back(transaction.clone());
        self.log.pop_front_if(|oldest| oldest.to.number <= transaction.to.number - LOG_KEPT);
    }
}

impl FromIterator<Entry> for Memory {
    fn from_iter<I: IntoIterator<Item = Entry>>(entries: I) -> Self {
        let entries = entries.into_iter().map(|Entry { key, value }| (key, value)).collect();
        Self(watch::Sender::new(Contents { entries, log: VecDeque::new() }))
    }
}

#[async_trait]
impl Store for Memory {
    async fn get(&self, key: &str) -> Result<Option<Entry>, StoreError> {
        Ok(self.0.borrow().entries.get_key_value(key).map(entry))
    }

    async fn scan(&self, prefix: &str, after: &str, limit: u32) -> Result<Vec<Entry>, StoreError> {
        let start = if after < prefix { Bound::Included(prefix) } else { Bound::Excluded(after) };
        let contents = self.0.borrow();
        let rest = contents.entries.range::<str, _>((start, Bound::Unbounded));
        let matching = rest.take_while(|(key, _)| key.starts_with(prefix));
        Ok(matching.take(limit as usize).map(entry).collect())
    }

    async fn revision(&self) -> Result<Revision, StoreError> {
        Ok(self.0.borrow().revision())
    }

    async fn commit(&self, transaction: &Transaction) -> Result<Commit, StoreError> {
        let is_done = self.0.send_if_modified(|contents| {
            let is_next = contents.revision() == transaction.from;
            if is_next {
                contents.apply(transaction);
            }
            is_next
        });
        Ok(Commit::done_if(is_done))
    }

    fn is_shared(&self) -> bool {
        true
    }

    async fn log(&self, after: i64) -> Result<Vec<Transaction>, StoreError> {
        let log = &self.0.borrow().log;
        let first = log.partition_point(|commit| commit.to.number <= after);
        Ok(log.range(first..).take(LOG_PAGE.into()).cloned().collect())
    }

    async fn watch(&self) -> Result<BoxStream<'static, i64>, StoreError> {
        let numbers = stream::unfold(self.0.subscribe(), |mut contents| async {
            contents.changed().await.ok()?;
            let number = contents.borrow_and_update().revision().number;
            Some((number, contents))
        });
        Ok(numbers.boxed())
    }
}

fn entry((key, value): (&String, &Vec<u8>)) -> Entry {
    Entry { key: key.clone(), value: value.clone() }
}
