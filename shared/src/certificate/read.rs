//! Checks PEM certificates and keys, and rewrites them in a form that every proxy accepts.

use chrono::{DateTime, TimeDelta, Utc};
use pem::{EncodeConfig, LineEnding};
use rustls::crypto::aws_lc_rs::sign::any_supported_type;
use rustls::pki_types::PrivateKeyDer;
use x509_parser::prelude::{ASN1Time, GeneralName, X509Certificate};

use super::{Bundle, Summary};
use crate::names::HostPattern;

/// Ten times a chain of three 4,096-bit RSA certificates. Every handshake carries the chain.
const MAX_BYTES: usize = 64 * 1024;

/// How far ahead of ours the issuer's clock may be.
const CLOCK_SKEW: TimeDelta = TimeDelta::minutes(5);

/// Why the certificate or the key cannot be used. The message never quotes the key.
#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("the certificate {0}")]
    Certificate(String),
    #[error("the key {0}")]
    Key(String),
}

impl Bundle {
    /// Parses a chain and its key. Both may be the same text, since each is searched by block type.
    pub fn read(certificates: &str, key: &str, now: DateTime<Utc>) -> Result<Self, Unusable> {
        let blocks = blocks(certificates).map_err(Unusable::Certificate)?;
        let mut rest = parse(&blocks).map_err(Unusable::Certificate)?;
        let (key, public_key) = private_key(key).map_err(Unusable::Key)?;

        // A renewed certificate is sometimes appended to the old one.
        let own = (0..rest.len())
            .filter(|&index| rest[index].public_key().raw == public_key)
            .max_by_key(|&index| rest[index].validity().not_after)
            .ok_or_else(|| Unusable::Key("does not belong to the certificate".into()))?;
        let leaf = rest.remove(own);
        rest.retain(|other| other.public_key().raw != public_key);
        let summary = summarize(&leaf, now).map_err(Unusable::Certificate)?;
        let chain = in_order(leaf, rest);
        let chain = chain.iter().map(|it| encode("CERTIFICATE", it.as_raw())).collect();
        Ok(Self { summary, chain, key: key.into() })
    }
}

/// The hosts for which a client accepts the first certificate of `chain` at `now`, if it trusts the
/// issuer. `None` if that is no certificate, or is outside its dates.
pub fn valid_hosts(chain: &str, now: DateTime<Utc>) -> Option<Vec<HostPattern>> {
    let blocks = blocks(chain).ok()?;
    let leaf = parse(&blocks).ok()?.into_iter().next()?;
    let is_valid = leaf.validity().is_valid_at(ASN1Time::from_timestamp(now.timestamp()).ok()?);
    let names = leaf.subject_alternative_name().ok()??;
    let hosts = names.value.general_names.iter().filter_map(|name| match name {
        GeneralName::DNSName(name) => name.parse().ok(),
        _ => None,
    });
    is_valid.then(|| hosts.collect())
}

fn blocks(text: &str) -> Result<Vec<pem::Pem>, String> {
    if text.len() > MAX_BYTES {
        return Err(format!("is larger than {} KiB", MAX_BYTES / 1024));
    }
    // The parser skips a block with no END line, and its errors quote the text, which may be a key.
    let blocks = pem::parse_many(text).ok();
    let whole = blocks.filter(|blocks| blocks.len() == text.matches("-----BEGIN ").count());
    whole.ok_or_else(|| "has a PEM block that is damaged or cut short".into())
}

fn parse(blocks: &[pem::Pem]) -> Result<Vec<X509Certificate<'_>>, String> {
    let mut certificates = Vec::new();
    for block in blocks.iter().filter(|block| block.tag() == "CERTIFICATE") {
        let (_, certificate) = x509_parser::parse_x509_certificate(block.contents())
            .map_err(|error| format!("has a block that is not X.509: {error}"))?;
        if !certificates.contains(&certificate) {
            certificates.push(certificate);
        }
    }
    if certificates.is_empty() {
        return Err("must be PEM, with a line -----BEGIN CERTIFICATE-----".into());
    }
    Ok(certificates)
}

