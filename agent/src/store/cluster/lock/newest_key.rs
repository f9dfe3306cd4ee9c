//! Keeps an agent that has missed a rotation of the data key from becoming the writer.
//!
//! It could not decrypt all that the last writer acted on, and would undo that work. So the writer
//! leaves a value in Consul that is encrypted with its newest data key. Losing that value only
//! disables this check, until a writer puts it back.

use std::time::Duration;

use nomadpaas_daemon::watchdog;
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::wire::IDLE_TIMEOUT;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::model::error::ApiError;
use crate::store::{Store, cluster};

const NAME: &str = "newest-key";

/// How long to wait for the key. A connected hub that has not sent it by then has lost it in a
/// restore. This must be longer than a dead link takes to be noticed.
const KEY_TIMEOUT: Duration = IDLE_TIMEOUT.saturating_mul(2);

#[derive(Serialize, Deserialize)]
struct KeyProbe;

impl Stored for KeyProbe {}

/// Whether this agent has the newest data key, or a connected hub has failed to send it in time.
pub async fn is_known(store: &Store) -> Result<bool, ApiError> {
    let (mut rotations, mut status) = (store.identity.rotated.follow(), store.reporter.watch());
    let probe = store.consul.get(&cluster::key(store, NAME)).await?;
    if !probe.is_some_and(|it| store.data_key().is_behind(&it.value)) {
        return Ok(true);
    }
    tracing::warn!("this agent cannot be the writer until the hub has sent it the new data key");
    let change = async {
        tokio::select! {
            biased;
            _ = rotations.next() => {}
            _ = status.wait_for(|it| it.receives_intents() != Some(true)) => {}
        }
    };
    Ok(watchdog::waiting(timeout(KEY_TIMEOUT, change)).await.is_err())
}

/// Stores the probe under this agent's newest key, unless Consul has one as new. Writes nothing if
/// the key was never rotated.
pub async fn announce(store: &Store) -> Result<(), ApiError> {
    let (key, path) = (store.data_key(), cluster::key(store, NAME));
    if key.newest().is_some()
        && store.consul.get(&path).await?.and_then(|it| key.id_of(&it.value)) < key.newest()
    {
        store.consul.put(&path, key.encrypt(&path, &KeyProbe).0).await?;
    }
    Ok(())
}
