//! Reads the examples out of the manual, for the tests that run them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// A fenced block of code.
pub struct Example {
    pub language: String,
    pub text: String,
    /// Its file and line, for error messages.
    pub place: String,
}

/// The files at any depth under `folder`. All paths here are relative to the repository's root.
pub fn files(folder: &str, extension: &str) -> Result<Vec<PathBuf>> {
    let (mut files, mut folders) = (Vec::new(), vec![Path::new(ROOT).join(folder)]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            if path.is_dir() {
                folders.push(path);
            } else if path.extension() == Some(extension.as_ref()) {
                files.push(path.strip_prefix(ROOT)?.to_owned());
            }
        }
    }
    Ok(files)
}

pub fn read(file: impl AsRef<Path>) -> Result<String> {
    let path = Path::new(ROOT).join(file);
    fs::read_to_string(&path).with_context(|| format!("read {}", path.display()))
}

pub fn examples(page: impl AsRef<Path>) -> Result<Vec<Example>> {
    let (name, source) = (page.as_ref().display(), read(&page)?);
    let (mut events, mut examples) = (Parser::new(&source).into_offset_iter(), Vec::new());
    while let Some((event, range)) = events.next() {
        if let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) = event {
            let text = events.by_ref().map_while(|(event, _)| match event {
                Event::Text(text) => Some(text.into_string()),
                _ => None,
            });
            let place = format!("{name}:{}", source[..range.start].lines().count() + 1);
            examples.push(Example {
                language: language.into_string(),
                text: text.collect(),
                place,
            });
        }
    }
    Ok(examples)
}
