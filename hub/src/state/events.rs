//! The event log, which is read from the store and not kept in memory.

use std::ops::Range;

use chrono::{DateTime, Utc};
use futures_util::stream::{self, BoxStream, TryStreamExt};
use futures_util::{Stream, StreamExt};
use nomadpaas_shared::api::{Event, Page};
use nomadpaas_shared::format::Stored;
use serde::{Deserialize, Serialize};

use super::State;
use crate::model::events::{PREFIX, StoredEvent, keys};
use crate::model::{Draft, Entry, EventIndex, Result, StoreError, Write, first_event_at};

/// How many events one request may pass over in search of matches.
const MAX_SCANNED: usize = 10_000;

const SWEPT_AT_ONCE: u32 = 200;

fn with_copies(entry: &Entry) -> Vec<String> {
    let alone = |_| vec![entry.key.clone()];
    entry.decode().map_or_else(alone, |StoredEvent(event)| keys(&event).collect())
}

impl State {
    /// The matching events among `ids`, newest first. A page may be short and yet not the last.
    pub async fn events(
        &self,
        place: &EventIndex,
        ids: Range<u64>,
        limit: u32,
        matches: impl Fn(&Event) -> bool,
    ) -> Result<Page<Event>, StoreError> {
        let (mut items, mut before, mut scanned) = (Vec::new(), ids.end, 0);
        while scanned < MAX_SCANNED {
            let entries =
                self.0.store.scan(&place.prefix(), &place.key(before), limit.max(200)).await?;
            if entries.is_empty() {
                return Ok(Page { items, next: None });
            }
            scanned += entries.len();
            for entry in entries {
                let StoredEvent(event) = entry.decode()?;
                if event.id < ids.start {
                    return Ok(Page { items, next: None });
                }
                if items.len() == limit as usize {
                    return Ok(Page { items, next: Some(before.to_string()) });
                }
                before = event.id;
                items.extend(Some(event).filter(&matches));
            }
        }
        Ok(Page { items, next: Some(before.to_string()) })
    }

    /// Deletes the events from before `cutoff`.
    pub async fn drop_events(&self, cutoff: DateTime<Utc>) -> Result<()> {
        self.sweep(PREFIX, EventIndex::All.key(first_event_at(cutoff)), |_| true).await
    }

    /// Deletes the events in the index `place` that `is_surplus` picks. It sees the newest first.
    pub async fn trim_events(
        &self,
        place: &EventIndex,
        mut is_surplus: impl FnMut(&Event) -> bool,
    ) -> Result<()> {
        let stale = |entry: &Entry| entry.decode().is_ok_and(|StoredEvent(it)| is_surplus(&it));
        self.sweep(&place.prefix(), String::new(), stale).await
    }

    /// Deletes the `stale` entries past `after`, in commits so small that no change waits long.
    pub(super) async fn sweep(
        &self,
        prefix: &str,
        mut after: String,
        mut stale: impl FnMut(&Entry) -> bool,
    ) -> Result<()> {
        loop {
            let entries = self.0.store.scan(prefix, &after, SWEPT_AT_ONCE).await?;
            let Some(last) = entries.last() else { return Ok(()) };
            after.clone_from(&last.key);
            let keys: Vec<_> =
                entries.iter().filter(|it| stale(it)).flat_map(with_copies).collect();
            if keys.is_empty() {
                continue;
            }
            let delete =
                |draft: &mut Draft| draft.writes.extend(keys.iter().map(|key| (key.clone(), None)));
            self.update(delete).await?;
        }
    }

    /// Events from now on, oldest first. The stream ends where it would have to skip a commit.
    pub fn live_events(&self) -> impl Stream<Item = Event> + use<> {
        let commits = stream::unfold(self.0.feed.subscribe(), |mut feed| async {
            Some((feed.recv().await.ok()??, feed))
        });
        commits.boxed().flat_map(|writes| {
            let events = writes.iter().rev().filter_map(|write| match write {
                Write::Put(entry) if entry.key.starts_with(PREFIX) => entry.decode().ok(),
                _ => None,
            });
            stream::iter(events.map(|StoredEvent(event)| event).collect::<Vec<_>>())
        })
    }
}

const CURSORS: &str = "cursors/";

/// How many events a reader has in memory at once.
const PAGE: u32 = 100;

/// The id of the last event that a reader has dealt with.
#[derive(Serialize, Deserialize)]
struct Cursor(u64);

impl Stored for Cursor {}

impl State {
    pub async fn cursor(&self, reader: &str) -> Result<Option<u64>> {
        let entry = self.0.store.get(&format!("{CURSORS}{reader}")).await?;
        Ok(entry.map(|entry| entry.decode()).transpose()?.map(|Cursor(id)| id))
    }

    /// The id of the newest event, or 0.
    pub async fn end_of_log(&self) -> Result<u64> {
        Ok(self.page_before(u64::MAX, 0).await?.first().map_or(0, |event| event.id))
    }

    /// The events past `after`, in pages, oldest first. The store scans newest first, so this finds
    /// where each page starts, and then reads the pages again from the oldest.
    pub async fn backlog(&self, after: u64) -> Result<BoxStream<'_, Result<Vec<Event>>>> {
        let (mut starts, mut before) = (Vec::new(), u64::MAX);
        while let page = self.page_before(before, after).await?
            && let Some((newest, oldest)) = page.first().zip(page.last())
        {
            starts.push(newest.id + 1);
            before = oldest.id;
        }
        starts.reverse();
        let pages = stream::iter(starts).then(move |start| self.page_before(start, after));
        Ok(pages.map_ok(|page| page.into_iter().rev().collect()).boxed())
    }

    async fn page_before(&self, before: u64, after: u64) -> Result<Vec<Event>> {
        Ok(self.events(&EventIndex::All, after + 1..before, PAGE, |_| true).await?.items)
    }
}

impl Draft {
    pub fn put_cursor(&mut self, reader: &str, id: u64) {
        self.writes.insert(format!("{CURSORS}{reader}"), Some(Cursor(id).encode()));
    }
}
