//! Room on the disk for the route file, so that routes go on changing when the disk is full.
//!
//! The room is two spare files, each much larger than the routes. A full disk still lets a file be
//! overwritten, so a spare is given the new routes and then trades places with the route file. From
//! the second change on, both files in that trade are large enough.
//!
//! Deleting a file to make room would not do. Whatever filled the disk takes that room first, and
//! on a disk that root has filled, no other user gets any of it.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};

/// Spares grow by this much at a time, which holds some hundreds of routes.
const STEP: u64 = 256 * 1024;

/// The byte that fills a spare after the routes. YAML ignores trailing spaces.
pub const PADDING: u8 = b' ';

/// The mode of a spare that has never been the route file.
const UNUSED: u32 = 0o600;

pub struct SpareFiles([PathBuf; 2]);

impl SpareFiles {
    pub fn beside(staged: &Path) -> Self {
        Self(["spare1", "spare2"].map(|it| staged.with_extension(it)))
    }

    /// Makes each spare large enough for routes that are twice `size`.
    pub fn reserve(&self, size: usize) -> io::Result<()> {
        let wanted = (2 * size as u64).max(1).next_multiple_of(STEP);
        for spare in self.0.iter().filter(|it| length(it) < wanted) {
            let mut file = File::options().append(true).create(true).mode(UNUSED).open(spare)?;
            // Written out, since some file systems cannot reserve blocks in any other way.
            io::copy(&mut io::repeat(PADDING).take(wanted - length(spare)), &mut file)?;
        }
        Ok(())
    }

    /// Deletes spares that were once the route file and so may hold keys, once the disk has room.
    pub fn discard_used(&self) {
        let is_used = |it: fs::Metadata| it.permissions().mode() & 0o777 != UNUSED;
        for spare in self.0.iter().filter(|it| fs::metadata(it).is_ok_and(is_used)) {
            let _ = fs::remove_file(spare);
        }
    }

    /// Makes `path` hold `bytes` and then padding, in one step, with no new room on the disk.
    pub fn swap_in(&self, path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
        let [first, second] = &self.0;
        let spare = if length(first) >= length(second) { first } else { second };
        let padding = length(spare).checked_sub(bytes.len() as u64);
        let padding = padding.ok_or(io::ErrorKind::StorageFull)?;
        let mut file = File::options().write(true).open(spare)?;
        file.set_permissions(Permissions::from_mode(mode))?;
        file.write_all(bytes)?;
        io::copy(&mut io::repeat(PADDING).take(padding), &mut file)?;
        file.sync_data()?;
        // An exchange fails if the route file is gone, or the file system does not support it.
        renameat_with(CWD, spare, CWD, path, RenameFlags::EXCHANGE)
            .or_else(|_| fs::rename(spare, path))
    }
}

fn length(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |it| it.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn routes_that_keep_growing_need_no_new_room() {
        let dir = tempfile::tempdir().unwrap();
        let (path, spares) =
            (dir.path().join("routes.yml"), SpareFiles::beside(&dir.path().join("new")));
        fs::write(&path, "x").unwrap();
        spares.reserve(1).unwrap();
        let used = || spares.0.iter().chain([&path]).map(|it| length(it)).sum::<u64>();
        let reserved = used();

        for size in [10, 20_000, 5, 30_000] {
            let routes = "x".repeat(size);
            spares.swap_in(&path, routes.as_bytes(), 0o644).unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap().trim_end(), routes);
            assert_eq!(used(), reserved);
        }
        let too_large = spares.swap_in(&path, &vec![b'x'; 300_000], 0o644);
        assert_eq!(too_large.unwrap_err().kind(), io::ErrorKind::StorageFull);
    }
}
