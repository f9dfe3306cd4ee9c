//! Reads the files that a user names. The path `-` stands for standard input.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result};
use nomadpaas_shared::text;

pub fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

pub fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    Ok(if is_stdin(path) { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
}

/// Reads a whole file as text. An error names the file.
pub fn read_file(path: &Path) -> Result<String> {
    let read = || read_text(open(path)?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Reads to the end, as UTF-8 or as the UTF-16 that a byte order mark announces.
pub fn read_text(mut reader: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes)?;
    Ok(text::decode(&bytes)?.into_owned())
}

/// Temporary files with `text` in UTF-8, and in each encoding that has a byte order mark.
#[cfg(test)]
pub fn in_each_encoding(text: &str) -> [tempfile::NamedTempFile; 4] {
    let marked = format!("\u{feff}{text}");
    let [little, big] = [u16::to_le_bytes, u16::to_be_bytes]
        .map(|to_bytes| marked.encode_utf16().flat_map(to_bytes).collect::<Vec<_>>());
    [text.as_bytes(), marked.as_bytes(), &little, &big].map(|bytes| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        file
    })
}

#[test]
fn a_byte_order_mark_changes_nothing_and_another_encoding_is_refused() {
    let pem = "subject=Société\r\n-----BEGIN CERTIFICATE-----\r\n";
    for file in in_each_encoding(pem) {
        assert_eq!(read_file(file.path()).unwrap(), pem);
    }
    assert!(read_text(&b"Soci\xe9t\xe9"[..]).unwrap_err().to_string().contains("UTF-8"));
}
