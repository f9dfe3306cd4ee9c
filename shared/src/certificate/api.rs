//! The bodies of the hub's routes for uploaded certificates.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Pem, Summary};
use crate::names::{CertificateName, TenantName};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCertificate {
    /// The certificate and its intermediates, in any order.
    pub certificate: Pem,
    /// Its private key, unless that is in `certificate`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Pem>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct CertificateView {
    pub name: CertificateName,
    pub tenant: TenantName,
    #[serde(flatten)]
    pub summary: Summary,
    pub updated_at: DateTime<Utc>,
}
