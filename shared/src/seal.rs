//! Encryption of what is secret, wherever it is stored.

use std::fmt;

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use serde::{Deserialize, Serialize};

use crate::format::Stored;
use crate::model::Blob;

/// Key material, which can be stored and sent but not printed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Seed(#[serde(with = "hex")] pub [u8; 32]);

impl fmt::Debug for Seed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Seed(..)")
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SealingKey(Seed);

impl SealingKey {
    pub fn new(key: &[u8; 32]) -> Self {
        Self(Seed(*key))
    }

    /// Encrypts `value` so that it opens only for the same `owner`.
    pub fn seal(&self, owner: impl fmt::Display, value: &impl Stored) -> Blob {
        let mut bytes = value.encode();
        let nonce = self
            .cipher()
            .seal_in_place_append_tag(Aad::from(owner.to_string()), &mut bytes)
            .expect("a stored value is far below the cipher's limit");
        bytes.extend(nonce.as_ref());
        Blob(bytes)
    }

    pub fn open<T: Stored>(&self, owner: impl fmt::Display, sealed: &Blob) -> Option<T> {
        let (bytes, nonce) = sealed.0.split_last_chunk::<NONCE_LEN>()?;
        let (mut bytes, owner) = (bytes.to_vec(), Aad::from(owner.to_string()));
        T::decode(self.cipher().open_in_place(Nonce::from(nonce), owner, &mut bytes).ok()?).ok()
    }

    fn cipher(&self) -> RandomizedNonceKey {
        RandomizedNonceKey::new(&AES_256_GCM, &self.0.0).expect("the key has 256 bits")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Stored for u8 {
        const FORMAT: u32 = 1;
    }

    #[test]
    fn a_sealed_value_opens_only_with_its_key_and_for_its_owner() {
        let key = SealingKey::new(&[1; 32]);
        let sealed = key.seal("acme", &7);
        assert_eq!(key.open::<u8>("acme", &sealed), Some(7));
        assert_eq!(key.open::<u8>("other", &sealed), None);
        assert_eq!(SealingKey::new(&[2; 32]).open::<u8>("acme", &sealed), None);
        assert_eq!(format!("{key:?}"), "SealingKey(Seed(..))");
    }
}
