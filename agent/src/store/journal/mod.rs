//! The events on this node that belong in the hub's event log.
//!
//! The latest entries are kept even once the hub has them, since the hub may be restored from a
//! backup. The hub says which ones it lacks.

mod file;

use std::collections::VecDeque;
use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;

use chrono::Utc;
use file::LogFile;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::wire::journal::{Entry, MAX_BATCH, Position, Positions, one_line};
use parking_lot::Mutex;
use tokio::sync::watch;
use uuid::Uuid;

use crate::clients::backoff::Backoff;
use crate::model::event_kind::EventKind;
use crate::model::metrics;
use crate::store::data_dir;
use crate::store::status::StatusReporter;

pub(super) const FILE: &str = "journal.jsonl";

/// How many entries are kept: weeks of a troubled cluster, in about a megabyte.
const CAPACITY: usize = 1000;

type Entries = VecDeque<Arc<Entry>>;

pub struct Journal {
    run: Uuid,
    entries: watch::Sender<Entries>,
    file: Arc<Mutex<LogFile>>,
}

impl Journal {
    pub fn open(data_dir: &Path) -> anyhow::Result<Self> {
        let (file, entries) = LogFile::open(data_dir.join(FILE))?;
        let (entries, file) = (watch::Sender::new(entries), Arc::new(Mutex::new(file)));
        Ok(Self { run: Uuid::new_v4(), entries, file })
    }

    /// Records an event of the type `kind`, such as `app.drift`. With no object, it is about the
    /// cluster. Returns once it is on disk, or in memory only if the write fails.
    pub async fn record(&self, kind: EventKind, about: Option<&ObjectKey>, message: &str) {
        let kind = kind.to_string();
        metrics::count_event(&kind);
        let message = one_line(message);
        tracing::info!(kind, about = about.map(ToString::to_string), "{message}");
        self.entries.send_modify(|entries| {
            let number = entries.back().map_or(1, |last| last.position.number.saturating_add(1));
            let entry = Entry {
                position: Position { run: self.run, number },
                time: Utc::now(),
                kind,
                about: about.cloned(),
                message,
            };
            push(entries, entry);
        });
        // `retry_saves` reports a failure, and tries again.
        let _ = self.save().await;
    }

    /// Keeps trying to save the entries that [`Self::record`] could not.
    pub async fn retry_saves(&self, reporter: &StatusReporter) -> Infallible {
        let mut recorded = self.entries.subscribe();
        loop {
            let mut backoff = Backoff::local();
            while reporter.report("journal", self.save().await).is_none() {
                backoff.pause().await;
            }
            recorded.changed().await.expect("the journal holds the sender");
        }
    }

    /// Waits for entries that the hub lacks, and returns a batch. `marks` says which ones it has.
    pub async fn after(&self, marks: &Positions) -> Vec<Arc<Entry>> {
        let mut recorded = self.entries.subscribe();
        let has_more =
            |entries: &Entries| entries.back().is_some_and(|it| !marks.cover(it.position));
        let entries = recorded.wait_for(has_more).await.expect("the journal holds the sender");
        let delivered = entries.iter().rposition(|entry| marks.cover(entry.position));
        let next = delivered.map_or(0, |last| last + 1);
        entries.range(next..).take(MAX_BATCH as usize).cloned().collect()
    }

    async fn save(&self) -> anyhow::Result<()> {
        let (file, entries) = (Arc::clone(&self.file), self.entries.subscribe());
        let saving = data_dir::blocking(move || {
            let mut file = file.lock();
            let entries = entries.borrow().clone();
            file.save(&entries)
        });
        saving.await?
    }
}

fn push(entries: &mut Entries, entry: Entry) {
    if entries.len() == CAPACITY {
        entries.pop_front();
    }
    entries.push_back(Arc::new(entry));
}

#[cfg(test)]
mod tests;
