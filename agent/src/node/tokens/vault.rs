//! Keeps the agent's Vault token from expiring.

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use nomadpaas_daemon::snapshot::Snapshot;
use tokio::time::sleep;

use crate::clients::Vault;
use crate::model::settings::LiveSettings;

/// The longest wait between renewals.
const RENEWAL: Duration = Duration::from_hours(1);

/// The shortest wait between renewals, and the wait after a failure.
const RETRY: Duration = Duration::from_secs(5);

/// Renews the token on every agent, so that it is alive when one becomes the writer.
pub async fn renew(vault: Option<&Vault>, settings: &Snapshot<LiveSettings>) -> Infallible {
    let Some(vault) = vault else { return pending().await };
    // A reload may bring a token that has less time left.
    settings.rerun(|_| keep_renewed(vault)).await
}

async fn keep_renewed(vault: &Vault) -> Infallible {
    loop {
        // Only log a failure. The controllers that use Vault report it, with more context.
        let pause = match vault.renew_token().await {
            Ok(lease) => lease.map_or(RENEWAL, |lease| (lease / 3).clamp(RETRY, RENEWAL)),
            Err(error) => {
                tracing::debug!("cannot renew the token: {error}");
                RETRY
            }
        };
        sleep(pause).await;
    }
}
