//! Delivers an agent's events to the hub exactly once.
//!
//! The hub sends the positions that it has stored ([`Positions`]), the agent replies with the
//! [`Entry`]s after them, and this repeats. The hub stores positions and events in one transaction,
//! and the agent keeps what it sent. So no acknowledgement can be lost, and a restored hub gets
//! what it lacks.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::format::Stored;
use crate::model::intent::ObjectKey;

/// How many entries go in one frame, and so in one of the hub's transactions.
pub const MAX_BATCH: u32 = 50;

/// The longest message of an event. More detail belongs in the agent's log.
pub const MAX_MESSAGE_CHARS: usize = 1000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub position: Position,
    pub time: DateTime<Utc>,
    pub kind: String,
    /// `None` for the cluster as a whole.
    pub about: Option<ObjectKey>,
    pub message: String,
}

impl Stored for Entry {}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// Random for each start of the agent, since a truncated journal would reuse numbers.
    pub run: Uuid,
    /// Counts from 1, so a gap tells how many entries were dropped.
    pub number: u64,
}

/// The last entry that the hub has from each of an agent's latest runs, oldest first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Positions(Vec<Position>);

impl Positions {
    /// An entry is sent twice only after this many runs in a row that could store nothing.
    const RUNS: usize = 32;

    pub fn cover(&self, position: Position) -> bool {
        self.0.iter().any(|mark| mark.run == position.run && mark.number >= position.number)
    }

    /// Advances to `position`, and returns how many entries were skipped.
    pub fn advance(&mut self, position: Position) -> u64 {
        let last = self.0.last().map_or(0, |mark| mark.number);
        self.0.retain(|mark| mark.run != position.run);
        self.0.push(position);
        self.0.drain(..self.0.len().saturating_sub(Self::RUNS));
        position.number.saturating_sub(last).saturating_sub(1)
    }
}

/// One line of at most [`MAX_MESSAGE_CHARS`].
pub fn one_line(message: &str) -> String {
    let chars = message.chars().take(MAX_MESSAGE_CHARS);
    chars.map(|c| if c.is_control() { ' ' } else { c }).collect()
}
