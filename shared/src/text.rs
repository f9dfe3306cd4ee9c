//! Turns the bytes of a file or a request into text. Use [`decode`] for all text that users supply.

use std::borrow::Cow;

/// The bytes are neither UTF-8 nor UTF-16 with a byte order mark.
#[derive(Debug, thiserror::Error)]
#[error("this is not UTF-8 or UTF-16 text; save the file as UTF-8")]
pub struct NotText {
    /// The line of the first character that could not be read, counted from 1.
    pub line: usize,
}

/// Reads UTF-8, or UTF-16 if a byte order mark says so. The mark is not part of the result.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, NotText> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let readable = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
        return Err(NotText { line: readable.split('\n').count() });
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_chooses_the_encoding_and_is_dropped() {
        let units = || "\u{feff}é🚀".encode_utf16();
        let little: Vec<_> = units().flat_map(u16::to_le_bytes).collect();
        let big: Vec<_> = units().flat_map(u16::to_be_bytes).collect();
        for bytes in ["é🚀".as_bytes(), "\u{feff}é🚀".as_bytes(), &little, &big] {
            assert_eq!(decode(bytes).unwrap(), "é🚀");
        }
    }

    #[test]
    fn other_bytes_are_refused_with_their_line() {
        assert_eq!(decode(b"one\ntwo\ncaf\xe9\n").unwrap_err().line, 3);
    }
}
