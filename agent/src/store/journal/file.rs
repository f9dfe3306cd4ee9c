//! The journal on disk, with one entry per line. It is appended to, and rewritten with only the
//! latest entries when it grows too long.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail};
use nomadpaas_shared::format::{DecodeError, Stored};
use nomadpaas_shared::wire::journal::Entry;

use super::{CAPACITY, Entries, push};
use crate::store::data_dir;

const MAX_LINES: usize = 2 * CAPACITY;

pub struct LogFile {
    path: PathBuf,
    /// How many lines the file has, damaged ones included.
    lines: usize,
    /// The number of the last entry that is known to be on disk.
    saved: u64,
}

impl LogFile {
    /// Reads the file. A torn or damaged line is skipped.
    pub fn open(path: PathBuf) -> anyhow::Result<(Self, Entries)> {
        let bytes = data_dir::read(&path)?.unwrap_or_default();
        let (mut file, mut entries) = (Self { path, lines: 0, saved: 0 }, Entries::new());
        for line in bytes.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
            file.lines += 1;
            match Entry::decode(line) {
                Ok(entry) if entry.position.number > file.saved => {
                    file.saved = entry.position.number;
                    push(&mut entries, entry);
                }
                // A duplicate, written again after a write that failed part of the way.
                Ok(_) => {}
                Err(error @ DecodeError::Newer { .. }) => {
                    bail!("cannot read {}: {error}", file.path.display());
                }
                Err(error) => tracing::warn!("skipping a line of {}: {error}", file.path.display()),
            }
        }
        Ok((file, entries))
    }

    /// Writes those of `entries` that are not on disk yet.
    pub fn save(&mut self, entries: &Entries) -> anyhow::Result<()> {
        let unsaved =
            entries.range(entries.partition_point(|it| it.position.number <= self.saved)..);
        let Some(last) = unsaved.clone().next_back() else { return Ok(()) };
        // A new file is also written atomically, since only that syncs its folder.
        if self.lines == 0 || self.lines + unsaved.len() > MAX_LINES {
            data_dir::write(&self.path, &text(entries.iter()))?;
            self.lines = entries.len();
        } else {
            self.lines += unsaved.len();
            let appended = self.append(&text(unsaved));
            appended.with_context(|| format!("cannot write {}", self.path.display()))?;
        }
        self.saved = last.position.number;
        Ok(())
    }

    fn append(&self, text: &[u8]) -> io::Result<()> {
        let mut file = File::options().append(true).create(true).mode(0o600).open(&self.path)?;
        file.write_all(text)?;
        file.sync_data()
    }
}

/// Encodes entries. Each starts with a line break, so a half-written line cannot damage the next.
fn text<'a>(entries: impl Iterator<Item = &'a Arc<Entry>>) -> Vec<u8> {
    entries.flat_map(|entry| [vec![b'\n'], entry.encode()]).collect::<Vec<_>>().concat()
}
