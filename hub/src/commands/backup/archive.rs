//! The backup file: a store's entries, in a form that belongs to no one kind of store.
//!
//! It has three lines: [`MAGIC`], a [`Header`] with a length and a checksum, and the [`Archive`].

use chrono::{DateTime, Utc};
use nomadpaas_shared::format::{DecodeError, Stored};
use nomadpaas_shared::model::{Blob, Hash};
use serde::{Deserialize, Serialize};

use crate::model::Entry;

pub const MAGIC: &[u8] = b"NomadPaaS hub backup\n";

#[derive(Serialize, Deserialize)]
struct Header {
    bytes: usize,
    sha256: Hash,
}

impl Stored for Header {
    /// The format version of the whole file.
    const FORMAT: u32 = 1;
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Archive {
    pub taken_at: DateTime<Utc>,
    entries: Vec<(String, Blob)>,
}

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it is not a backup of a NomadPaaS hub")]
    Foreign,
    #[error("it is cut short")]
    Truncated,
    #[error("it is damaged (its checksum does not match)")]
    Checksum,
    #[error(transparent)]
    Decode(#[from] DecodeError),
}

impl Archive {
    pub fn new(entries: Vec<Entry>, taken_at: DateTime<Utc>) -> Self {
        let entries = entries.into_iter().map(|Entry { key, value }| (key, Blob(value)));
        Self { taken_at, entries: entries.collect() }
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        self.entries.iter().map(|(key, value)| Entry { key: key.clone(), value: value.0.clone() })
    }

    pub fn encode(&self) -> Vec<u8> {
        let body = serde_json::to_vec(self).expect("an archive holds no map");
        let header = Header { bytes: body.len(), sha256: Hash::of_bytes(&body) };
        [MAGIC, &header.encode(), b"\n", &body].concat()
    }

    pub fn decode(file: &[u8]) -> Result<Self, Unreadable> {
        let rest = file.strip_prefix(MAGIC).ok_or(if MAGIC.starts_with(file) {
            Unreadable::Truncated
        } else {
            Unreadable::Foreign
        })?;
        let end = rest.iter().position(|byte| *byte == b'\n').ok_or(Unreadable::Truncated)?;
        let (header, body) = (Header::decode(&rest[..end])?, &rest[end + 1..]);
        if body.len() < header.bytes {
            return Err(Unreadable::Truncated);
        }
        if body.len() > header.bytes || Hash::of_bytes(body) != header.sha256 {
            return Err(Unreadable::Checksum);
        }
        Ok(serde_json::from_slice(body).map_err(DecodeError::from)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn archive() -> Archive {
        let entry = Entry { key: "a\n\"b".into(), value: vec![0, 255, b'\n'] };
        Archive::new(vec![entry], DateTime::UNIX_EPOCH)
    }

    #[test]
    fn any_key_and_value_come_back() {
        assert_eq!(Archive::decode(&archive().encode()).unwrap(), archive());
    }

    #[test]
    fn a_file_cut_anywhere_is_refused_as_cut_short() {
        let file = archive().encode();
        for length in 0..file.len() {
            let verdict = Archive::decode(&file[..length]);
            assert!(matches!(verdict, Err(Unreadable::Truncated)), "{length}: {verdict:?}");
        }
    }

    #[test]
    fn no_flipped_bit_changes_what_is_read() {
        let file = archive().encode();
        for bit in 0..file.len() * 8 {
            let mut damaged = file.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(Archive::decode(&damaged).ok().is_none_or(|it| it == archive()), "{bit}");
        }
    }

    #[test]
    fn a_newer_format_is_named() {
        let file = [MAGIC, b"{\"format\":2,\"value\":0}\n"].concat();
        assert!(Archive::decode(&file).unwrap_err().to_string().contains("a newer release"));
    }
}
