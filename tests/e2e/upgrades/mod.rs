//! What each release stored and sent, which every later one must still read.
//!
//! `tests/fixtures` has a folder for each release, which [`record`] wrote. The checks of the API
//! and of the messages need no lab, so they are in [`crate::no_lab`].

mod live;
mod record;
mod self_service;
mod skew;
mod stored;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The folder of one release's fixtures.
pub struct Release(PathBuf);

impl Release {
    pub fn all() -> Result<Vec<Self>> {
        let folders = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures"))?;
        let mut paths = folders.map(|it| Ok(it?.path())).collect::<Result<Vec<_>>>()?;
        paths.retain(|path| path.is_dir());
        paths.sort();
        ensure!(!paths.is_empty(), "there are no fixtures; `make fixtures` writes them");
        Ok(paths.into_iter().map(Self).collect())
    }

    pub fn name(&self) -> String {
        self.0.file_name().unwrap_or_default().display().to_string()
    }

    pub fn read<T: DeserializeOwned>(&self, file: &str) -> Result<T> {
        let path = self.0.join(file);
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(&path)?)?);
        read().with_context(|| format!("read {}", path.display()))
    }

    /// Gives each member of the object a line, which keeps both the file and its diffs short.
    fn write(&self, file: &str, object: &Value) -> Result<()> {
        let members = object.as_object().context("not an object")?.iter();
        let lines: Vec<_> =
            members.map(|(key, it)| format!("{}:{it}", Value::from(&**key))).collect();
        Ok(fs::write(self.0.join(file), format!("{{\n{}\n}}\n", lines.join(",\n")))?)
    }
}

/// Whether `new` has all that `old` had. It may have more.
pub fn covers(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(key, old)| covers(new.get(key).unwrap_or(&Value::Null), old))
        }
        (Value::Array(new), Value::Array(old)) => {
            old.iter().all(|old| new.iter().any(|new| covers(new, old)))
        }
        _ => new == old,
    }
}

/// Copies the files under a folder, and leaves out sockets.
fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (kind, target) = (entry.file_type()?, to.join(entry.file_name()));
        if kind.is_dir() {
            copy_tree(&entry.path(), &target)?;
        } else if kind.is_file() {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}
