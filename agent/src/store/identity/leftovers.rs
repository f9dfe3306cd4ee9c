//! Deletes what an earlier agent left in a data directory, before a new one joins.
//!
//! A machine image often carries such files. None of them may pass into the new agent: a key would
//! be shared with every machine from that image, and a ledger may be another cluster's.

use std::path::Path;
use std::{fs, io};

use anyhow::Context;

use super::machine::Machine;
use super::{ENROLMENT_FILE, KEYRING_FILE, Key, Keyring};
use crate::store::{data_dir, journal};

/// What to delete is listed by name, since the directory may also hold the operator's own files.
const FOLDERS: [&str; 2] = ["ledger", "certificates"];
const FILES: [&str; 3] = ["charter.json", "records.json", "binding.json"];

/// Returns the keyring to join with. An existing key is reused only if this machine made it, since
/// it last booted, for a join that was interrupted.
pub fn keyring_for_joining(dir: &Path) -> anyhow::Result<Keyring> {
    let path = dir.join(KEYRING_FILE);
    let has_run = FOLDERS.iter().any(|folder| dir.join(folder).exists());
    match Keyring::open(path.clone())? {
        Some(left) if left.is_fresh() && !has_run => return Ok(left),
        // Delete only another machine's journal. This one's may have events that the hub lacks.
        Some(left) if left.machine().is_some_and(|it| it != Machine::this()) => {
            data_dir::remove(&dir.join(journal::FILE))?;
        }
        _ => {}
    }
    clear(dir)?;
    Keyring::create(path)
}

/// Deletes the earlier agent's identity and data, and starts a keyring with `key`.
pub fn replace(dir: &Path, key: Key) -> anyhow::Result<Keyring> {
    data_dir::remove(&dir.join(ENROLMENT_FILE))?;
    data_dir::remove(&dir.join(journal::FILE))?;
    clear(dir)?;
    Keyring::with_key(dir.join(KEYRING_FILE), key)
}

fn clear(dir: &Path) -> anyhow::Result<()> {
    for path in FOLDERS.map(|folder| dir.join(folder)) {
        match fs::remove_dir_all(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            removed => removed.with_context(|| format!("cannot delete {}", path.display()))?,
        }
    }
    FILES.iter().try_for_each(|file| data_dir::remove(&dir.join(file)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_used_again_only_for_a_join_that_was_cut_short_on_this_machine() {
        let dir = tempfile::tempdir().unwrap();
        let (dir, file) = (dir.path(), dir.path().join(KEYRING_FILE));
        let key = || keyring_for_joining(dir).unwrap().key();
        let first = key();
        assert!(key() == first);

        let carried =
            fs::read_to_string(&file).unwrap().replace(r#""host":""#, r#""host":"image-"#);
        fs::write(&file, carried).unwrap();
        let second = key();
        assert!(second != first);

        fs::create_dir(dir.join("ledger")).unwrap();
        for name in ["binding.json", "agent.toml"] {
            fs::write(dir.join(name), "").unwrap();
        }
        assert!(key() != second);
        let exists = ["ledger", "binding.json", "agent.toml"].map(|it| dir.join(it).exists());
        assert_eq!(exists, [false, false, true]);
    }
}