/// Returns the private key as PEM, and its public key as a certificate encodes it.
fn private_key(text: &str) -> Result<(String, Vec<u8>), String> {
    let mut blocks = blocks(text)?;
    blocks.retain(|block| block.tag().ends_with("PRIVATE KEY"));
    let block = match &blocks[..] {
        [block] => block,
        [] => return Err("must be PEM, with a line such as -----BEGIN PRIVATE KEY-----".into()),
        _ => return Err(format!("must be one key, not {}", blocks.len())),
    };
    if block.tag().starts_with("ENCRYPTED") || block.headers().get("DEK-Info").is_some() {
        return Err("has a passphrase; take it off with `openssl pkey`".into());
    }
    let unsupported = "must be RSA of 2,048 bits or more, ECDSA on a NIST curve, or Ed25519";
    let der = PrivateKeyDer::try_from(block.contents()).map_err(|_| unsupported)?;
    let signer = any_supported_type(&der).map_err(|_| unsupported)?;
    let public_key = signer.public_key().ok_or(unsupported)?;
    // Go picks its parser by the PEM label, so the label must match the key's real format.
    let label = match der {
        PrivateKeyDer::Pkcs1(_) => "RSA PRIVATE KEY",
        PrivateKeyDer::Sec1(_) => "EC PRIVATE KEY",
        _ => "PRIVATE KEY",
    };
    Ok((encode(label, der.secret_der()), public_key.to_vec()))
}

fn summarize(leaf: &X509Certificate<'_>, now: DateTime<Utc>) -> Result<Summary, String> {
    let time = |time: ASN1Time| DateTime::from_timestamp(time.timestamp(), 0).unwrap_or_default();
    let (not_before, not_after) =
        (time(leaf.validity().not_before), time(leaf.validity().not_after));
    if not_after <= now {
        return Err(format!("expired at {not_after}"));
    }
    if not_before > now + CLOCK_SKEW {
        return Err(format!("is not valid until {not_before}"));
    }
    // Go, which both proxies are written in, refuses these.
    if leaf.raw_serial().first().is_some_and(|byte| *byte >= 0x80) {
        return Err("has a negative serial number".into());
    }
    let malformed = |error| format!("has a malformed extension: {error}");
    leaf.extensions_map().map_err(malformed)?;

    let names = leaf.subject_alternative_name().map_err(malformed)?;
    let names = names.map(|it| &it.value.general_names).filter(|names| !names.is_empty());
    let names = names.ok_or("has no subject alternative name, so no client would accept it")?;
    let hosts = names.iter().map(|name| match name {
        GeneralName::DNSName(name) => host(name),
        other => Err(format!("may name only hosts, and it names {other}")),
    });
    Ok(Summary {
        hosts: hosts.collect::<Result<_, _>>()?,
        common_name: common_name(leaf)?,
        issuer: leaf.issuer().to_string(),
        not_before,
        not_after,
    })
}

/// The common name, if it looks like a host and not like `Acme Inc.`. Traefik splits it at commas.
fn common_name(leaf: &X509Certificate<'_>) -> Result<Option<HostPattern>, String> {
    let Some(name) = leaf.subject().iter_common_name().last() else { return Ok(None) };
    let name = name.as_str().map_err(|_| "has a common name that is not UTF-8")?;
    let is_host = |part: &str| part.contains(['.', '*']) && !part.trim().contains(' ');
    name.split(',').any(is_host).then(|| host(name)).transpose()
}

fn host(name: &str) -> Result<HostPattern, String> {
    name.parse().map_err(|error| format!("has a name that cannot be served: {error}"))
}

/// Orders a chain so that each certificate precedes its issuer. Any others go last.
fn in_order<'a>(
    leaf: X509Certificate<'a>,
    mut rest: Vec<X509Certificate<'a>>,
) -> Vec<X509Certificate<'a>> {
    let mut chain = vec![leaf];
    while let Some(last) = chain.last()
        && let Some(issuer) = rest.iter().position(|it| it.subject() == last.issuer())
    {
        chain.push(rest.remove(issuer));
    }
    chain.extend(rest);
    chain
}

fn encode(tag: &str, der: &[u8]) -> String {
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    pem::encode_config(&pem::Pem::new(tag, der), config)
}

#[cfg(test)]
mod tests;
