//! What it takes to verify the identities that Nomad signs for workloads.

use std::collections::BTreeSet;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::PublicKeyComponents;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::Deserialize;

use super::{Nomad, Result};

#[derive(Deserialize)]
#[serde(tag = "kty")]
enum Jwk {
    #[serde(rename = "RSA")]
    Rsa { n: String, e: String },
    /// A key of another type, from before Nomad 1.7. No identity for Consul or Vault is signed with
    /// it.
    #[serde(other)]
    Other,
}

impl Nomad {
    /// The public keys in PEM: the one in use, earlier ones, and any that is soon to be used.
    pub async fn signing_keys(&self) -> Result<BTreeSet<String>> {
        let request = self.http.get_outside_v1(&[".well-known", "jwks.json"]);
        let keys: Option<Vec<Jwk>> =
            request.query(&[("region", &self.region)]).read_at("/keys").await?;
        let keys = keys.iter().flatten().filter_map(|key| match key {
            Jwk::Rsa { n, e } => Some(rsa_pem(n, e)),
            Jwk::Other => None,
        });
        let unreadable = || self.http.unreadable("a signing key is not RSA");
        keys.collect::<Option<_>>().ok_or_else(unreadable)
    }
}

fn rsa_pem(n: &str, e: &str) -> Option<String> {
    let [n, e] = [n, e].map(|number| BASE64_URL_SAFE_NO_PAD.decode(number).ok());
    let der = PublicKeyComponents { n: n?, e: e? }.as_der().ok()?;
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    Some(pem::encode_config(&pem::Pem::new("PUBLIC KEY", der.as_ref()), config))
}
