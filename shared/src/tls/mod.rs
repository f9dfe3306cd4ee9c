//! Mutual TLS for the QUIC connection between an agent and the hub.
//!
//! The hub has one CA for each [`Epoch`]. An agent trusts one of them, and names that epoch in its
//! server name (SNI). So any hub with the same `hub.key` can answer, even after a restore.
//!
//! Start at [`server`] and [`client`]. This module uses only `model` and `names`.

mod verify;

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use derive_more::FromStr;
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ParsedCertificate, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{ClientConfig, Error, ServerConfig};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
pub use verify::Issuers;
use verify::{AgentVerifier, HubVerifier};

use crate::model::Hash;
use crate::names::displayed_as_serialized;

/// How far an agent's clock may be from the hub's. A clock in the wrong time zone is within it.
pub const CLOCK_SKEW: Duration = Duration::from_hours(24);

const HUB_DOMAIN: &str = ".hub.nomadpaas.internal";

const ALPN: &[u8] = b"nomadpaas";

/// The hash of a public key, which names a CA or an agent across renewals of its certificate.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Pin(Hash);

impl Pin {
    /// `key` is a DER `SubjectPublicKeyInfo`.
    pub fn of_public_key(key: &[u8]) -> Self {
        Self(Hash::of_bytes(key))
    }

    pub fn of_certificate(certificate: &CertificateDer<'_>) -> Result<Self, Error> {
        let parsed = ParsedCertificate::try_from(certificate)?;
        Ok(Self::of_public_key(&parsed.subject_public_key_info()))
    }
}

impl FromStr for Pin {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        serde_json::from_value(text.into())
    }
}

/// The number of one of the hub's CAs. Each rotation adds one.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, FromStr,
)]
pub struct Epoch(pub u32);

impl Epoch {
    pub const FIRST: Self = Self(1);

    #[must_use]
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    /// The name in the hub's certificate from this CA. It is not in DNS, so the hub can move.
    pub fn hub_name(self) -> String {
        format!("ca{self}{HUB_DOMAIN}")
    }

    pub fn of_hub_name(name: &str) -> Option<Self> {
        name.strip_prefix("ca")?.strip_suffix(HUB_DOMAIN)?.parse().ok()
    }
}

displayed_as_serialized!(Pin, Epoch);

/// The one CA that an agent trusts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Anchor {
    pub epoch: Epoch,
    pub pin: Pin,
}

/// A certificate and the private key for it.
pub struct KeyedCertificate {
    pub certificate: CertificateDer<'static>,
    pub key: PrivateKeyDer<'static>,
}

impl KeyedCertificate {
    /// The chain that the hub presents. It includes the CA, since an agent has only the CA's pin.
    pub fn under(self, ca: CertificateDer<'static>) -> Result<CertifiedKey, Error> {
        CertifiedKey::from_der(vec![self.certificate, ca], self.key, &provider())
    }
}

/// The hub's TLS configuration. It accepts a client with no certificate, so that one can enrol.
pub fn server(
    own: Arc<dyn ResolvesServerCert>,
    issuers: Arc<dyn Issuers>,
) -> Result<ServerConfig, Error> {
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])?
        .with_client_cert_verifier(Arc::new(AgentVerifier { issuers, provider: provider() }))
        .with_cert_resolver(own);
    config.alpn_protocols = vec![ALPN.to_vec()];
    // No session resumption, since a resumed session does not prove that the agent has its key.
    config.send_tls13_tickets = 0;
    Ok(config)
}

/// The agent's TLS configuration, which trusts only the CA whose key has the hash `pin`.
pub fn client(pin: Pin, own: Option<KeyedCertificate>) -> Result<ClientConfig, Error> {
    let builder = ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(HubVerifier { pin, provider: provider() }));
    let mut config = match own {
        Some(own) => builder.with_client_auth_cert(vec![own.certificate], own.key)?,
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![ALPN.to_vec()];
    Ok(config)
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(crypto::aws_lc_rs::default_provider())
}
