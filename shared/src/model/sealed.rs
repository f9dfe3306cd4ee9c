//! Objects whose content is secret, encrypted for the hub or for one cluster.

use serde::{Deserialize, Serialize};

use super::Blob;
use super::intent::ObjectKey;
use super::secret::SecretData;
use crate::certificate::Bundle;
use crate::format::Stored;
use crate::names::{CertificateId, SecretId};
use crate::seal::SealingKey;

pub type SealedCertificate = Sealed<CertificateId>;
pub type SealedSecret = Sealed<SecretId>;

/// The name of such an object.
pub trait Confidential: Clone {
    type Content: Stored;

    fn key(&self) -> ObjectKey;
}

impl Confidential for CertificateId {
    type Content = Bundle;

    fn key(&self) -> ObjectKey {
        ObjectKey::Certificate(self.clone())
    }
}

impl Confidential for SecretId {
    type Content = SecretData;

    fn key(&self) -> ObjectKey {
        ObjectKey::Secret(self.clone())
    }
}

/// It opens only under its own name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sealed<Id> {
    pub id: Id,
    content: Blob,
}

impl<Id: Confidential> Sealed<Id> {
    pub fn new(id: Id, content: &Id::Content, key: &SealingKey) -> Self {
        Self { content: key.seal(id.key(), content), id }
    }

    pub fn ciphertext(&self) -> &Blob {
        &self.content
    }

    pub fn open(&self, key: &SealingKey) -> Option<Id::Content> {
        key.open(self.id.key(), &self.content)
    }

    /// The same for another reader. What does not open stays as it is, for that reader to report.
    #[must_use]
    pub fn reseal(&self, from: &SealingKey, to: &SealingKey) -> Self {
        let reseal = |content| Self::new(self.id.clone(), &content, to);
        self.open(from).map_or_else(|| self.clone(), reseal)
    }
}
