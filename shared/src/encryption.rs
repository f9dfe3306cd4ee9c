//! Encrypts secrets, certificates and documents for storage, with AES-256-GCM and key rotation.
//!
//! Start at [`EncryptionKey`]. This module uses `model`, `format` and `tls::Epoch`.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::hmac;
use serde::{Deserialize, Serialize};

use crate::format::Stored;
use crate::model::encrypted::{Confidential, Encrypted};
use crate::model::{Blob, Generation};
use crate::tls::Epoch;

/// Key material, which can be stored and sent but not printed.
#[derive(derive_more::Debug, Clone, PartialEq, Serialize, Deserialize)]
#[debug("Seed(..)")]
pub struct Seed(#[serde(with = "hex")] pub [u8; 32]);

/// Identifies a key that a rotation made. A later key has a greater id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct KeyId {
    /// The hub's CA at the time.
    pub epoch: Epoch,
    /// Generations follow the clock, so a restored hub never uses an id for a second time.
    pub generation: Generation,
}

/// An encryption key and those that have replaced it. It encrypts with the newest, and decrypts
/// with any.
///
/// Ciphertext from a later key starts with a label that names the key. Only the first key is
/// serialized, and clones share the later ones.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct EncryptionKey {
    first: Seed,
    #[serde(skip)]
    later: Arc<RwLock<BTreeMap<KeyId, Seed>>>,
}

impl EncryptionKey {
    pub fn new(key: &[u8; 32]) -> Self {
        Self { first: Seed(*key), later: Arc::default() }
    }

    /// A copy with only the first key. A later [`Self::add`] on `self` does not affect it.
    #[must_use]
    pub fn first(&self) -> Self {
        Self::new(&self.first.0)
    }

    pub fn add(&self, keys: impl IntoIterator<Item = (KeyId, Seed)>) {
        self.later.write().unwrap_or_else(PoisonError::into_inner).extend(keys);
    }

    /// `None` until the first key has been replaced.
    pub fn newest(&self) -> Option<KeyId> {
        self.later().keys().next_back().copied()
    }

    /// The key that encrypted a value. `None` for the first key, and for an unrelated one.
    pub fn id_of(&self, encrypted: &Blob) -> Option<KeyId> {
        self.split_label(encrypted).map(|(id, _)| id)
    }

    /// Whether a value was encrypted after a rotation that this key does not have yet. Such a value
    /// cannot be decrypted, but is not damaged.
    pub fn is_behind(&self, encrypted: &Blob) -> bool {
        self.id_of(encrypted) > self.newest()
    }

    /// Encrypts `value` with `owner` as associated data, so that decrypting takes the same `owner`.
    pub fn encrypt(&self, owner: impl fmt::Display, value: &impl Stored) -> Blob {
        self.encrypt_bytes(&owner.to_string(), value.encode())
    }

    pub fn decrypt<T: Stored>(&self, owner: impl fmt::Display, encrypted: &Blob) -> Option<T> {
        T::decode(&self.decrypt_bytes(&owner.to_string(), encrypted)?).ok()
    }

    /// Encrypts a value again with the newest key. `None` if it cannot be decrypted.
    pub fn renew(&self, owner: &str, encrypted: &Blob) -> Option<Blob> {
        Some(self.encrypt_bytes(owner, self.decrypt_bytes(owner, encrypted)?))
    }

    fn encrypt_bytes(&self, owner: &str, mut bytes: Vec<u8>) -> Blob {
        let later = self.later();
        let (label, key) = match later.last_key_value() {
            Some((id, key)) => (self.label(*id), key),
            None => (Vec::new(), &self.first),
        };
        let nonce = cipher(key)
            .seal_in_place_append_tag(Aad::from(owner), &mut bytes)
            .expect("a stored value is far below the cipher's limit");
        Blob([&label[..], &bytes, nonce.as_ref()].concat())
    }

