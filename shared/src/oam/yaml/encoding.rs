//! Bytes as editors and shells save them, turned into text with `\n` for line ends.

use serde::de::IgnoredAny;

use crate::oam::{Diagnostic, MAX_DOCUMENT_BYTES};

pub(super) fn decode(bytes: &[u8]) -> Result<String, Diagnostic> {
    if bytes.len() > MAX_DOCUMENT_BYTES {
        let limit = MAX_DOCUMENT_BYTES / 1024;
        return Err(Diagnostic::at_line(1, format!("the file is over {limit} KiB; split it")));
    }
    // YAML starts with a byte order mark or an ASCII character, and either gives UTF-16 away.
    let text = match bytes {
        [0xff, 0xfe, ..] | [_, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, _, ..] => utf16(bytes, u16::from_be_bytes),
        _ => utf8(bytes),
    }?;
    // Joining files leaves a byte order mark at the start of each.
    let text = text.replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n");
    // The parser would take a NUL for the end of the file.
    if let Some(position) = text.find('\0') {
        return Err(not_text(&text[..position]));
    }
    let text = text.trim_start_matches('\u{feff}');
    let is_json = serde_json::from_str::<IgnoredAny>(text).is_ok();
    Ok(if is_json { join_surrogates(text) } else { text.to_owned() })
}

/// JSON escapes an emoji as two halves, and that is the one thing in it that YAML cannot read.
fn join_surrogates(json: &str) -> String {
    const PAIR: usize = r"\ud83c\udf89".len();

    let (mut joined, mut rest) = (String::new(), json);
    while let Some(start) = rest.find('\\') {
        let (before, escape) = rest.split_at(start);
        joined.push_str(before);
        let pair =
            escape.get(..PAIR).and_then(|it| serde_json::from_str(&format!("\"{it}\"")).ok());
        rest = if let Some(character) = pair {
            joined.push(character);
            &escape[PAIR..]
        } else {
            // In valid JSON, an ASCII character follows every backslash.
            let (short, after) = escape.split_at(2);
            joined.push_str(short);
            after
        };
    }
    joined + rest
}

fn utf8(bytes: &[u8]) -> Result<String, Diagnostic> {
    match bytes.utf8_chunks().next() {
        Some(chunk) if !chunk.invalid().is_empty() => Err(not_text(chunk.valid())),
        chunk => Ok(chunk.map(|chunk| chunk.valid().to_owned()).unwrap_or_default()),
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Diagnostic> {
    let (pairs, rest) = bytes.as_chunks();
    let mut text = String::new();
    for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(decoded.map_err(|_| not_text(&text))?);
    }
    if rest.is_empty() { Ok(text) } else { Err(not_text(&text)) }
}

fn not_text(before: &str) -> Diagnostic {
    let line = u32::try_from(before.split('\n').count()).unwrap_or(u32::MAX);
    Diagnostic::at_line(line, "this is not UTF-8 or UTF-16 text; save the file as UTF-8")
}
