//! Replacing a file that another program is watching.

use std::fs::{self, File, Permissions};
use std::io::ErrorKind::{QuotaExceeded, StorageFull};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

use super::spare_files::{PADDING, SpareFiles};

/// The subfolder for temporary files. One beside the route file would trigger a reload, and Traefik
/// would throttle the real change. It does not watch subfolders.
const STAGING: &str = ".nomadpaas";

/// Atomically replaces the content of `path` with `bytes`, unless it is the same already.
pub fn replace(path: &Path, bytes: &[u8], mode: u32) -> anyhow::Result<()> {
    let staging = path.with_file_name(STAGING);
    // Traefik reads subfolders when it reloads, but only the files that end in .yml.
    let staged = staging.join(path.file_name().unwrap_or_default()).with_added_extension("new");
    let spares = SpareFiles::beside(&staged);
    let write = || -> io::Result<()> {
        fs::create_dir_all(&staging)?;
        // Delete any file that a crash left here, since its mode may let others read it.
        let _ = fs::remove_file(&staged);
        let mut file = File::options().write(true).create_new(true).mode(mode).open(&staged)?;
        file.set_permissions(Permissions::from_mode(mode))?;
        file.write_all(bytes)?;
        file.sync_data()?;
        fs::rename(&staged, path)
    };
    if !holds(path, bytes) {
        let written = match write() {
            Err(error) if matches!(error.kind(), StorageFull | QuotaExceeded) => {
                let _ = fs::remove_file(&staged);
                spares.swap_in(path, bytes, mode)
            }
            written => written.inspect(|()| spares.discard_used()),
        };
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    if let Err(error) = fs::create_dir_all(&staging).and_then(|()| spares.reserve(bytes.len())) {
        tracing::debug!("cannot reserve room for {}: {error}", path.display());
    }
    Ok(())
}

fn holds(path: &Path, bytes: &[u8]) -> bool {
    let is_padding = |rest: &[u8]| rest.iter().all(|it| *it == PADDING);
    fs::read(path).is_ok_and(|current| current.strip_prefix(bytes).is_some_and(is_padding))
}

/// Signals `file_changed` when `path` is changed or removed, for as long as the watcher lives.
pub fn watch(path: &Path, file_changed: Arc<Notify>) -> notify::Result<RecommendedWatcher> {
    let name = path.file_name().unwrap_or_default().to_owned();
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        let is_relevant = |event: notify::Event| {
            !matches!(event.kind, EventKind::Access(_))
                && event.paths.iter().any(|it| it.ends_with(&name))
        };
        if event.map_or(true, is_relevant) {
            file_changed.notify_one();
        }
    })?;
    // A watch on the file itself would end with the first rename.
    watcher.watch(path.parent().unwrap_or(path), RecursiveMode::NonRecursive)?;
    Ok(watcher)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;
    use crate::store::crashes;

    #[test]
    fn only_a_change_replaces_the_file_and_nothing_else_appears_beside_it() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("dynamic/routes.yml");
        let inode_after = |bytes: &[u8]| {
            replace(&path, bytes, 0o644).map(|()| path.metadata().unwrap().ino()).unwrap()
        };

        let first = inode_after(b"one");
        assert_eq!(inode_after(b"one"), first);
        assert_ne!(inode_after(b"two"), first);

        let mut names: Vec<_> = fs::read_dir(dir.path().join("dynamic"))
            .unwrap()
            .map(|it| it.unwrap().file_name())
            .collect();
        names.sort();
        assert_eq!(names, [STAGING, "routes.yml"]);
    }

    #[test]
    fn a_kill_at_any_point_leaves_the_old_routes_or_the_new() {
        // Every line names its step, and each file is many writes' worth of pages.
        let routes = |step: u64| format!("{step}\n").repeat(50_000);
        crashes::kill_while_writing(
            "node::edge::file::tests::a_kill_at_any_point_leaves_the_old_routes_or_the_new",
            |dir, step| replace(&dir.join("routes.yml"), routes(step).as_bytes(), 0o644).unwrap(),
            |dir, done| {
                let found = fs::read_to_string(dir.join("routes.yml")).unwrap();
                assert!(found == routes(done) || found == routes(done + 1), "torn after {done}");
                assert_eq!(fs::read_dir(dir).unwrap().count(), 2, "something is beside the file");
            },
        );
    }
}
