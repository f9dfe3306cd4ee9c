//! Objects whose content is secret, encrypted for the hub or for one cluster.

use serde::{Deserialize, Serialize};

use super::Blob;
use super::intent::ObjectKey;
use super::secret::SecretData;
use crate::certificate::Bundle;
use crate::format::Stored;
use crate::names::{CertificateId, SecretId};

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
    pub(crate) content: Blob,
}
