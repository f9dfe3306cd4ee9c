//! A fake agent for benchmarks: a real link with no cluster, so one process can act as a fleet.

use std::cell::RefCell;
use std::convert::Infallible;
use std::path::Path;

use nomadpaas_shared::model::Blob;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::signed::{Envelope, VerifyingKey};
use nomadpaas_shared::model::status::{Status, Subject};
use nomadpaas_shared::wire::trust::Rotated;
use nomadpaas_shared::wire::{Digest, JoinToken, Receipt};
use quinn::{Connection, Endpoint};

use super::Link;
use super::backend::{Backend, Handles};
use crate::store::data_dir;
use crate::store::identity::Keyring;
use crate::store::journal::Journal;
use crate::store::status::StatusReporter;

/// What a [`FakeAgent`] has in place of a ledger and a cluster.
pub trait FakeCluster {
    fn digest(&self) -> Digest;

    /// Takes an intent and returns its status, or why it is refused.
    fn take(&self, hub: &VerifyingKey, intent: Envelope) -> anyhow::Result<(ObjectKey, Status)>;

    fn note_in_sync(&self);
}

pub struct FakeAgent<H> {
    cluster: H,
    socket: Endpoint,
    hubs: Vec<String>,
    hub_key: VerifyingKey,
    keyring: Keyring,
    reporter: StatusReporter,
    journal: Journal,
    cluster_metadata: RefCell<Option<Blob>>,
}

impl<H: FakeCluster> FakeAgent<H> {
    /// Enrols as its cluster's writer. Its key goes in `dir`, and many may share one `socket`.
    pub async fn join(
        token: JoinToken,
        dir: &Path,
        socket: Endpoint,
        cluster: H,
    ) -> anyhow::Result<Self> {
        data_dir::create(dir)?;
        let keyring = Keyring::create(dir.join("keyring.json"))?;
        let (issued, credentials) =
            super::join::redeem(&token, &"n1".parse()?, &keyring.key()).await?;
        keyring.install(keyring.key(), issued).await?;
        let (reporter, journal) = (StatusReporter::new(false), Journal::open(dir)?);
        reporter.set_writer(true);
        let (hubs, hub_key, cluster_metadata) =
            (token.hubs, credentials.intent_key, RefCell::default());
        Ok(Self { cluster, socket, hubs, hub_key, keyring, reporter, journal, cluster_metadata })
    }

    pub async fn run(&self) -> anyhow::Result<Infallible> {
        Ok(Link::new(self)?.stay_connected().await)
    }
}

impl<H: FakeCluster> Backend for FakeAgent<H> {
    fn handles(&self) -> Handles<'_> {
        let Self { reporter, journal, keyring, hubs, socket, .. } = self;
        Handles { reporter, journal, keyring, hubs, instance: None, socket: Some(socket) }
    }

    fn intent_count(&self) -> usize {
        self.reporter.watch().borrow().statuses.len()
    }

    fn digest(&self) -> Digest {
        self.cluster.digest()
    }

    fn cluster_metadata(&self) -> Option<Blob> {
        self.cluster_metadata.borrow().clone()
    }

    fn fetch(&self, _: &ObjectKey) -> Option<Envelope> {
        None
    }

    async fn store(&self, envelopes: Vec<Envelope>) -> Vec<Receipt> {
        let store = |envelope| match self.cluster.take(&self.hub_key, envelope) {
            Ok((key, status)) => {
                let version = status.version;
                self.reporter.set_status(Subject::Object(key), status);
                Receipt::Stored(version)
            }
            Err(refusal) => Receipt::Refused(refusal.to_string()),
        };
        envelopes.into_iter().map(store).collect()
    }

    async fn store_cluster_metadata(&self, encrypted: Blob) {
        self.cluster_metadata.replace(Some(encrypted));
    }

    async fn add_keys(&self, _: Rotated) -> anyhow::Result<()> {
        Ok(())
    }

    async fn note_in_sync(&self) {
        self.cluster.note_in_sync();
    }

    async fn serve_requests(&self, connection: &Connection) -> anyhow::Result<Infallible> {
        Err(connection.closed().await.into())
    }
}
