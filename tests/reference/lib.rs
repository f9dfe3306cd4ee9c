//! Generates the pages in `docs/reference/` that come from the code. Only tests use this crate.
//!
//! Each page has a test with `reference_page` in its name, which fails if the committed page
//! differs from the generated one. `make reference` runs those tests so that they rewrite the
//! pages. A test is in this crate unless it needs something private to a program, such as its
//! command line.

#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking, as the test does")]

pub mod api;
#[cfg(test)]
mod app_file;
pub mod cli;
pub mod config;
pub mod events;
pub mod metrics;
mod page;
mod source;
#[cfg(test)]
mod statuses;

use std::path::{Path, PathBuf};

/// `path` is relative to the root of the repository.
fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}
