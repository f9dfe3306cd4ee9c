//! Secrets and certificates in encrypted form. The methods that encrypt and decrypt are in `encryption`.

use serde::{Deserialize, Serialize};

use super::Blob;
use super::intent::ObjectKey;
use super::secret::SecretData;
use crate::certificate::Bundle;
use crate::format::Stored;
use crate::names::{CertificateId, SecretId};

pub type EncryptedCertificate = Encrypted<CertificateId>;
pub type EncryptedSecret = Encrypted<SecretId>;

/// The id of an object that is stored encrypted, which also determines the type of its content.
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

/// An encrypted object. Its id is authenticated with it, so it cannot be decrypted as another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Encrypted<Id> {
    pub id: Id,
    pub(crate) content: Blob,
}
