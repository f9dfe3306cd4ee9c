//! How each end checks the other's certificate. Both pick a CA and a time, and leave the rest to
//! webpki.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, RootCertStore,
    SignatureScheme,
};

use super::{CLOCK_SKEW, Pin};

/// The hub's CAs.
pub trait Issuers: Debug + Send + Sync {
    /// The issuer and the time of issue that an agent's certificate claims, both unverified.
    fn claimed_by(&self, agent: &CertificateDer<'_>)
    -> Option<(CertificateDer<'static>, UnixTime)>;
}

/// The methods, common to both of rustls's verifier traits, that check the handshake's signature.
macro_rules! verify_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let algorithms = &self.provider.signature_verification_algorithms;
            crypto::verify_tls12_signature(message, certificate, signature, algorithms)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let algorithms = &self.provider.signature_verification_algorithms;
            crypto::verify_tls13_signature(message, certificate, signature, algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.provider.signature_verification_algorithms.supported_schemes()
        }
    };
}

/// Finds the pinned CA in the chain that the hub sent, then verifies against it as usual.
#[derive(Debug)]
pub struct HubVerifier {
    pub pin: Pin,
    pub provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for HubVerifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let ca = chain
            .iter()
            .find(|certificate| Pin::of_certificate(certificate) == Ok(self.pin))
            .ok_or(CertificateError::UnknownIssuer)?;
        let provider = Arc::clone(&self.provider);
        let webpki = WebPkiServerVerifier::builder_with_provider(roots(ca.clone())?, provider)
            .build()
            .map_err(|error| Error::General(error.to_string()))?;
        let at = |time| webpki.verify_server_cert(end_entity, &[], name, ocsp, time);
        // Allows for a fast clock here. For a slow one, the hub backdates its certificate.
        let earlier = Duration::from_secs(now.as_secs()).saturating_sub(CLOCK_SKEW);
        at(now).or_else(|error| at(UnixTime::since_unix_epoch(earlier)).map_err(|_| error))
    }

    verify_signatures!();
}

/// Verifies an agent's certificate as of its time of issue. An expired one still identifies the
/// agent, and the hub renews it before it does anything else.
#[derive(Debug)]
pub struct AgentVerifier {
    pub issuers: Arc<dyn Issuers>,
    pub provider: Arc<CryptoProvider>,
}

impl ClientCertVerifier for AgentVerifier {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        _chain: &[CertificateDer<'_>],
        _now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        let (ca, issued) =
            self.issuers.claimed_by(end_entity).ok_or(CertificateError::UnknownIssuer)?;
        WebPkiClientVerifier::builder_with_provider(roots(ca)?, Arc::clone(&self.provider))
            .build()
            .map_err(|error| Error::General(error.to_string()))?
            .verify_client_cert(end_entity, &[], issued)
    }

    verify_signatures!();
}

fn roots(ca: CertificateDer<'_>) -> Result<Arc<RootCertStore>, Error> {
    let mut roots = RootCertStore::empty();
    roots.add(ca)?;
    Ok(Arc::new(roots))
}
