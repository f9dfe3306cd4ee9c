//! How entries and commits are cut to fit etcd's default limits.
//!
//! | Under the prefix | Holds |
//! |---|---|
//! | `revision` | The [`Marker`] |
//! | `entries/{key}` | An entry, in pieces |
//! | `log/{number}/{tag}` | A commit, in pieces |
//!
//! A piece's key ends in a NUL and its index. Every piece but the last is full.

use std::ops::Range;

use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::Blob;
use serde::{Deserialize, Serialize};

use super::messages::{Compare, Op, Pair};
use crate::model::{Entry, Write};
use crate::state::store::{LOG_KEPT, Revision, Transaction};

/// A transaction may have 128 operations. This leaves room for those of [`Layout::publish`].
const MAX_OPS: usize = 120;

/// A request may be 1.5 MiB.
const MAX_BYTES: usize = 1 << 20;

const PIECE_BYTES: usize = MAX_BYTES / 4;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Marker {
    pub revision: Revision,
    /// The last commit is in the log, but its writes may not all be among the entries yet.
    pub pending: bool,
}

impl Stored for Marker {}

/// Keys, with the prefix.
pub type Span = Range<String>;

pub struct Layout(pub String);

impl Layout {
    pub fn marker(&self) -> Blob {
        blob(format!("{}/revision", self.0))
    }

    pub fn marker_is(&self, marker: Marker) -> Compare {
        if marker == Marker::default() {
            Compare::Version { key: self.marker(), version: 0 }
        } else {
            Compare::Value { key: self.marker(), value: Blob(marker.encode()) }
        }
    }

    pub fn mark(&self, marker: Marker) -> Op {
        Op::Put { key: self.marker(), value: Blob(marker.encode()) }
    }

    pub fn entry(&self, key: &str) -> String {
        format!("{}/entries/{key}", self.0)
    }

    /// The commits with these numbers.
    pub fn log(&self, numbers: Range<i64>) -> Span {
        let key = |number: i64| format!("{}/log/{:016x}/", self.0, number.max(0));
        key(numbers.start)..key(numbers.end)
    }

    pub fn logged(&self, Revision { number, tag }: Revision) -> String {
        format!("{}{tag:016x}", self.log(number..number).start)
    }

    /// Writes the transaction to the log, where it has no effect until it is published.
    pub fn stage(&self, transaction: &Transaction) -> Vec<Op> {
        put(&self.logged(transaction.to), &transaction.encode())
    }

    /// Moves the marker, and clears the log of old commits and of what rivals had staged.
    pub fn publish(&self, marker: Marker) -> [Op; 4] {
        let number = marker.revision.number;
        let (slot, own) = (self.log(number..number + 1), pieces(&self.logged(marker.revision)));
        // etcd walks the tombstones in a range, so this is not all that is older.
        let old = self.log(number - LOG_KEPT..number - LOG_KEPT + 1);
        [self.mark(marker), delete(slot.start..own.start), delete(own.end..slot.end), delete(old)]
    }

    pub fn apply(&self, writes: &[Write]) -> Vec<Op> {
        let ops = writes.iter().flat_map(|write| {
            let key = self.entry(write.key());
            let mut ops = match write {
                Write::Put(entry) => put(&key, &entry.value),
                Write::Delete(_) => Vec::new(),
            };
            ops.push(delete(piece(&key, ops.len())..pieces(&key).end));
            ops
        });
        ops.collect()
    }
}

/// All the pieces of one key.
pub fn pieces(key: &str) -> Span {
    format!("{key}\0")..format!("{key}\u{1}")
}

fn piece(key: &str, index: usize) -> String {
    format!("{key}\0{index:04x}")
}

fn put(key: &str, value: &[u8]) -> Vec<Op> {
    let end = value.len().is_multiple_of(PIECE_BYTES).then_some(&[][..]);
    let parts = value.chunks(PIECE_BYTES).chain(end).enumerate();
    parts
        .map(|(index, part)| Op::Put { key: blob(piece(key, index)), value: part.into() })
        .collect()
}

fn delete(span: Span) -> Op {
    Op::Delete { key: blob(span.start), range_end: blob(span.end) }
}

pub fn blob(key: String) -> Blob {
    Blob(key.into_bytes())
}

/// Groups operations into transactions that etcd will take.
pub fn batches(ops: Vec<Op>) -> Vec<Vec<Op>> {
    let (mut batches, mut bytes) = (Vec::<Vec<Op>>::new(), 0);
    for op in ops {
        bytes += op.bytes();
        match batches.last_mut() {
            Some(batch) if batch.len() < MAX_OPS && bytes <= MAX_BYTES => batch.push(op),
            _ => {
                bytes = op.bytes();
                batches.push(vec![op]);
            }
        }
    }
    batches
}

/// Joins pieces, given in order, into entries.
#[derive(Default)]
pub struct Assembly {
    pub whole: Vec<Entry>,
    partial: Vec<u8>,
}

impl Assembly {
    pub fn add(&mut self, Pair { key, value }: Pair) {
        let key = String::from_utf8_lossy(&key.0);
        let Some((key, index)) = key.rsplit_once('\0') else { return };
        // A commit that was only half staged has no last piece.
        if index == "0000" {
            self.partial.clear();
        }
        self.partial.extend(&value.0);
        if value.0.len() < PIECE_BYTES {
            self.whole.push(Entry { key: key.into(), value: std::mem::take(&mut self.partial) });
        }
    }
}
