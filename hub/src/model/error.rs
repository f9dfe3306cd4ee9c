//! Why the hub did not do something.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use nomadpaas_shared::api::FieldNote;
use nomadpaas_shared::format::DecodeError;
use nomadpaas_shared::oam::{Diagnostics, Location};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request is at fault, and the notes say where.
    #[error("{}", .1.iter().map(|note| &*note.detail).collect::<Vec<_>>().join("; "))]
    Refused(Refusal, Vec<FieldNote>),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Error {
    /// Whether the same change may succeed later as it is. Any other error is terminal: someone
    /// has to change the request, and is told why.
    pub fn is_retryable(&self) -> bool {
        use Refusal::{Stale, TooFrequent, TooSlow, Unavailable};
        matches!(
            self,
            Self::Store(_) | Self::Refused(Stale | TooFrequent | TooSlow | Unavailable, _)
        )
    }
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

    /// Refuses with `notes`, unless there are none.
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

#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    #[error("the store failed: {0}")]
    Backend(String),
    #[error("the store did not answer in time")]
    Silent,
    #[error("the store's disk is full, so nothing was changed; an admin has to free space on it")]
    Full,
    #[error(
        "the store is damaged ({0}); move all of its files aside, then run `nomadpaas-hub \
         restore` or `recover`"
    )]
    Damaged(String),
    #[error(
        "the store went backwards: it has {found} of the {expected} commits that it once had. Move \
         {0}* aside, then run `nomadpaas-hub restore` or `recover`; or, to go on without the lost \
         commits, delete {0}-revision",
        .file.display()
    )]
    WentBack { found: i64, expected: i64, file: PathBuf },
    #[error("cannot read {key} from the store: {cause}")]
    Value { key: String, cause: Arc<DecodeError> },
    #[error("other changes to the store kept interrupting this request; try again")]
    Contended,
    #[error("the store was made with another hub.key; put that key in the data directory")]
    Foreign,
    #[error("the store has lost commits; start the hub again, and it recovers them from agents")]
    Rewound,
    #[error("another replica has taken the lease")]
    Deposed,
}

impl StoreError {
    pub fn backend(cause: impl Display) -> Self {
        Self::Backend(format!("{cause:#}"))
    }
}

/// How many items [`some_of`] names. That shows the pattern, even among thousands.
const CLUSTERS_QUOTED: usize = 3;

/// The first few of `items`, and how many more there are.
pub fn some_of<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    let mut items = items.into_iter();
    let quoted: Vec<_> = items.by_ref().take(CLUSTERS_QUOTED).map(|it| it.to_string()).collect();
    match items.count() {
        0 => quoted.join(separator),
        more => format!("{} and {more} more", quoted.join(separator)),
    }
}

/// A note about a request or a file as a whole.
pub fn remark(detail: impl Into<String>) -> FieldNote {
    note(Location::default(), detail)
}
