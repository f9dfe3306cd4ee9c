//! The agent's private key and the certificate for it. They share a file, so they change together.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use arc_swap::ArcSwap;
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::{Blob, Hash};
use nomadpaas_shared::tls::{Anchor, KeyedCertificate, Pin};
use nomadpaas_shared::wire::trust::{Issued, Rotated};
use parking_lot::Mutex;
use rcgen::{CertificateParams, KeyPair, PublicKeyData};
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use super::machine::{self, Machine};
use crate::store::data_dir;

/// A private key in PKCS #8. It is made on this node, and never sent anywhere.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Key(Blob);

impl Key {
    pub fn generate() -> anyhow::Result<Self> {
        Ok(Self(Blob(KeyPair::generate_for(&rcgen::PKCS_ED25519)?.serialize_der())))
    }

    pub fn signing_request(&self) -> anyhow::Result<Blob> {
        Ok(CertificateParams::default().serialize_request(&self.pair()?)?.der().as_ref().into())
    }

    pub fn pin(&self) -> anyhow::Result<Pin> {
        Ok(Pin::of_public_key(&self.pair()?.subject_public_key_info()))
    }

    fn pair(&self) -> anyhow::Result<KeyPair> {
        KeyPair::try_from(self.0.0.as_slice()).context("the agent's key is damaged")
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Contents {
    key: Key,
    /// `None` until the agent has joined.
    issued: Option<Issued>,
    /// Kept for the hub: see [`cluster_metadata`](crate::store::cluster_metadata).
    #[serde(rename = "memento")]
    recovery_data: Option<Blob>,
    /// The keys that the hub has rotated in since the agent joined.
    #[serde(default)]
    rotated: Rotated,
    /// The machine that this identity belongs to.
    machine: Option<Machine>,
    /// The boot in which the agent's first key was made.
    boot: Option<Hash>,
}

impl Stored for Contents {}

/// The agent's keys and certificate, in memory and in one file.
#[derive(Clone)]
pub struct Keyring(Arc<Shared>);

struct Shared {
    path: PathBuf,
    contents: ArcSwap<Contents>,
    /// Held by the writing thread, so that changes are made in order even if a caller is cancelled.
    writing: Mutex<()>,
}

impl Keyring {
    /// `None` only if there is no such file.
    pub fn open(path: PathBuf) -> anyhow::Result<Option<Self>> {
        let Some(bytes) = data_dir::read(&path)? else { return Ok(None) };
        let contents = Contents::decode(&bytes);
        let contents = contents.with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Some(Self::new(path, contents)))
    }

    /// Generates a key and saves it. It is on disk before the hub hears of it, so a crash while
    /// joining does not waste a use of the token.
    pub fn create(path: PathBuf) -> anyhow::Result<Self> {
        Self::with_key(path, Key::generate()?)
    }

    /// Replaces any file at `path`.
    pub(super) fn with_key(path: PathBuf, key: Key) -> anyhow::Result<Self> {
        let (machine, boot, rotated) = (Some(Machine::this()), machine::boot(), Rotated::default());
        let contents = Contents { key, issued: None, recovery_data: None, rotated, machine, boot };
        data_dir::write(&path, &contents.encode())?;
        Ok(Self::new(path, contents))
    }

    fn new(path: PathBuf, contents: Contents) -> Self {
        let contents = ArcSwap::from_pointee(contents);
        Self(Arc::new(Shared { path, contents, writing: Mutex::default() }))
    }

    pub fn key(&self) -> Key {
        self.0.contents.load().key.clone()
    }

    pub fn recovery_data(&self) -> Option<Blob> {
        self.0.contents.load().recovery_data.clone()
    }

    pub fn rotated(&self) -> Rotated {
        self.0.contents.load().rotated.clone()
    }

    /// `None` in a file from release 0.1.0.
    pub fn machine(&self) -> Option<Machine> {
        self.0.contents.load().machine.clone()
    }

    /// Whether the key was made on this machine since it booted, and so cannot come from an image.
    pub(super) fn is_fresh(&self) -> bool {
        self.machine() == Some(Machine::this()) && self.0.contents.load().boot == machine::boot()
    }

    /// The CA to trust, and the certificate and key to present to the hub.
    pub fn certificate(&self) -> anyhow::Result<(Anchor, KeyedCertificate)> {
        let Contents { key, issued, .. } = Contents::clone(&self.0.contents.load());
        let Issued { certificate, anchor } = issued.context("the agent has no certificate")?;
        let key = PrivatePkcs8KeyDer::from(key.0.0).into();
        Ok((anchor, KeyedCertificate { certificate: certificate.0.into(), key }))
    }

    pub async fn install(&self, key: Key, issued: Issued) -> anyhow::Result<()> {
        self.change(|contents| (contents.key, contents.issued) = (key, Some(issued))).await
    }

    pub async fn set_recovery_data(&self, recovery_data: Blob) -> anyhow::Result<()> {
        self.change(|contents| contents.recovery_data = Some(recovery_data)).await
    }

    pub(super) async fn set_rotated(&self, rotated: Rotated) -> anyhow::Result<()> {
        self.change(|contents| contents.rotated = rotated).await
    }

    pub async fn set_machine(&self, machine: Machine) -> anyhow::Result<()> {
        self.change(|contents| contents.machine = Some(machine)).await
    }

    /// Writes the file again, after an earlier write has failed.
    pub async fn save(&self) -> anyhow::Result<()> {
        self.change(|_| ()).await
    }

    /// Edits the contents and saves them. If the write fails, the change still applies in memory,
    /// unless it is a new key: a restart would go back to the old key, which the hub would no
    /// longer accept.
    async fn change(
        &self,
        edit: impl FnOnce(&mut Contents) + Send + 'static,
    ) -> anyhow::Result<()> {
        let shared = Arc::clone(&self.0);
        let changing = spawn_blocking(move || {
            let _writing = shared.writing.lock();
            let old = shared.contents.load_full();
            let mut new = Contents::clone(&old);
            edit(&mut new);
            let written = data_dir::write(&shared.path, &new.encode());
            if written.is_ok() || new.key == old.key {
                shared.contents.store(Arc::new(new));
            }
            written
        });
        changing.await?
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use nomadpaas_shared::tls::Epoch;

    use super::*;

    #[tokio::test]
    async fn a_disk_that_takes_nothing_stops_a_new_key_but_not_a_renewal() {
        let dir = tempfile::tempdir().unwrap();
        let keyring = Keyring::create(dir.path().join("keyring.json")).unwrap();
        let anchor = Anchor { epoch: Epoch::FIRST, pin: Pin::of_public_key(b"ca") };
        let issued = |text: &[u8]| Issued { certificate: text.into(), anchor };
        fs::remove_dir_all(dir.path()).unwrap();

        assert!(keyring.install(keyring.key(), issued(b"renewed")).await.is_err());
        assert!(keyring.install(Key::generate().unwrap(), issued(b"rekeyed")).await.is_err());
        assert_eq!(&*keyring.certificate().unwrap().1.certificate, b"renewed");

        fs::create_dir(dir.path()).unwrap();
        keyring.save().await.unwrap();
        let reopened = Keyring::open(dir.path().join("keyring.json")).unwrap().unwrap();
        assert_eq!(&*reopened.certificate().unwrap().1.certificate, b"renewed");
    }
}
