//! `hub.key`: the secret that the hub began with, and one more line for each rotation.
//!
//! The earlier secrets stay in the file. They open older backups, and are how an agent that was away
//! for a rotation recognises the hub.

use aws_lc_rs::hkdf::{HKDF_SHA256, Salt};
use nomadpaas_shared::encryption::KeyId;
use nomadpaas_shared::model::Generation;
use nomadpaas_shared::tls::Epoch;
use secrecy::{ExposeSecret, SecretBox, SecretString};

use super::random;

/// The prefix of the first line, which the secret follows.
const FIRST: &str = "nph1.";

/// The prefix of each later line. `EPOCH.GENERATION.SECRET` follows: the first CA and the first
/// generation that the secret is for, and the secret.
const LATER: &str = "nph2.";

pub struct MasterKey {
    pub(super) first: Root,
    /// Oldest first.
    pub(super) later: Vec<(KeyId, Root)>,
}

/// A secret that keys are derived from.
pub(super) struct Root(pub SecretBox<[u8; 32]>);

impl MasterKey {
    /// The text of a new key file.
    pub fn generate() -> SecretString {
        format!("{FIRST}{}", hex::encode(random::<32>())).into()
    }

    /// The text of this file with a new secret, which is for everything from `since`.
    pub fn rotated(&self, since: KeyId) -> SecretString {
        let new = Root(SecretBox::new(Box::new(random())));
        let later = self.later.iter().map(|(id, root)| (*id, root)).chain([(since, &new)]);
        let lines = later.map(|(id, root)| {
            format!("{LATER}{}.{}.{}\n", id.epoch, id.generation.0, root.expose())
        });
        format!("{FIRST}{}\n{}", self.first.expose(), lines.collect::<String>()).into()
    }

    pub fn parse(text: &SecretString) -> Option<Self> {
        let mut lines = text.expose_secret().split_whitespace();
        let first = Root::parse(lines.next()?.strip_prefix(FIRST)?)?;
        let later = lines.map(|line| {
            let (epoch, rest) = line.strip_prefix(LATER)?.split_once('.')?;
            let (generation, secret) = rest.split_once('.')?;
            let generation = Generation(generation.parse().ok()?);
            Some((KeyId { epoch: epoch.parse().ok()?, generation }, Root::parse(secret)?))
        });
        let later: Vec<_> = later.collect::<Option<_>>()?;
        later.is_sorted_by(|a, b| a.0.epoch < b.0.epoch).then_some(Self { first, later })
    }

    /// The first CA and generation of the newest secret. `None` if the file was never rotated.
    pub fn rotated_at(&self) -> Option<KeyId> {
        self.later.last().map(|(id, _)| *id)
    }

    /// The secret that the CA of `epoch` is derived from.
    pub(super) fn at(&self, epoch: Epoch) -> &Root {
        self.later.iter().rfind(|(id, _)| id.epoch <= epoch).map_or(&self.first, |(_, root)| root)
    }

    pub(super) fn newest(&self) -> &Root {
        self.later.last().map_or(&self.first, |(_, root)| root)
    }

    /// Derives a child of every secret, as the root of a family of keys.
    pub(super) fn branch(&self, purpose: &str) -> Self {
        let branch = |root: &Root| Root(SecretBox::new(Box::new(root.derive(purpose))));
        let later = self.later.iter().map(|(id, root)| (*id, branch(root)));
        Self { first: branch(&self.first), later: later.collect() }
    }
}

impl Root {
    fn parse(digits: &str) -> Option<Self> {
        let mut key = Box::new([0; 32]);
        hex::decode_to_slice(digits, &mut *key).ok()?;
        Some(Self(SecretBox::new(key)))
    }

    fn expose(&self) -> String {
        hex::encode(self.0.expose_secret())
    }

    pub fn derive(&self, purpose: &str) -> [u8; 32] {
        let mut key = [0; 32];
        Salt::new(HKDF_SHA256, b"nomadpaas")
            .extract(self.0.expose_secret())
            .expand(&[purpose.as_bytes()], HKDF_SHA256)
            .and_then(|material| material.fill(&mut key))
            .expect("SHA-256 yields 32 bytes");
        key
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rotation_keeps_the_earlier_secret_and_a_damaged_line_spoils_the_file() {
        let old = MasterKey::parse(&MasterKey::generate()).unwrap();
        let text = old.rotated(KeyId { epoch: Epoch(5), generation: Generation(9) });
        let new = MasterKey::parse(&text.expose_secret().replace('\n', "\r\n").into()).unwrap();
        assert_eq!(new.at(Epoch(4)).derive("a"), old.newest().derive("a"));
        assert_ne!(new.at(Epoch(5)).derive("a"), old.newest().derive("a"));

        let text = text.expose_secret();
        assert!(MasterKey::parse(&text[..text.len() - 3].into()).is_none());
    }
}
