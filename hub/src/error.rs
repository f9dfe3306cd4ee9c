//! Why the hub did not do something.

use nomadpaas_shared::api::FieldNote;
use nomadpaas_shared::oam::{Diagnostics, Location};

use crate::store::StoreError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request is at fault, and the notes say where.
    #[error("{}", .1.iter().map(|note| &*note.detail).collect::<Vec<_>>().join("; "))]
    Refused(Refusal, Vec<FieldNote>),
    #[error(transparent)]
    Store(#[from] StoreError),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    Invalid,
    Unauthenticated,
    Forbidden,
    NotFound,
    Conflict,
    /// `If-Match` or `If-None-Match` does not hold.
    Stale,
    /// An `Idempotency-Key` belongs to another request.
    Reused,
    TooLarge,
    TooSlow,
    TooFrequent,
    /// A cluster that has to answer cannot.
    Unavailable,
}

impl Refusal {
    /// Refuses the request as a whole.
    pub fn because(self, detail: impl Into<String>) -> Error {
        self.at("", detail)
    }

    /// Refuses the field at the JSON pointer `pointer`.
    pub fn at(self, pointer: impl Into<String>, detail: impl Into<String>) -> Error {
        Error::Refused(self, vec![note(Location { pointer: pointer.into(), line: None }, detail)])
    }

    /// Refuses if there is anything to say.
    pub fn if_any(self, notes: impl IntoIterator<Item = FieldNote>) -> Result<()> {
        let notes: Vec<_> = notes.into_iter().collect();
        if notes.is_empty() { Ok(()) } else { Err(Error::Refused(self, notes)) }
    }
}

impl From<Diagnostics> for Error {
    fn from(Diagnostics { errors, .. }: Diagnostics) -> Self {
        Self::Refused(Refusal::Invalid, errors.into_iter().map(Into::into).collect())
    }
}

pub fn note(Location { pointer, line }: Location, detail: impl Into<String>) -> FieldNote {
    FieldNote { pointer, line, detail: detail.into() }
}
