//! Encryption of what only the hub may read.

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use nomadpaas_shared::model::Blob;

pub struct SealingKey(RandomizedNonceKey);

impl SealingKey {
    pub fn new(key: &[u8; 32]) -> Self {
        Self(RandomizedNonceKey::new(&AES_256_GCM, key).expect("the key has 256 bits"))
    }

    /// Encrypts `bytes` so that they open only for the same `owner`.
    pub fn seal(&self, owner: &str, mut bytes: Vec<u8>) -> Blob {
        let nonce = self
            .0
            .seal_in_place_append_tag(Aad::from(owner), &mut bytes)
            .expect("a document is far below the cipher's limit");
        bytes.extend(nonce.as_ref());
        Blob(bytes)
    }

    pub fn open(&self, owner: &str, sealed: &Blob) -> Option<Vec<u8>> {
        let (bytes, nonce) = sealed.0.split_last_chunk::<NONCE_LEN>()?;
        let mut bytes = bytes.to_vec();
        let plain = self.0.open_in_place(Nonce::from(nonce), Aad::from(owner), &mut bytes).ok()?;
        Some(plain.to_vec())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sealed_bytes_open_only_for_their_owner() {
        let key = SealingKey::new(&[1; 32]);
        let sealed = key.seal("acme", b"text".to_vec());
        assert_eq!(key.open("acme", &sealed).unwrap(), b"text");
        assert_eq!(key.open("other", &sealed), None);
        assert_eq!(SealingKey::new(&[2; 32]).open("acme", &sealed), None);
    }
}
