//! The CAs for connections between agents and the hub. Each rotation begins a new *epoch* with its
//! own CA, which is derived from `hub.key` when it is needed.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_lc_rs::signature::Ed25519KeyPair;
use nomadpaas_shared::tls::{Anchor, CLOCK_SKEW, Epoch, Issuers, KeyedCertificate, Pin};
use nomadpaas_shared::wire::trust::Issued;
use rcgen::{
    BasicConstraints, CertificateParams, CertificateSigningRequestParams, CertifiedIssuer,
    DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose,
    PublicKeyData, SanType,
};
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::sign::CertifiedKey;

use crate::model::{AgentCert, MasterKey, Validity};

const REPLICA: &str = "replica";

/// The public key of a signing request whose sender proved that it has the private one.
pub struct RequestedKey(rcgen::PublicKey);

impl RequestedKey {
    /// The request's names and flags are dropped here: the hub sets those itself.
    pub fn parse(request: &[u8]) -> Result<Self, rcgen::Error> {
        Ok(Self(CertificateSigningRequestParams::from_der(&request.into())?.public_key))
    }

    pub fn pin(&self) -> Pin {
        Pin::of_public_key(&self.0.subject_public_key_info())
    }
}

#[derive(Clone, derive_more::Debug)]
#[debug("Authority(..)")]
pub struct Authority(pub(super) Arc<MasterKey>);

impl Authority {
    /// The pin of the first CA. It identifies `hub.key`, and no rotation changes it.
    pub fn pin(&self) -> Pin {
        self.anchor(Epoch::FIRST).pin
    }

    /// The first CA of the newest secret in `hub.key`. Anyone with an older copy of the file can
    /// issue certificates from any earlier CA.
    pub fn base(&self) -> Epoch {
        self.0.rotated_at().map_or(Epoch::FIRST, |id| id.epoch)
    }

    pub fn anchor(&self, epoch: Epoch) -> Anchor {
        Anchor { epoch, pin: Pin::of_public_key(&self.key(epoch).subject_public_key_info()) }
    }

    /// A new key for this process's end of the link, with its chain.
    pub fn issue_to_hub(&self, epoch: Epoch, validity: Validity) -> anyhow::Result<CertifiedKey> {
        let (ca, key) = (self.ca(epoch), KeyPair::generate_for(&rcgen::PKCS_ED25519)?);
        let name = SanType::DnsName(epoch.hub_name().try_into()?);
        let validity = Validity { start: validity.start - CLOCK_SKEW, ..validity };
        let params = leaf("hub", name, ExtendedKeyUsagePurpose::ServerAuth, validity);
        let certificate = params.signed_by(&key, &ca)?.into();
        Ok(KeyedCertificate { certificate, key: key.into() }.under(ca.der().clone())?)
    }

    pub fn issue_to_agent(
        &self,
        cert: &AgentCert,
        key: &RequestedKey,
    ) -> Result<Issued, rcgen::Error> {
        let name = SanType::URI(cert.uri().try_into()?);
        let params = leaf("agent", name, ExtendedKeyUsagePurpose::ClientAuth, cert.validity);
        let certificate = params.signed_by(&key.0, &self.ca(cert.epoch))?.der().as_ref().into();
        Ok(Issued { certificate, anchor: self.anchor(cert.epoch) })
    }

    /// The client certificate with which one replica dials another. It never expires, since every
    /// holder of `hub.key` can make it anyway.
    pub fn issue_to_replica(&self) -> Result<KeyedCertificate, rcgen::Error> {
        let (key, mut params) = (self.replica_key(), named(REPLICA));
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        let certificate = params.signed_by(&key, &self.ca(self.base()))?.into();
        Ok(KeyedCertificate { certificate, key: key.into() })
    }

