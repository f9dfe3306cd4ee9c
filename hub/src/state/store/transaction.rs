//! The steps by which a store moves from one revision to the next.

use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::Blob;
use serde::{Deserialize, Serialize};

use crate::model::pki::random;
use crate::model::{Entry, StoreError, Write};

/// Identifies one version of a store's contents. The default is that of a new store.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    /// Counts the commits.
    pub number: i64,
    /// Random, since a server that was restored or has failed over may use a number twice.
    pub tag: i64,
}

/// Writes that happen only if the store is still at `from`. No two have the same key.
#[derive(Debug, Clone, PartialEq)]
pub struct Transaction {
    pub from: Revision,
    pub to: Revision,
    pub writes: Vec<Write>,
}

/// A transaction as a store's log keeps it.
#[derive(Serialize, Deserialize)]
struct Logged {
    from: Revision,
    to: Revision,
    writes: Vec<(String, Option<Blob>)>,
}

impl Stored for Logged {}

impl Transaction {
    pub fn new(from: Revision, writes: Vec<Write>) -> Self {
        let to = Revision { number: from.number + 1, tag: i64::from_le_bytes(random()) };
        Self { from, to, writes }
    }

    /// The entries to put, and the keys to delete.
    pub(super) fn split(&self) -> (Vec<&Entry>, Vec<&str>) {
        let (mut puts, mut deletes) = (Vec::new(), Vec::new());
        for write in &self.writes {
            match write {
                Write::Put(entry) => puts.push(entry),
                Write::Delete(key) => deletes.push(key.as_str()),
            }
        }
        (puts, deletes)
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let writes = self.writes.iter().map(|write| match write {
            Write::Put(Entry { key, value }) => (key.clone(), Some(Blob(value.clone()))),
            Write::Delete(key) => (key.clone(), None),
        });
        Logged { from: self.from, to: self.to, writes: writes.collect() }.encode()
    }

    pub(super) fn decode(value: Vec<u8>) -> Result<Self, StoreError> {
        let Logged { from, to, writes } = Entry { key: "the log".into(), value }.decode()?;
        let writes = writes.into_iter().map(|(key, value)| match value {
            Some(Blob(value)) => Write::Put(Entry { key, value }),
            None => Write::Delete(key),
        });
        Ok(Self { from, to, writes: writes.collect() })
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
#[must_use]
pub enum Commit {
    Done,
    Conflict,
}

impl Commit {
    pub(super) fn done_if(is_done: bool) -> Self {
        if is_done { Self::Done } else { Self::Conflict }
    }
}
