//! A small file beside the database that says how many commits the database has had.
//!
//! SQLite cannot tell a write-ahead log that was cut short from one that ends there, and opens the
//! database as it was at the cut. This file is how the hub tells the difference.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::beside;

/// It is written after each commit and never synced. So after a power cut it may trail the
/// database, but it is never ahead of it.
pub struct Watermark(File);

impl Watermark {
    pub fn path(database: &Path) -> PathBuf {
        beside(database, "-revision")
    }

    /// `None` if there is no such file, or a crash has left it half written.
    pub fn read(database: &Path) -> io::Result<Option<i64>> {
        let bytes = match fs::read(Self::path(database)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes?,
        };
        let text = String::from_utf8_lossy(&bytes);
        let copies = text.trim_end().split_once(' ');
        Ok(copies.filter(|(first, second)| first == second).and_then(|(it, _)| it.parse().ok()))
    }

    pub fn open(database: &Path) -> io::Result<Self> {
        let mut options = File::options();
        options.write(true).create(true).truncate(false).mode(0o600);
        options.open(Self::path(database)).map(Self)
    }

    /// The number is there twice, to show a torn write, and always takes the same bytes, so that
    /// a full disk has room for it. A failure is only logged, since the commit stands.
    pub fn set(&self, commits: i64) {
        if let Err(error) =
            self.0.write_all_at(format!("{commits:020} {commits:020}\n").as_bytes(), 0)
        {
            tracing::warn!("cannot record the store's revision beside it: {error}");
        }
    }
}
