//! What is wrong with a file, and where.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;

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

/// Collects the diagnostics of one document. An override reads a component again, so equal ones
/// count once.
#[derive(Default)]
pub(super) struct Report {
    errors: RefCell<BTreeSet<Diagnostic>>,
    warnings: RefCell<BTreeSet<Diagnostic>>,
}

impl Diagnostic {
    pub(super) fn at_line(line: u32, detail: impl Into<String>) -> Self {
        Self {
            location: Location { line: Some(line), ..Location::default() },
            detail: detail.into(),
        }
    }
}

impl Report {
    /// More than anyone reads, and few enough that the answer stays smaller than the file.
    const LIMIT: usize = 100;

    pub fn error(&self, diagnostic: Diagnostic) {
        self.errors.borrow_mut().insert(diagnostic);
    }

    pub fn warn(&self, diagnostic: Diagnostic) {
        self.warnings.borrow_mut().insert(diagnostic);
    }

    pub fn has_errors(&self) -> bool {
        !self.errors.borrow().is_empty()
    }

    pub fn finish(self) -> Diagnostics {
        let shown = |all: BTreeSet<Diagnostic>| {
            let mut all = Vec::from_iter(all);
            let total = all.len();
            all.truncate(Self::LIMIT + 1);
            if let Some(last) = all.get_mut(Self::LIMIT) {
                last.detail = format!("{} more from here on are not shown", total - Self::LIMIT);
            }
            all
        };
        Diagnostics {
            errors: shown(self.errors.into_inner()),
            warnings: shown(self.warnings.into_inner()),
        }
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
