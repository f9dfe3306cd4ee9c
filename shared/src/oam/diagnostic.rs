//! What is wrong with a file, and where.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;

use crate::api::FieldNote;

/// A place in a file.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    /// Counted from 1.
    pub line: Option<u32>,
    /// A JSON pointer, which is empty for the document as a whole.
    pub pointer: String,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Diagnostic {
    pub location: Location,
    /// The cause and the remedy.
    pub detail: String,
}

/// All that is wrong with a file, in the order of its lines.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Diagnostics {
    pub errors: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
}

/// Collects the diagnostics of one document. Duplicates count once, since overrides cause a
/// component to be read several times.
#[derive(Default)]
pub(super) struct Report {
    pub errors: Capped,
    pub warnings: Capped,
    /// Errors in a new document, but warnings in a stored one, which an earlier release accepted.
    pub errors_if_new: Capped,
    /// The keys that the reader of each map knows, to compare with the JSON Schema's.
    #[cfg(test)]
    pub known_keys: RefCell<Vec<(Location, Vec<&'static str>)>>,
}

/// Whether a document must meet every rule of this release.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Age {
    /// Someone is submitting it.
    New,
    /// The hub accepted it earlier, perhaps under an earlier release's rules.
    Stored,
}

/// A set that keeps only the diagnostics nearest the top of the file.
#[derive(Default)]
pub(super) struct Capped(RefCell<BTreeSet<Diagnostic>>);

impl Diagnostic {
    pub(super) fn at_line(line: u32, detail: impl Into<String>) -> Self {
        Self {
            location: Location { line: Some(line), ..Location::default() },
            detail: detail.into(),
        }
    }
}

impl Report {
    /// Adds the diagnostics that only `other` has, with `context` before each message.
    pub fn merge(&self, other: Self, context: &str) {
        self.errors.merge(other.errors, context);
        self.warnings.merge(other.warnings, context);
        self.errors_if_new.merge(other.errors_if_new, context);
    }

    /// Finishes a document of another kind, such as a class. Only a new Application is held to the
    /// stricter rules, so each `error_if_new` becomes a warning.
    pub fn finish(self) -> Diagnostics {
        self.finish_for(Age::Stored)
    }

    pub fn finish_for(self, age: Age) -> Diagnostics {
        let counted_as = if age == Age::New { &self.errors } else { &self.warnings };
        for diagnostic in self.errors_if_new.0.take() {
            counted_as.insert(diagnostic);
        }
        Diagnostics { errors: self.errors.finish(), warnings: self.warnings.finish() }
    }
}

impl Capped {
    /// More than anyone reads at once. One more is kept, to say where the rest begin.
    const LIMIT: usize = 100;

    pub fn insert(&self, diagnostic: Diagnostic) {
        let mut kept = self.0.borrow_mut();
        kept.insert(diagnostic);
        if kept.len() > Self::LIMIT + 1 {
            kept.pop_last();
        }
    }

    fn merge(&self, other: Self, context: &str) {
        for mut diagnostic in other.0.into_inner() {
            if !self.0.borrow().contains(&diagnostic) {
                diagnostic.detail = format!("{context}, {}", diagnostic.detail);
                self.insert(diagnostic);
            }
        }
    }

    fn finish(self) -> Vec<Diagnostic> {
        let mut kept = Vec::from_iter(self.0.into_inner());
        if let Some(rest) = kept.get_mut(Self::LIMIT) {
            "there are more from here on; fix those above to see them".clone_into(&mut rest.detail);
        }
        kept
    }
}

impl From<Diagnostic> for FieldNote {
    fn from(Diagnostic { location, detail }: Diagnostic) -> Self {
        Self { pointer: location.pointer, line: location.line, detail }
    }
}

impl From<FieldNote> for Diagnostic {
    fn from(FieldNote { pointer, line, detail }: FieldNote) -> Self {
        Self { location: Location { line, pointer }, detail }
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(error: Diagnostic) -> Self {
        Self { errors: vec![error], warnings: Vec::new() }
    }
}

/// The path as people write it: `spec.components[0].name`.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, token) in self.pointer.split('/').skip(1).enumerate() {
            let key = token.replace("~1", "/").replace("~0", "~");
            if key.parse::<usize>().is_ok() {
                write!(f, "[{key}]")?;
            } else if key.is_empty()
                || !key.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
            {
                write!(f, "[{key:?}]")?;
            } else {
                write!(f, "{}{key}", if index == 0 { "" } else { "." })?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.location.pointer.is_empty() {
            f.write_str(&self.detail)
        } else {
            write!(f, "{}: {}", self.location, self.detail)
        }
    }
}

/// The errors, one to a line.
impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.errors.iter().map(|error| match error.location.line {
            Some(line) => format!("line {line}: {error}"),
            None => error.to_string(),
        });
        f.write_str(&lines.collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for Diagnostics {}