    /// Compares only the public key. TLS has made the peer prove that it has the private one.
    pub fn is_replica(&self, certificate: &CertificateDer<'_>) -> bool {
        let pin = || Pin::of_public_key(&self.replica_key().subject_public_key_info());
        Pin::of_certificate(certificate).is_ok_and(|it| it == pin())
    }

    fn key(&self, epoch: Epoch) -> KeyPair {
        key_pair(&self.0.at(epoch).derive(&epoch.to_string()))
    }

    fn replica_key(&self) -> KeyPair {
        key_pair(&self.0.newest().derive(REPLICA))
    }

    fn ca(&self, epoch: Epoch) -> CertifiedIssuer<'static, KeyPair> {
        let mut params = named(&format!("NomadPaaS CA {epoch}"));
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        CertifiedIssuer::self_signed(params, self.key(epoch)).expect("these parameters are valid")
    }
}

impl Issuers for Authority {
    fn claimed_by(
        &self,
        agent: &CertificateDer<'_>,
    ) -> Option<(CertificateDer<'static>, UnixTime)> {
        let Some(AgentCert { epoch, validity, .. }) = AgentCert::of_certificate(agent) else {
            let first = || (self.ca(self.base()).der().clone(), UnixTime::now());
            return self.is_replica(agent).then(first);
        };
        let issued = Duration::from_secs(validity.start.timestamp().try_into().ok()?);
        Some((self.ca(epoch).der().clone(), UnixTime::since_unix_epoch(issued)))
    }
}

fn key_pair(seed: &[u8; 32]) -> KeyPair {
    let pkcs8 = Ed25519KeyPair::from_seed_unchecked(seed)
        .expect("any 32 bytes are a seed")
        .to_pkcs8v1()
        .expect("an Ed25519 key has a PKCS #8 form");
    KeyPair::try_from(pkcs8.as_ref()).expect("rcgen reads Ed25519 keys")
}

fn named(common_name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

fn leaf(
    role: &str,
    name: SanType,
    usage: ExtendedKeyUsagePurpose,
    validity: Validity,
) -> CertificateParams {
    let mut params = named(role);
    params.not_before = SystemTime::from(validity.start).into();
    params.not_after = SystemTime::from(validity.end).into();
    params.subject_alt_names = vec![name];
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![usage];
    params
}

#[cfg(test)]
mod tests {
    use chrono::Utc;
    use uuid::Uuid;

    use super::*;
    use crate::model::{AgentId, Keys};

    #[test]
    fn a_request_contributes_its_key_and_nothing_else() {
        let mut greedy = CertificateParams::new([Epoch::FIRST.hub_name()]).unwrap();
        greedy.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let request = greedy.serialize_request(&KeyPair::generate().unwrap()).unwrap();
        let key = RequestedKey::parse(request.der()).unwrap();
        let agent = AgentId {
            cluster: "aws".parse().unwrap(),
            cluster_id: Uuid::from_u128(1),
            node: "Node-1.internal".parse().unwrap(),
            key: Pin::of_public_key(b"an earlier key"),
        };
        let validity = Validity::starting(Utc::now(), Duration::from_millis(5500));
        let cert = AgentCert { agent, key: key.pin(), epoch: Epoch::FIRST.next(), validity };

        let issued = Keys::for_tests().authority.issue_to_agent(&cert, &key).unwrap();

        let der = CertificateDer::from(issued.certificate.0);
        assert_eq!(AgentCert::of_certificate(&der), Some(cert));
        assert!(!Keys::for_tests().authority.is_replica(&der));
        assert!(!x509_parser::parse_x509_certificate(&der).unwrap().1.is_ca());
    }

    #[test]
    fn each_epoch_has_its_own_key_which_depends_only_on_the_master_key() {
        let (authority, second) = (Keys::for_tests().authority, Epoch::FIRST.next());
        let pin = Pin::of_certificate(authority.ca(second).der()).unwrap();
        assert_eq!(pin, Keys::for_tests().authority.anchor(second).pin);
        assert_ne!(pin, authority.pin());
    }
}
