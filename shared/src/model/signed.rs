//! The hub's signature on an intent.
//!
//! An intent travels from the hub to an agent, to its disk, through the cluster to its peers, and
//! back to a restored hub. The signature lets each of them trust it however it arrived.

use std::sync::Arc;

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::intent::{Body, Intent};
use super::{Blob, Generation};
use crate::format::{DecodeError, Stored};

/// A signed intent whose signature is not yet checked. Clones share the bytes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Envelope {
    intent: Arc<RawValue>,
    signature: Blob,
}

impl Envelope {
    /// An envelope is kept in one Consul value, which holds 512 KiB; this leaves room to wrap it.
    pub const MAX_BYTES: usize = 500 * 1024;

    pub fn size(&self) -> usize {
        self.as_json().len()
    }

    /// The exact JSON that the hub signed.
    pub fn as_json(&self) -> &str {
        self.intent.get()
    }
}

impl Stored for Envelope {}

/// An intent that is known to come from the hub.
#[derive(Debug, derive_more::Deref)]
pub struct Verified {
    #[deref]
    intent: Intent,
    envelope: Envelope,
}

impl Verified {
    pub fn envelope(&self) -> &Envelope {
        &self.envelope
    }

    /// Saves memory by dropping the decoded copy of what only a restored hub needs. The envelope
    /// still has all of it.
    #[must_use]
    pub fn compact(mut self) -> Self {
        if let Body::Removal(removal) = &mut self.intent.body {
            removal.successor = None;
        }
        if let Body::App(app) = &mut self.intent.body {
            app.source = Blob::default();
            // A deserialized `Vec` has spare capacity, and a copy has none.
            app.components = app.components.as_slice().to_vec();
        }
        self
    }
}

pub struct SigningKey {
    pair: Ed25519KeyPair,
    verifying: VerifyingKey,
}

impl SigningKey {
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        let pair = Ed25519KeyPair::from_seed_unchecked(seed).expect("any 32 bytes are a seed");
        let first = pair.public_key().as_ref().into();
        Self { pair, verifying: VerifyingKey { first, successors: Vec::new() } }
    }

    /// Rotates to the key from `seed`, which signs from the generation `since` on.
    #[must_use]
    pub fn succeeded_by(mut self, seed: &[u8; 32], since: Generation) -> Self {
        let Self { pair, verifying } = Self::from_seed(seed);
        self.verifying.successors.push(Successor { key: verifying.first, since });
        Self { pair, ..self }
    }

    pub fn verifying_key(&self) -> VerifyingKey {
        self.verifying.clone()
    }

    pub fn sign(&self, intent: &Intent) -> Envelope {
        let bytes = intent.encode();
        let raw: Box<RawValue> = serde_json::from_slice(&bytes).expect("an intent encodes as JSON");
        Envelope { intent: raw.into(), signature: self.pair.sign(&bytes).as_ref().into() }
    }
}

/// The hub's first public key and those that have replaced it. Only the first is serialized.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct VerifyingKey {
    first: Blob,
    /// Oldest first.
    #[serde(skip)]
    pub successors: Vec<Successor>,
}

/// A public key from a rotation. The key before it stays valid for intents older than `since`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Successor {
    key: Blob,
    since: Generation,
}

impl VerifyingKey {
    pub fn verify(&self, envelope: Envelope) -> Result<Verified, VerifyError> {
        let bytes = envelope.intent.get().as_bytes();
        let has_signed = |key: &Blob| {
            UnparsedPublicKey::new(&ED25519, &key.0).verify(bytes, &envelope.signature.0).is_ok()
        };
        let later = self.successors.iter().rposition(|it| has_signed(&it.key));
        if later.is_none() && !has_signed(&self.first) {
            return Err(VerifyError::Signature);
        }
        let intent = Intent::decode(bytes)?;
        let replacement = self.successors.get(later.map_or(0, |index| index + 1));
        if replacement.is_some_and(|it| it.since <= intent.version.latest()) {
            return Err(VerifyError::Signature);
        }
        Ok(Verified { intent, envelope })
    }

    /// Verifies an envelope as [`Stored::encode`] wrote it.
    pub fn verify_stored(&self, bytes: &[u8]) -> Result<Verified, VerifyError> {
        self.verify(Envelope::decode(bytes)?)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum VerifyError {
    #[error("it does not bear this hub's signature")]
    Signature,
    #[error(transparent)]
    Decode(#[from] DecodeError),
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::intent::{Cause, Removal};

    fn removal() -> Intent {
        let key = "app/acme/default/shop".parse().unwrap();
        let removal = Removal {
            key,
            clusters: ["aws".parse().unwrap()].into(),
            cause: Cause::Deleted,
            forced: false,
            successor: None,
        };
        Intent::new(Generation(7).into(), Body::Removal(removal))
    }

    #[test]
    fn a_signature_survives_storage() {
        let hub = SigningKey::from_seed(&[1; 32]);
        let stored = hub.sign(&removal()).encode();
        assert_eq!(*hub.verifying_key().verify_stored(&stored).unwrap(), removal());
    }

    #[test]
    fn a_replaced_key_vouches_only_for_what_came_before() {
        let old = || SigningKey::from_seed(&[1; 32]);
        for (since, is_good) in [(8, true), (7, false)] {
            let new = old().succeeded_by(&[2; 32], Generation(since));
            assert_eq!(new.verifying_key().verify(old().sign(&removal())).is_ok(), is_good);
            assert!(new.verifying_key().verify(new.sign(&removal())).is_ok());
            assert!(old().verifying_key().verify(new.sign(&removal())).is_err());
        }
    }

    #[test]
    fn an_edited_or_foreign_intent_is_refused() {
        let hub = SigningKey::from_seed(&[1; 32]);
        let edited =
            String::from_utf8(hub.sign(&removal()).encode()).unwrap().replace("aws", "gcp");
        let foreign = SigningKey::from_seed(&[2; 32]).sign(&removal()).encode();
        for bytes in [edited.as_bytes(), &foreign] {
            let verdict = hub.verifying_key().verify_stored(bytes);
            assert!(matches!(verdict, Err(VerifyError::Signature)));
        }
    }
}
