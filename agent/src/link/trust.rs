//! Renews the agent's certificate, or its key, when the hub says so, and takes the cluster's new
//! keys.

use std::convert::Infallible;

use anyhow::{Context, ensure};
use chrono::{DateTime, TimeDelta, Utc};
use nomadpaas_shared::wire::trust::{Installed, TrustCommand};

use super::Stream;
use super::backend::{Backend, Handles};
use crate::store::identity::Key;

/// The clock skew that is reported. It is well above network delay, and can misorder events.
const NOTICEABLE_SKEW: TimeDelta = TimeDelta::minutes(5);

const KEYRING: &str = "keyring";

pub async fn serve(
    backend: &impl Backend,
    (mut replies, mut orders): Stream,
) -> anyhow::Result<Infallible> {
    let (Handles { keyring, reporter, .. }, mut requested) = (backend.handles(), None);
    loop {
        match orders.receive().await? {
            TrustCommand::Request { rekey } => {
                let key = if rekey { Key::generate()? } else { keyring.key() };
                replies.send(&key.signing_request()?).await?;
                requested = Some(key);
            }
            TrustCommand::Install(issued) => {
                let key = requested
                    .take()
                    .context("the hub sent a certificate that this agent did not ask for")?;
                let stored = keyring.install(key.clone(), issued).await;
                let installed: Installed = match &stored {
                    Err(error) if key != keyring.key() => Err(format!("{error:#}")),
                    _ => Ok(()),
                };
                reporter.report(KEYRING, stored);
                replies.send(&installed).await?;
            }
            TrustCommand::RecoveryData(recovery_data) => {
                reporter.report(KEYRING, keyring.set_recovery_data(recovery_data).await);
            }
            TrustCommand::Keys(keys) => {
                // A success may have written nothing, so it must not clear an earlier failure.
                if let failed @ Err(_) = backend.add_keys(keys).await {
                    reporter.report(KEYRING, failed);
                }
                replies.send(&()).await?;
            }
            TrustCommand::Time(hub) => {
                reporter.report("clock", compare_clocks(Utc::now(), hub));
                let is_unsaved = reporter.watch().borrow().health.problems.contains_key(KEYRING);
                if is_unsaved {
                    reporter.report(KEYRING, keyring.save().await);
                }
            }
        }
    }
}

/// Fails on a large skew. It is rounded to minutes, so the message is stable and logged once.
fn compare_clocks(own: DateTime<Utc>, hub: DateTime<Utc>) -> anyhow::Result<()> {
    let skew = own - hub;
    let minutes = (skew.abs() + TimeDelta::seconds(30)).num_minutes();
    let way = if own > hub { "ahead of" } else { "behind" };
    ensure!(
        skew.abs() < NOTICEABLE_SKEW,
        "the node's clock is {minutes} minutes {way} the hub's; check time synchronization on both"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clock_skew_is_reported_with_its_size() {
        let hub = DateTime::UNIX_EPOCH;
        assert!(compare_clocks(hub + TimeDelta::minutes(4), hub).is_ok());
        let error = compare_clocks(hub - TimeDelta::seconds(3599), hub).unwrap_err();
        assert_eq!(
            error.to_string(),
            "the node's clock is 60 minutes behind the hub's; check time synchronization on both"
        );
    }
}
