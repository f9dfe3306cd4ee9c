//! Fake certificates for tests. Each chain is plain text that describes the certificate.

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use nomadpaas_shared::certificate::{Bundle, Summary};
use nomadpaas_shared::encryption::EncryptionKey;
use nomadpaas_shared::names::HostPattern;

use super::needs::Needs;
use crate::model::certificates::orders::{Cached, CertificateOrders, Issued, Record, Slot};
use crate::model::settings::issuers::Issuers;

pub const SHOP: &str = "shop.acme.test";
pub const ACME: &str = "acme.directory = 'https://ca.test/dir'";

pub fn data_key() -> EncryptionKey {
    EncryptionKey::new(&[3; 32])
}

pub fn issuers(toml: &str) -> Issuers {
    toml::from_str(toml).unwrap()
}

pub fn host(name: &str) -> HostPattern {
    name.parse().unwrap()
}

pub fn day(number: i64) -> DateTime<Utc> {
    "2030-01-01T00:00:00Z".parse::<DateTime<Utc>>().unwrap() + TimeDelta::days(number)
}

pub fn bundle(name: &str, until: i64) -> Bundle {
    let summary = Summary {
        hosts: [host(name)].into(),
        common_name: None,
        issuer: "CN=Test".into(),
        not_before: day(-1),
        not_after: day(until),
    };
    Bundle { summary, chain: format!("{name} until {until}"), key: "key".to_owned().into() }
}

/// For [`SHOP`], from [`ACME`].
pub fn issued(at: i64, until: i64) -> Arc<Issued> {
    let issuer = issuers(ACME).for_host(&host(SHOP)).unwrap().to_string();
    Arc::new(Issued { host: host(SHOP), issuer, at: day(at), bundle: bundle(SHOP, until) })
}

pub fn cached(issued: Arc<Issued>) -> Cached {
    [(host(SHOP), issued)].into()
}

pub fn orders(record: Record) -> CertificateOrders {
    [(host(SHOP), Slot { index: 1, record })].into()
}

pub fn needs<const N: usize>(hosts: [&str; 1], uploads: [Bundle; N]) -> Needs {
    Needs { hosts: hosts.map(host).into(), uploads: uploads.into(), complete: true }
}
