//! The certificate authority for the link.

use std::time::{Duration, SystemTime};

use aws_lc_rs::signature::Ed25519KeyPair;
use nomadpaas_shared::names::{ClusterName, NodeName};
use nomadpaas_shared::tls::{HUB_NAME, KeyedCertificate, Pin};
use rcgen::{
    BasicConstraints, CertificateParams, CertificateSigningRequestParams, CertifiedIssuer,
    DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose,
    PublicKeyData, SanType,
};
use rustls::pki_types::CertificateDer;
use uuid::Uuid;
use x509_parser::extensions::GeneralName;

/// Agents do not renew their certificates, so this bounds how long one stays enrolled.
const LIFETIME: Duration = Duration::from_hours(24 * 365 * 5);

/// How far behind the hub's clock a peer's may be.
const CLOCK_SKEW: Duration = Duration::from_hours(24);

const URI_PREFIX: &str = "nomadpaas://agent/";

/// Who an agent is, as its certificate says.
#[derive(Debug, Clone, PartialEq)]
pub struct AgentId {
    pub cluster: ClusterName,
    /// A cluster that is deleted and made again has a new one, which revokes the old agents.
    pub cluster_id: Uuid,
    pub node: NodeName,
    pub key: Pin,
}

impl AgentId {
    /// Reads a certificate that TLS has already verified.
    pub fn of_certificate(der: &CertificateDer<'_>) -> Option<Self> {
        let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
        let names = certificate.subject_alternative_name().ok()??;
        let [GeneralName::URI(uri)] = names.value.general_names[..] else { return None };
        let mut parts = uri.strip_prefix(URI_PREFIX)?.split('/');
        Some(Self {
            cluster: parts.next()?.parse().ok()?,
            cluster_id: parts.next()?.parse().ok()?,
            node: parts.next()?.parse().ok()?,
            key: Pin::of_certificate(der).ok()?,
        })
    }

    fn uri(&self) -> String {
        format!("{URI_PREFIX}{}/{}/{}", self.cluster, self.cluster_id, self.node)
    }
}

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

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        let pkcs8 = Ed25519KeyPair::from_seed_unchecked(seed)
            .expect("any 32 bytes are a seed")
            .to_pkcs8v1()
            .expect("an Ed25519 key has a PKCS #8 form");
        let key = KeyPair::try_from(pkcs8.as_ref()).expect("rcgen reads Ed25519 keys");
        let mut params = named("NomadPaaS CA");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Self(CertifiedIssuer::self_signed(params, key).expect("these parameters are valid"))
    }

    pub fn certificate(&self) -> CertificateDer<'static> {
        self.0.der().clone()
    }

    pub fn pin(&self) -> Pin {
        Pin::of_public_key(&self.0.key().subject_public_key_info())
    }

    /// A certificate for this process's end of the link.
    pub fn issue_to_hub(&self) -> Result<KeyedCertificate, rcgen::Error> {
        let key = KeyPair::generate_for(&rcgen::PKCS_ED25519)?;
        let name = SanType::DnsName(HUB_NAME.try_into()?);
        let certificate =
            self.issue(named("hub"), name, ExtendedKeyUsagePurpose::ServerAuth, &key)?;
        Ok(KeyedCertificate { certificate, key: key.into() })
    }

    pub fn issue_to_agent(
        &self,
        agent: &AgentId,
        key: &RequestedKey,
    ) -> Result<CertificateDer<'static>, rcgen::Error> {
        let name = SanType::URI(agent.uri().try_into()?);
        self.issue(named("agent"), name, ExtendedKeyUsagePurpose::ClientAuth, &key.0)
    }

    fn issue(
        &self,
        mut params: CertificateParams,
        name: SanType,
        usage: ExtendedKeyUsagePurpose,
        key: &impl PublicKeyData,
    ) -> Result<CertificateDer<'static>, rcgen::Error> {
        let now = SystemTime::now();
        params.not_before = (now - CLOCK_SKEW).into();
        params.not_after = (now + LIFETIME).into();
        params.subject_alt_names = vec![name];
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![usage];
        Ok(params.signed_by(key, &self.0)?.into())
    }
}

fn named(common_name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_contributes_its_key_and_nothing_else() {
        let mut greedy = CertificateParams::new([HUB_NAME.to_owned()]).unwrap();
        greedy.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let request = greedy.serialize_request(&KeyPair::generate().unwrap()).unwrap();
        let key = RequestedKey::parse(request.der()).unwrap();
        let agent = AgentId {
            cluster: "aws".parse().unwrap(),
            cluster_id: Uuid::from_u128(1),
            node: "Node-1.internal".parse().unwrap(),
            key: key.pin(),
        };

        let der = Authority::from_seed(&[1; 32]).issue_to_agent(&agent, &key).unwrap();

        assert_eq!(AgentId::of_certificate(&der), Some(agent));
        assert!(!x509_parser::parse_x509_certificate(&der).unwrap().1.is_ca());
    }

    #[test]
    fn the_pin_is_that_of_the_certificate_and_depends_only_on_the_seed() {
        let certificate = Authority::from_seed(&[1; 32]).certificate();
        assert_eq!(Pin::of_certificate(&certificate), Ok(Authority::from_seed(&[1; 32]).pin()));
    }
}
