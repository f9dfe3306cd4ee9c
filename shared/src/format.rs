//! Versioned JSON, so that a release can tell a newer release's data from damage.
//!
//! Every type that is stored implements [`Stored`]. This module uses no other.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    value: T,
}

/// A value that is stored as `{"format": N, "value": ...}`.
pub trait Stored: Serialize + DeserializeOwned {
    /// The format's version. Raise it when an older release would misread the value.
    const FORMAT: u32 = 1;

    /// The value as JSON, labelled with its format.
    fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(&Versioned { format: Self::FORMAT, value: self })
            .expect("stored types have string keys")
    }

    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let Versioned::<&RawValue> { format, value } = serde_json::from_slice(bytes)?;
        if format > Self::FORMAT {
            return Err(DecodeError::Newer { found: format, known: Self::FORMAT });
        }
        Ok(serde_json::from_str(value.get())?)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("a newer release wrote it (format {found}; this release reads up to {known})")]
    Newer { found: u32, known: u32 },
    #[error("it is damaged ({0})")]
    Damaged(serde_json::Error),
}

impl From<serde_json::Error> for DecodeError {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Note(String);

    impl Stored for Note {}

    #[test]
    fn a_value_is_stored_beside_its_format() {
        let bytes = Note("hi".into()).encode();
        assert_eq!(bytes, br#"{"format":1,"value":"hi"}"#);
        assert_eq!(Note::decode(&bytes).unwrap(), Note("hi".into()));
    }

    #[test]
    fn a_newer_format_is_told_apart_from_damage() {
        let newer = Note::decode(br#"{"format":2,"value":{"other":"shape"}}"#);
        assert!(matches!(newer, Err(DecodeError::Newer { found: 2, known: 1 })));
        assert!(matches!(Note::decode(br#"{"format":1,"val"#), Err(DecodeError::Damaged(_))));
    }
}
