//! Checks the settings without starting the hub.

use nomadpaas_daemon::Sources;
use secrecy::SecretString;

use crate::api::Tls;
use crate::serve::open;
use crate::state::config::Setup;

/// Reads everything that `serve` would, except the data directory and the store.
pub async fn check_config(setup: &Setup) -> anyhow::Result<String> {
    let (config, has_data_dir) = setup.read_for_check()?;
    open(&config, &SecretString::default(), &mut Sources::default())?;
    if let Some(files) = config.tls {
        Tls::load(files).await?;
    }
    let caveat = if has_data_dir { "" } else { ", given a --data-dir" };
    Ok(format!("The settings are valid{caveat}"))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::state::config::{Config, Settings};

    /// Each setting that names a PEM file which the hub reads. `DIR` stands for a folder.
    const SETTINGS: [&str; 6] = [
        "tlsCert = 'DIR/cert.pem'\ntlsKey = 'DIR/key.pem'",
        "oidc = {issuer = 'https://127.0.0.1', audience = 'a', roles = [], caCert = 'DIR/cert.pem'}",
        "[[webhooks]]\nname = 'a'\nurl = 'https://127.0.0.1'\nsecretFile = 'DIR/secret'\n\
         caCert = 'DIR/cert.pem'",
        "store = 'postgres://127.0.0.1/hub?sslmode=verify-full&sslrootcert=DIR/cert.pem'",
        "store = 'etcd://127.0.0.1?ca=DIR/cert.pem'",
        "store = 'etcd://127.0.0.1?ca=DIR/cert.pem&cert=DIR/cert.pem&key=DIR/key.pem'",
    ];

    /// Reads the files that `settings` name, and connects to nothing.
    async fn load(settings: &str, dir: &str) -> anyhow::Result<()> {
        let file = toml::from_str(&format!("dataDir = 'DIR'\n{settings}").replace("DIR", dir))?;
        let config = Config::resolve(Settings::default(), file)?;
        open(&config, &SecretString::default(), &mut Sources::default())?;
        if config.store.is_a_server() {
            config.store.open_to_read().await?;
        }
        if let Some(files) = config.tls {
            Tls::load(files).await?;
        }
        Ok(())
    }

    #[tokio::test]
    async fn pem_is_read_with_a_byte_order_mark_and_a_file_of_other_bytes_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let dir = folder.path().to_str().unwrap();
        let write = |name: &str, bytes: &[u8]| fs::write(folder.path().join(name), bytes).unwrap();
        write("secret", "A".repeat(32).as_bytes());
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        let files = [("cert.pem", made.cert.pem()), ("key.pem", made.signing_key.serialize_pem())];
        let encodings: [fn(&str) -> Vec<u8>; 3] = [
            |text| text.into(),
            |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ];
        for encode in encodings {
            for (name, pem) in &files {
                write(name, &encode(&format!("\u{feff}{pem}")));
            }
            for settings in SETTINGS {
                load(settings, dir).await.expect(settings);
            }
        }
        for (name, pem) in &files {
            // A PEM parser would skip this line, so only the decoding can refuse it.
            write(name, &[b"caf\xe9\n", pem.as_bytes()].concat());
            for settings in SETTINGS.into_iter().filter(|it| it.contains(name)) {
                let error = format!("{:#}", load(settings, dir).await.expect_err(settings));
                assert!(error.contains(&format!("{dir}/{name}")), "{error}");
            }
            write(name, pem.as_bytes());
        }
    }
}
