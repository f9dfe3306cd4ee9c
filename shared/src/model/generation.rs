//! Generations and versions, which order the hub's changes.

use std::num::ParseIntError;
use std::str::FromStr;

use chrono::{DateTime, Utc};
use derive_more::Display;
use serde::{Deserialize, Serialize};

/// The number of a change at the hub. It always rises, and follows the clock in microseconds.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Generation(pub u64);

impl Generation {
    /// The next generation. It is never behind the clock, so a hub that was restored from a backup
    /// still issues higher ones than it did before the restore.
    #[must_use]
    pub fn next(self, now: DateTime<Utc>) -> Self {
        Self::at(now).max(Self(self.0 + 1))
    }

    /// The lowest generation that a change made at `time` can have.
    pub fn at(time: DateTime<Utc>) -> Self {
        Self(u64::try_from(time.timestamp_micros()).unwrap_or(0))
    }
}

/// Orders the intents for one object: by when the content changed, then by when it was placed.
///
/// Content comes first, so placing an old revision again never replaces a newer revision.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display,
)]
#[display("{}.{}", content.0, placement.0)]
pub struct Version {
    pub content: Generation,
    pub placement: Generation,
}

impl Version {
    /// The same content, sent to or taken from some cluster at a later time.
    #[must_use]
    pub fn placed_at(self, placement: Generation) -> Self {
        Self { placement, ..self }
    }

    /// The generation of the change that made this version.
    pub fn latest(self) -> Generation {
        self.content.max(self.placement)
    }
}

impl From<Generation> for Version {
    fn from(generation: Generation) -> Self {
        Self { content: generation, placement: generation }
    }
}

impl FromStr for Version {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        let (content, placement) = text.split_once('.').unwrap_or((text, ""));
        Ok(Self {
            content: Generation(content.parse()?),
            placement: Generation(placement.parse()?),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_generation_rises_whatever_the_clock_does() {
        let at = |micros| DateTime::from_timestamp_micros(micros).unwrap();
        assert_eq!(Generation(5).next(at(900)), Generation(900));
        assert_eq!(Generation(900).next(at(5)), Generation(901));
        assert_eq!(Generation(900).next(at(-5)), Generation(901));
    }

    #[test]
    fn newer_content_beats_newer_placement() {
        let version = |text: &str| text.parse::<Version>().unwrap();
        assert!(version("20.20") > version("10.99"));
        assert!(version("10.99") > version("10.10"));
    }
}
