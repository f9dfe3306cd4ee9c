//! Stores the hub's intents in the ledger, and sends back those that the hub has lost.

use std::convert::Infallible;
use std::time::Duration;

use nomadpaas_shared::wire::{self, Command, Hello, Reader, Writer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, sleep_until};

use super::backend::Backend;

/// The pause between two batches of intents is this times the ledger's size. Each batch makes the
/// edge render again, which costs more with a larger ledger. The hub gathers changes meanwhile.
const SPACING: Duration = Duration::from_micros(250);

const WIDEST_SPACING: Duration = Duration::from_secs(1);

pub(crate) fn hello(backend: &impl Backend) -> Hello {
    Hello {
        capability: wire::CAPABILITY,
        version: env!("CARGO_PKG_VERSION").to_owned(),
        digest: backend.digest(),
        metadata: backend.cluster_metadata(),
        instance: backend.handles().instance,
    }
}

pub(crate) async fn serve(
    backend: &impl Backend,
    mut commands: Reader<impl AsyncRead + Unpin>,
    mut replies: Writer<impl AsyncWrite + Unpin>,
    in_sync: &mut bool,
) -> anyhow::Result<Infallible> {
    let mut next_batch = Instant::now();
    loop {
        match commands.receive().await? {
            Command::Fetch(key) => replies.send(&backend.fetch(&key)).await?,
            Command::Store(envelopes) => {
                if Instant::now() < next_batch {
                    sleep_until(next_batch).await;
                }
                replies.send(&backend.store(envelopes).await).await?;
                let count = u32::try_from(backend.intent_count()).unwrap_or(u32::MAX);
                next_batch = Instant::now() + WIDEST_SPACING.min(SPACING * count);
            }
            Command::Metadata(encrypted) => {
                backend.store_cluster_metadata(encrypted).await;
                replies.send(&()).await?;
            }
            Command::InSync => {
                backend.note_in_sync().await;
                *in_sync = true;
            }
        }
    }
}
