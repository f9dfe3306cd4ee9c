//! What the link needs of the agent behind it.

use std::convert::Infallible;

use nomadpaas_daemon::watchdog;
use nomadpaas_shared::model::Blob;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::signed::Envelope;
use nomadpaas_shared::wire::trust::Rotated;
use nomadpaas_shared::wire::{Digest, Receipt};
use quinn::{Connection, Endpoint};
use uuid::Uuid;

use crate::clients::backoff::Backoff;
use crate::clients::consul::Cursor;
use crate::store::cluster::{local, mirror};
use crate::store::identity::Keyring;
use crate::store::journal::Journal;
use crate::store::status::StatusReporter;
use crate::store::{Store, cluster_metadata};

/// The state that a real agent and a fake one keep in the same way.
pub(crate) struct Handles<'a> {
    pub reporter: &'a StatusReporter,
    pub journal: &'a Journal,
    pub keyring: &'a Keyring,
    pub hubs: &'a [String],
    pub instance: Option<Uuid>,
    /// A UDP socket to share. With `None`, each attempt to connect opens its own.
    pub socket: Option<&'a Endpoint>,
}

/// The agent behind a link: a real one, or the benchmarks' [`FakeAgent`](super::FakeAgent).
pub(crate) trait Backend {
    fn handles(&self) -> Handles<'_>;

    /// How many intents are in effect.
    fn intent_count(&self) -> usize;
    fn digest(&self) -> Digest;
    fn cluster_metadata(&self) -> Option<Blob>;
    fn fetch(&self, key: &ObjectKey) -> Option<Envelope>;
    async fn store(&self, envelopes: Vec<Envelope>) -> Vec<Receipt>;
    async fn store_cluster_metadata(&self, encrypted: Blob);
    async fn add_keys(&self, keys: Rotated) -> anyhow::Result<()>;
    async fn note_in_sync(&self);

    /// Serves the requests for which the hub opens a stream, such as those for logs.
    async fn serve_requests(&self, connection: &Connection) -> anyhow::Result<Infallible>;
}

/// The real agent's [`Backend`]. `serve_requests` is passed in because it belongs to the `writer`
/// layer, which the link may not use.
pub struct AgentBackend<'a, A> {
    pub store: &'a Store,
    pub serve_requests: A,
}

impl<A: AsyncFn(&Connection) -> anyhow::Result<Infallible>> Backend for AgentBackend<'_, A> {
    fn handles(&self) -> Handles<'_> {
        let Store { reporter, journal, identity, .. } = self.store;
        let (keyring, hubs) = (&identity.keyring, &identity.enrolment.hubs);
        Handles {
            reporter,
            journal,
            keyring,
            hubs,
            instance: Some(identity.instance),
            socket: None,
        }
    }

    fn intent_count(&self) -> usize {
        self.store.intents().in_effect.len()
    }

    fn digest(&self) -> Digest {
        self.store.intents().digest()
    }

    fn cluster_metadata(&self) -> Option<Blob> {
        cluster_metadata::read(&self.store.data_dir)
    }

    fn fetch(&self, key: &ObjectKey) -> Option<Envelope> {
        self.store.intents().newest(key).map(|intent| intent.envelope().clone())
    }

    /// Returns a receipt for each intent. One that fails verification does not hold up the others.
    async fn store(&self, envelopes: Vec<Envelope>) -> Vec<Receipt> {
        let ledger = &self.store.ledger;
        retry_write(self.store, async || {
            let (mut trusted, mut refusals) = (Vec::new(), Vec::new());
            for envelope in &envelopes {
                refusals.push(ledger.verify(envelope.clone()).map(|it| trusted.push(it)).err());
            }
            // A new data key comes on another stream, and may arrive after the intent.
            let mut rotations = self.store.identity.rotated.follow();
            while trusted.iter().any(|intent| self.store.lacks_key_for(intent)) {
                watchdog::waiting(rotations.next()).await;
            }
            let mut stored = ledger.store(trusted).await?.into_iter().map(Receipt::Stored);
            let receipts = refusals.into_iter().filter_map(|refusal| match refusal {
                Some(reason) => Some(Receipt::Refused(reason.to_string())),
                None => stored.next(),
            });
            Ok(receipts.collect())
        })
        .await
    }

    async fn store_cluster_metadata(&self, encrypted: Blob) {
        let dir = &self.store.data_dir;
        retry_write(self.store, async || cluster_metadata::write(dir, encrypted.clone()).await)
            .await;
    }

    async fn add_keys(&self, keys: Rotated) -> anyhow::Result<()> {
        let saved = self.store.identity.add_keys(keys).await;
        self.store.ledger.hub.store(self.store.identity.intent_key());
        saved
    }

    async fn note_in_sync(&self) {
        if !self.store.intents().complete
            && let Err(error) =
                watchdog::watch("catch-up", Box::pin(pull_from_cluster(self.store))).await
        {
            tracing::warn!(
                "cannot read the cluster's intents from Consul, so this node has only those from \
                 the hub: {error:#}"
            );
        }
        retry_write(self.store, async || self.store.ledger.mark_complete().await).await;
    }

    async fn serve_requests(&self, connection: &Connection) -> anyhow::Result<Infallible> {
        (self.serve_requests)(connection).await
    }
}

/// Fills the ledger from Consul with what the hub cannot send: local decisions, apps whose removal
/// is still waiting, and whatever the hub lost in a restore.
async fn pull_from_cluster(store: &Store) -> anyhow::Result<()> {
    local::pull(store, &mut Cursor::default()).await?;
    mirror::pull(store, &mut Cursor::default()).await
}

/// Repeats `write` until it succeeds. The link stays up, so the hub can show the problem.
async fn retry_write<T>(store: &Store, write: impl AsyncFn() -> anyhow::Result<T>) -> T {
    let mut backoff = Backoff::local();
    loop {
        match store.reporter.report("ledger", watchdog::watch("ledger", write()).await) {
            Some(written) => return written,
            None => backoff.pause().await,
        }
    }
}
