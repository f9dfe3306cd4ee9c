//! Prepares a file's bytes for the YAML parser: decodes them, and makes every line end `\n`.

use serde::de::IgnoredAny;

use crate::oam::{Diagnostic, MAX_DOCUMENT_BYTES};
use crate::text::{self, NotText};

pub(super) fn decode(bytes: &[u8]) -> Result<String, Diagnostic> {
    if bytes.len() > MAX_DOCUMENT_BYTES {
        let limit = MAX_DOCUMENT_BYTES / 1024;
        return Err(Diagnostic::at_line(1, format!("the file is over {limit} KiB; split it")));
    }
    let text = text::decode(bytes).map_err(|error| not_text(&error))?;
    // Files that were joined with `---` between them each bring their own byte order mark.
    let text = text.replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n");
    // UTF-16 without a byte order mark passes for UTF-8 that is full of NULs. The parser would
    // refuse it too, but without naming the remedy.
    if let Some((before, _)) = text.split_once('\0') {
        return Err(not_text(&NotText { line: before.split('\n').count() }));
    }
    let is_json = serde_json::from_str::<IgnoredAny>(&text).is_ok();
    Ok(if is_json { join_surrogates(&text) } else { text })
}

fn not_text(error: &NotText) -> Diagnostic {
    Diagnostic::at_line(u32::try_from(error.line).unwrap_or(u32::MAX), error.to_string())
}

/// Replaces each escaped surrogate pair, such as `\ud83c\udf89`, with its character. JSON writers
/// escape emoji that way, and the YAML parser refuses it.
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