    fn decrypt_bytes(&self, owner: &str, encrypted: &Blob) -> Option<Vec<u8>> {
        let (cipher, bytes) = match self.split_label(encrypted) {
            Some((id, rest)) => (cipher(self.later().get(&id)?), rest),
            None => (cipher(&self.first), &encrypted.0[..]),
        };
        let (bytes, nonce) = bytes.split_last_chunk::<NONCE_LEN>()?;
        let mut bytes = bytes.to_vec();
        Some(cipher.open_in_place(Nonce::from(nonce), Aad::from(owner), &mut bytes).ok()?.to_vec())
    }

    fn label(&self, KeyId { epoch, generation }: KeyId) -> Vec<u8> {
        [&self.label_prefix()[..], &epoch.0.to_be_bytes(), &generation.0.to_be_bytes()].concat()
    }

    fn split_label<'a>(&self, encrypted: &'a Blob) -> Option<(KeyId, &'a [u8])> {
        let (epoch, rest) = encrypted.0.strip_prefix(&self.label_prefix())?.split_first_chunk()?;
        let (generation, rest) = rest.split_first_chunk()?;
        let (epoch, generation) = (u32::from_be_bytes(*epoch), u64::from_be_bytes(*generation));
        Some((KeyId { epoch: Epoch(epoch), generation: Generation(generation) }, rest))
    }

    /// The start of each label. It tells this key's successors from another cluster's or hub's.
    fn label_prefix(&self) -> [u8; 8] {
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &self.first.0), b"label");
        *tag.as_ref().first_chunk().expect("SHA-256 yields 32 bytes")
    }

    fn later(&self) -> RwLockReadGuard<'_, BTreeMap<KeyId, Seed>> {
        self.later.read().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<Id: Confidential> Encrypted<Id> {
    pub fn new(id: Id, content: &Id::Content, key: &EncryptionKey) -> Self {
        Self { content: key.encrypt(id.key(), content), id }
    }

    pub fn ciphertext(&self) -> &Blob {
        &self.content
    }

    pub fn decrypt(&self, key: &EncryptionKey) -> Option<Id::Content> {
        key.decrypt(self.id.key(), &self.content)
    }

    /// Encrypts the object for another key. If `from` cannot decrypt it, it stays as it is, and its
    /// reader reports the error.
    #[must_use]
    pub fn reencrypt(&self, from: &EncryptionKey, to: &EncryptionKey) -> Self {
        let reencrypt = |content| Self::new(self.id.clone(), &content, to);
        self.decrypt(from).map_or_else(|| self.clone(), reencrypt)
    }
}

fn cipher(key: &Seed) -> RandomizedNonceKey {
    RandomizedNonceKey::new(&AES_256_GCM, &key.0).expect("the key has 256 bits")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Hash;

    impl Stored for u8 {}

    #[test]
    fn a_value_decrypts_only_with_its_key_and_for_its_owner() {
        let key = EncryptionKey::new(&[1; 32]);
        let encrypted = key.encrypt("acme", &7);
        assert_eq!(key.decrypt::<u8>("acme", &encrypted), Some(7));
        assert_eq!(key.decrypt::<u8>("other", &encrypted), None);
        assert_eq!(EncryptionKey::new(&[2; 32]).decrypt::<u8>("acme", &encrypted), None);
        assert_eq!(format!("{:?}", key.first), "Seed(..)");
    }

    #[test]
    fn a_rotated_key_opens_what_is_old_and_the_old_key_knows_that_it_is_behind() {
        let (key, stranger) = (EncryptionKey::new(&[1; 32]), EncryptionKey::new(&[9; 32]));
        let (old, before) = (key.first(), key.encrypt("acme", &7));
        key.add([(KeyId { epoch: Epoch::FIRST, generation: Generation(5) }, Seed([2; 32]))]);
        let after = key.renew("acme", &before).unwrap();

        assert_eq!([&before, &after].map(|it| key.decrypt::<u8>("acme", it)), [Some(7); 2]);
        assert_eq!(old.decrypt::<u8>("acme", &after), None);
        assert!(old.is_behind(&after) && !old.is_behind(&before));
        assert!(!key.is_behind(&after) && !stranger.is_behind(&after));
        assert_eq!(Hash::of(&key), Hash::of(&Seed([1; 32])));
    }
}
