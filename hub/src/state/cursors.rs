//! Reading the event log forwards, from where a reader left off.

use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use nomadpaas_shared::api::Event;
use nomadpaas_shared::format::Stored;
use serde::{Deserialize, Serialize};

use super::State;
use crate::model::{Draft, EventIndex, Result};

const PREFIX: &str = "cursors/";

/// How many events a reader has in memory at once.
const PAGE: u32 = 100;

/// The id of the last event that a reader has dealt with.
#[derive(Serialize, Deserialize)]
struct Cursor(u64);

impl Stored for Cursor {}

impl State {
    pub async fn cursor(&self, reader: &str) -> Result<Option<u64>> {
        let entry = self.0.store.get(&format!("{PREFIX}{reader}")).await?;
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
        self.writes.insert(format!("{PREFIX}{reader}"), Some(Cursor(id).encode()));
    }
}
