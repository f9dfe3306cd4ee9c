//! Content hashes.

use aws_lc_rs::digest::{SHA256, digest};
use derive_more::{Debug, Display};
use serde::{Deserialize, Serialize};

/// A SHA-256 digest, written in hexadecimal. `{:.12}` writes its first 12 digits, which stored
/// names rely on.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display,
)]
#[debug("Hash({:.12})", self)]
#[display("{}", hex::encode(_0))]
pub struct Hash(#[serde(with = "hex")] [u8; 32]);

impl Hash {
    pub fn of_bytes(bytes: impl AsRef<[u8]>) -> Self {
        let mut hash = [0; 32];
        hash.copy_from_slice(digest(&SHA256, bytes.as_ref()).as_ref());
        Self(hash)
    }

    /// Hashes `value`'s JSON, which is stable as long as its maps are ordered.
    pub fn of(value: &impl Serialize) -> Self {
        Self::of_bytes(serde_json::to_vec(value).expect("model types have string keys"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_precision_shortens_the_digits() {
        assert_eq!(format!("{:.8}", Hash::of_bytes("")), "e3b0c442");
    }
}
