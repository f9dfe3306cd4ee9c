//! A CA for a cluster's servers and their clients.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate, its key and the CA's own certificate, each in PEM.
pub struct TlsFiles {
    pub ca: PathBuf,
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Authority {
    pub fn new(name: &str) -> Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Ok(Self(CertifiedIssuer::self_signed(params, KeyPair::generate()?)?))
    }

    /// Writes a certificate for a host name or an address into `dir`, over any that is there.
    pub fn issue(&self, dir: &Path, name: &str) -> Result<TlsFiles> {
        let (params, key) = (CertificateParams::new([name.to_owned()])?, KeyPair::generate()?);
        fs::create_dir_all(dir)?;
        let write = |name, pem| fs::write(dir.join(name), pem).map(|()| dir.join(name));
        Ok(TlsFiles {
            ca: write("ca.pem", self.0.pem())?,
            certificate: write("cert.pem", params.signed_by(&key, &self.0)?.pem())?,
            key: write("key.pem", key.serialize_pem())?,
        })
    }
}
