//! Reads the files that settings come from, and notices when they change.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use nomadpaas_shared::text;
use serde::de::DeserializeOwned;

/// Many times a system's whole bundle of root certificates.
const MAX_BYTES: usize = 4 << 20;

/// Keeps a hash of each file as it was read, so that no later change is missed.
#[derive(Default)]
pub struct Sources {
    /// The hash is `None` for a file that could not be read.
    seen: BTreeMap<PathBuf, Option<u64>>,
    hasher: RandomState,
    /// Set once the config file has had content. A blank file then counts as a failed write.
    refuses_blank: bool,
}

impl Sources {
    pub fn read(&mut self, path: &Path) -> io::Result<Vec<u8>> {
        let content = read(path);
        let hash = content.as_ref().ok().map(|bytes| self.hasher.hash_one(bytes));
        self.seen.entry(path.to_owned()).or_insert(hash);
        content
    }

    /// Starts tracking a file that other code is about to read, or a folder that it will list.
    pub fn note(&mut self, path: &Path) {
        let Ok(entries) = fs::read_dir(path) else { return drop(self.read(path)) };
        let names: BTreeSet<_> = entries.flatten().map(|entry| entry.file_name()).collect();
        self.seen.entry(path.to_owned()).or_insert(Some(self.hasher.hash_one(names)));
    }

    /// The settings in a TOML file, or the defaults if there is none.
    pub fn toml<T: DeserializeOwned + Default>(
        &mut self,
        path: Option<&Path>,
    ) -> anyhow::Result<T> {
        let Some(path) = path else { return Ok(T::default()) };
        let mut read = || {
            let bytes = self.read(path)?;
            let text = text::decode(&bytes)?;
            let is_blank = text.trim().is_empty();
            ensure!(
                !(is_blank && self.refuses_blank),
                "it is empty; if you meant to empty it, send SIGHUP to apply it"
            );
            self.refuses_blank = !is_blank;
            parse_toml(&text)
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Forgets the tracked files. Only a reload on `HUP` may accept a config that has become empty.
    pub(crate) fn begin_reload(&mut self, is_sighup: bool) {
        self.seen.clear();
        self.refuses_blank &= !is_sighup;
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.seen.keys().map(PathBuf::as_path)
    }

    /// Reads every tracked file again, and returns whether any has changed.
    pub(crate) fn refresh(&mut self) -> bool {
        let before = std::mem::take(&mut self.seen);
        for path in before.keys() {
            self.note(path);
        }
        self.seen != before
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe would wait for a writer, and a second read of one would find it empty.
    if !path.metadata()?.is_file() && path != Path::new("/dev/null") {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)? > MAX_BYTES {
        return Err(io::Error::other(format!("it is larger than {} MiB", MAX_BYTES >> 20)));
    }
    Ok(bytes)
}

/// Parses TOML. An error gives only the line's number, since the line may hold a secret.
pub fn parse_toml<T: DeserializeOwned>(text: &str) -> anyhow::Result<T> {
    toml::from_str(text).map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        anyhow!("line {}: {}", before.split('\n').count(), without_value(error.message()))
    })
}

/// Removes the value from serde's "invalid type" message. It may be a secret under the wrong key.
fn without_value(message: &str) -> String {
    let found = message.strip_prefix("invalid type: string ");
    match found.and_then(|rest| rest.rsplit_once(", expected ")) {
        Some((_, expected)) => format!("invalid type: string, expected {expected}"),
        None => message.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[derive(Debug, Default, PartialEq, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    struct Settings {
        url: String,
        urls: Vec<String>,
    }

    fn load(bytes: impl AsRef<[u8]>) -> Result<Settings, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, bytes).unwrap();
        Sources::default().toml(Some(file.path())).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn a_mistake_gives_its_line_and_no_secret() {
        for line in
            ["ur = 'hunter2'", "url = 'hunter2", "url = hunter2", "urls = 'hunter2'", "hunter2"]
        {
            let error = load(format!("# one\r\n{line}\n")).unwrap_err();
            assert!(error.contains("line 2") && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_file_from_windows_is_read_or_refused_with_a_remedy() {
        assert_eq!(load("\u{feff}url = 'a'\r\n").unwrap(), load("url = 'a'").unwrap());
        let units = || "\u{feff}url = 'é'\r\n".encode_utf16();
        for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
            assert_eq!(load(units().flat_map(to_bytes).collect::<Vec<_>>()).unwrap().url, "é");
        }
        assert!(load(b"url = 'caf\xe9'").unwrap_err().contains("UTF-8"));
        assert!(load("#".repeat(MAX_BYTES + 1)).unwrap_err().contains("4 MiB"));
    }

    #[test]
    fn a_config_is_emptied_only_on_request() {
        let (file, mut sources) = (tempfile::NamedTempFile::new().unwrap(), Sources::default());
        for (text, is_sighup, is_taken) in [
            ("", false, true),
            ("url = 'a'", false, true),
            ("\n", false, false),
            ("", false, false),
            ("", true, true),
            ("", false, true),
        ] {
            fs::write(&file, text).unwrap();
            sources.begin_reload(is_sighup);
            assert_eq!(sources.toml::<Settings>(Some(file.path())).is_ok(), is_taken, "{text:?}");
        }
    }

    #[test]
    fn a_folder_has_changed_once_it_gains_a_file() {
        let (dir, mut sources) = (tempfile::tempdir().unwrap(), Sources::default());
        sources.note(dir.path());
        assert!(!sources.refresh());
        fs::write(dir.path().join("new-ca.pem"), "").unwrap();
        assert!(sources.refresh());
    }

    #[test]
    fn a_file_has_changed_once_it_appears_differs_or_goes() {
        let (dir, mut sources) = (tempfile::tempdir().unwrap(), Sources::default());
        let path = dir.path().join("token");
        sources.note(&path);
        for (content, is_change) in [("a", true), ("a", false), ("b", true)] {
            fs::write(&path, content).unwrap();
            assert_eq!(sources.refresh(), is_change, "{content}");
        }
        fs::remove_file(&path).unwrap();
        assert!(sources.refresh() && !sources.refresh());
    }
}
