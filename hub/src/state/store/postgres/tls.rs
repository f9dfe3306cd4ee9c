//! Decides how a PostgreSQL server's certificate is checked, by libpq's rules.
//!
//! sqlx reads the same parameters, but checks nothing under `require`. It also adds its built-in
//! public roots to those that it is given, so the workspace replaces them with `no-public-roots`.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use reqwest::Url;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use sqlx::postgres::PgConnectOptions;
use sqlx::postgres::PgSslMode::{self, Allow, Disable, Prefer, Require, VerifyCa, VerifyFull};

use crate::state::data_dir::read_text;

/// The value of `sslrootcert` that stands for the operating system's CAs.
const SYSTEM: &str = "system";

/// Sets the mode and the roots of `options`, which were read from `url`.
pub fn configure(options: PgConnectOptions, url: &Url) -> anyhow::Result<PgConnectOptions> {
    // A Unix socket has no TLS.
    if options.get_socket().is_some() || options.get_host().starts_with('/') {
        return Ok(options.ssl_mode(Disable));
    }
    let setting = |parameter: &str, variable: &str| {
        let given = url.query_pairs().filter(|(name, _)| name == parameter).last();
        let given = given.map(|(_, value)| value.into_owned()).or_else(|| env::var(variable).ok());
        given.filter(|value| !value.is_empty())
    };
    let mode = setting("sslmode", "PGSSLMODE").map(|it| it.parse()).transpose()?;
    let own_file = env::home_dir().map(|home| home.join(".postgresql/root.crt"));
    let roots = setting("sslrootcert", "PGSSLROOTCERT");
    let (mode, roots) = choose(mode, roots.as_deref(), own_file.filter(|file| file.exists()))?;
    let options = options.ssl_mode(mode);
    Ok(match roots {
        Roots::None => options,
        Roots::System => options.ssl_root_cert_from_pem(system_roots()?),
        Roots::File(file) => options.ssl_root_cert_from_pem(
            read_roots(&file)
                .with_context(|| format!("cannot use sslrootcert {}", file.display()))?,
        ),
    })
}

#[derive(Debug)]
enum Roots {
    None,
    System,
    File(PathBuf),
}

/// `own_file` is `~/.postgresql/root.crt`, if there is one.
///
/// Where libpq would quietly check nothing although `sslrootcert` is given, this is stricter: the
/// file must exist, and `prefer` does not fall back to plain text.
fn choose(
    mode: Option<PgSslMode>,
    sslrootcert: Option<&str>,
    own_file: Option<PathBuf>,
) -> anyhow::Result<(PgSslMode, Roots)> {
    Ok(match (mode, sslrootcert, own_file) {
        (None | Some(VerifyFull), Some(SYSTEM), _) => (VerifyFull, Roots::System),
        (_, Some(SYSTEM), _) => bail!("sslrootcert=system needs sslmode=verify-full"),
        (Some(Disable), ..) => (Disable, Roots::None),
        (Some(VerifyFull), Some(file), _) => (VerifyFull, Roots::File(file.into())),
        (_, Some(file), _) => (VerifyCa, Roots::File(file.into())),
        (Some(VerifyFull), None, Some(file)) => (VerifyFull, Roots::File(file)),
        (Some(Require | VerifyCa), None, Some(file)) => (VerifyCa, Roots::File(file)),
        (Some(VerifyCa | VerifyFull), None, None) => bail!(
            "this sslmode needs sslrootcert: the file of the server's CA, or `system` for a public one"
        ),
        (Some(Require), None, None) => (Require, Roots::None),
        (None | Some(Allow | Prefer), None, _) => (Prefer, Roots::None),
    })
}

fn read_roots(file: &Path) -> anyhow::Result<Vec<u8>> {
    let pem = read_text(file)?.into_bytes();
    let first = CertificateDer::pem_slice_iter(&pem).next();
    ensure!(first.is_some_and(|it| it.is_ok()), "it holds no certificate in PEM");
    Ok(pem)
}

/// In PEM. sqlx would refuse them all for one that it cannot read, so those are left out.
fn system_roots() -> anyhow::Result<Vec<u8>> {
    let mut roots = rustls_native_certs::load_native_certs().certs;
    roots.retain(|root| RootCertStore::empty().add(root.clone()).is_ok());
    ensure!(!roots.is_empty(), "sslrootcert=system, but the system has no CA certificates");
    let blocks = roots.iter().map(|root| pem::Pem::new("CERTIFICATE", root.to_vec()));
    Ok(pem::encode_many(&blocks.collect::<Vec<_>>()).into_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sqlx_has_no_roots_of_its_own() {
        let count = webpki_roots::TLS_SERVER_ROOTS.len();
        assert_eq!(count, 0, "the workspace's Cargo.toml must patch webpki-roots");
    }

    #[test]
    fn the_users_own_root_file_counts_from_require_up() {
        let chosen = |mode| format!("{:?}", choose(Some(mode), None, Some("own".into())).unwrap());
        assert_eq!(chosen(Prefer), "(Prefer, None)");
        assert_eq!(chosen(Require), r#"(VerifyCa, File("own"))"#);
        assert_eq!(chosen(VerifyFull), r#"(VerifyFull, File("own"))"#);
    }
}
