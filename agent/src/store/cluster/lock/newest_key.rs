//! Keeps an agent that has missed a rotation from becoming the writer.
//!
//! It could not read all that the last writer went by, and would undo it. So the writer leaves a
//! value in Consul that is sealed with its newest data key. Losing that value only lifts the guard,
//! until a writer puts it back.

use std::time::Duration;

use nomadpaas_daemon::watchdog;
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::wire::SILENCE;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::model::error::ApiError;
use crate::store::{Store, cluster};

const NAME: &str = "newest-key";

/// A hub that has not sent the key after this long has lost it in a restore. It has to be longer
/// than a dead link takes to be noticed.
const KEY_TIMEOUT: Duration = SILENCE.saturating_mul(2);

#[derive(Serialize, Deserialize)]
struct KeyProbe;

impl Stored for KeyProbe {
    const FORMAT: u32 = 1;
}

/// Whether this agent has the newest key, or else all that the hub could give it.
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

/// Writes nothing in a cluster whose key was never rotated.
pub async fn announce(store: &Store) -> Result<(), ApiError> {
    let (key, path) = (store.data_key(), cluster::key(store, NAME));
    if key.newest().is_some()
        && store.consul.get(&path).await?.and_then(|it| key.id_of(&it.value)) < key.newest()
    {
        store.consul.put(&path, key.seal(&path, &KeyProbe).0).await?;
    }
    Ok(())
}
