//! The file in which contexts are saved.

use std::collections::BTreeMap;
use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt as _};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, ensure};
use atomic_write_file::AtomicWriteFile;
use atomic_write_file::unix::OpenOptionsExt as _;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Context, variable};
use crate::hub::Address;
use crate::input;
use crate::terminal::human;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Contexts {
    format: u32,
    pub current: Option<String>,
    #[allow(clippy::struct_field_names, reason = "it is the table's name in the file")]
    pub contexts: BTreeMap<String, Context>,
}

impl Default for Contexts {
    fn default() -> Self {
        Self { format: FORMAT, current: None, contexts: BTreeMap::new() }
    }
}

impl Contexts {
    fn path() -> Option<PathBuf> {
        let path = |name| variable(name).map(PathBuf::from);
        let folder = path("XDG_CONFIG_HOME").or_else(|| Some(path("HOME")?.join(".config")));
        path("NOMADPAAS_CONFIG").or_else(|| Some(folder?.join("nomadpaas/config.toml")))
    }

    pub fn load() -> Result<Self> {
        Self::path().map_or_else(|| Ok(Self::default()), |path| Self::read(&path))
    }

    fn read(path: &Path) -> Result<Self> {
        let read = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(error.into()),
            Ok(file) => input::read_text(file).and_then(|text| Self::parse(&text)),
        };
        read.with_context(|| format!("cannot read {}", path.display()))
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Label {
            #[serde(default)]
            format: u32,
        }
        let Label { format } = from_toml(text)?;
        ensure!(
            format <= FORMAT,
            "a newer release wrote it (format {format}); upgrade the nomadpaas command"
        );
        let saved: Self = from_toml(text)?;
        if let Some(name) = &saved.current {
            saved.get(name).context("`current` is wrong")?;
        }
        Ok(saved)
    }

    /// Writes the file, and returns its path.
    pub fn save(&self) -> Result<PathBuf> {
        let path = Self::path().context("cannot save the context: set HOME or NOMADPAAS_CONFIG")?;
        write_privately(&path, &toml::to_string(self)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    pub fn current(&self) -> Option<&Context> {
        self.contexts.get(self.current.as_ref()?)
    }

    /// The name of the saved context for this hub, or else an unused name.
    pub fn name_for(&self, address: &Address) -> String {
        let mut names = self.current.iter().chain(self.contexts.keys());
        let known = names.find(|name| self.get(name).is_ok_and(|it| it.address == *address));
        known.cloned().unwrap_or_else(|| {
            let host = if address.is_loopback() { "local" } else { address.host() };
            let numbered = (2..=self.contexts.len() + 1).map(|number| format!("{host}-{number}"));
            let mut names = [host.to_owned()].into_iter().chain(numbered);
            names.find(|name| !self.contexts.contains_key(name)).expect("one more than there are")
        })
    }

    pub fn get(&self, name: &str) -> Result<&Context> {
        self.contexts.get(name).with_context(|| match human::list(self.contexts.keys()) {
            none if none.is_empty() => format!("there is no context {name}; run `nomadpaas login`"),
            known => format!("there is no context {name}, only {known}"),
        })
    }
}

/// Parses TOML. An error gives only the line's number, since the line may hold a token.
fn from_toml<T: DeserializeOwned>(text: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        anyhow!("line {}: {}", before.split('\n').count(), error.message())
    })
}

fn write_privately(path: &Path, text: &str) -> io::Result<()> {
    // Resolves a symlink first, so that a link into someone's dotfiles is not replaced by a file.
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    let mut file = AtomicWriteFile::options().preserve_mode(false).mode(0o600).open(path)?;
    file.write_all(text.as_bytes())?;
    file.commit()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(text: &str) -> String {
        Contexts::parse(text).err().unwrap().to_string()
    }

    #[test]
    fn a_byte_order_mark_changes_nothing() {
        let text = "current = 'é'\r\ncontexts.'é' = { address = 'hub.example', token = 't' }\r\n";
        for file in input::in_each_encoding(text) {
            let saved = Contexts::read(file.path()).unwrap();
            assert_eq!(saved.current().unwrap().token.as_deref(), Some("t"));
        }
    }

    #[test]
    fn a_damaged_file_is_located_and_not_quoted() {
        let said = error("format = 1\n[contexts.work]\ntoken = \"npk_secret\n");
        assert!(said.starts_with("line 3: ") && !said.contains("npk_secret"), "{said}");
    }

    #[test]
    fn a_current_context_that_is_missing_does_not_become_the_default_hub() {
        assert_eq!(error("current = \"work\""), "`current` is wrong");
    }

    #[test]
    fn a_newer_file_is_told_apart_from_damage() {
        let expected = "a newer release wrote it (format 2); upgrade the nomadpaas command";
        assert_eq!(error("format = 2\nhubs = []"), expected);
    }
}
