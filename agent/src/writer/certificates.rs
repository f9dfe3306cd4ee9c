//! Orders, renews and deletes the cluster's certificates, as [`plan`] says.

pub mod plan;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use chrono::Utc;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use nomadpaas_daemon::Sources;
use nomadpaas_daemon::snapshot::Snapshot;
use nomadpaas_shared::certificate::Bundle;
use nomadpaas_shared::encryption::Seed;
use nomadpaas_shared::names::HostPattern;
use tokio::time::sleep;

use super::certificates::plan::{Action, Step};
use crate::clients::backoff::Backoff;
use crate::clients::{Vault, acme};
use crate::model::certificates::needs::Needs;
use crate::model::certificates::orders::{Attempts, CertificateOrders, Issued, Record, Slot};
use crate::model::error::{ReconcileError, Result};
use crate::model::settings::issuers::{Issuer, Issuers, VaultPki};
use crate::model::settings::{Access, LiveSettings};
use crate::store::cluster::{Records, certificates};

pub const ORDERS: &str = "orders";

/// Enough that a few hosts which time out hold up no other, and few enough to stay under the 20
/// requests a second that Let's Encrypt allows an address.
const PARALLEL_STEPS: usize = 8;

/// Renewals go by the wall clock, which may jump while the writer sleeps.
const LONGEST_SLEEP: Duration = Duration::from_mins(1);

/// After a step, its host is skipped for this long, so that this agent's view of the orders catches
/// up.
const REST: Duration = Duration::from_secs(1);

/// Restarts when the issuers change. An order that this interrupts is retried, as after a crash.
pub async fn order(
    records: &Records<'_>,
    settings: &Snapshot<LiveSettings>,
    orders: &Snapshot<Option<CertificateOrders>>,
) -> Infallible {
    let start = async |issuers| order_from(records, settings, orders, &issuers).await;
    settings.rerun_on(|live| live.issuers.clone(), start).await
}

async fn order_from(
    records: &Records<'_>,
    settings: &Snapshot<LiveSettings>,
    orders: &Snapshot<Option<CertificateOrders>>,
    issuers: &Issuers,
) -> Infallible {
    let store = records.store;
    let (mut new_intents, mut new_orders) = (store.ledger.intents.follow(), orders.follow());
    let (mut busy, mut running) = (BTreeSet::new(), FuturesUnordered::new());
    loop {
        let mut pause = LONGEST_SLEEP;
        if let Some(orders) = &*orders.load() {
            let needs = Needs::new(&store.intents(), store.data_key());
            for step in plan::steps(issuers, &needs, orders) {
                if let Ok(wait) = (step.due - Utc::now()).to_std() {
                    pause = pause.min(wait);
                } else if busy.len() < PARALLEL_STEPS && busy.insert(step.host.clone()) {
                    let slot = orders.get(&step.host).cloned().unwrap_or_default();
                    running.push(run_step(records, settings, step, slot));
                }
            }
        }
        if running.is_empty() {
            store.reporter.clear(ORDERS);
        }
        tokio::select! {
            Some(host) = running.next() => drop(busy.remove(&host)),
            _ = new_intents.next() => {}
            _ = new_orders.next() => {}
            () = sleep(pause) => {}
        }
    }
}

async fn run_step(
    records: &Records<'_>,
    settings: &Snapshot<LiveSettings>,
    Step { host, action, .. }: Step<'_>,
    slot: Slot,
) -> HostPattern {
    let outcome = match action {
        Action::Order(issuer) => attempt(records, settings, issuer, &host, slot).await,
        Action::Drop => certificates::swap(records, &host, slot.index, None).await.map(drop),
    };
    if !matches!(outcome, Err(ReconcileError::Conflict)) {
        records.store.reporter.report(ORDERS, outcome);
    }
    sleep(REST).await;
    host
}

/// Orders one certificate. Fails only if Consul does: an issuer's refusal is recorded for the host.
async fn attempt(
    records: &Records<'_>,
    settings: &Snapshot<LiveSettings>,
    issuer: Issuer<'_>,
    host: &HostPattern,
    Slot { index, mut record }: Slot,
) -> Result<()> {
    let attempts = plan::next_attempt(&record, issuer, Utc::now());
    record.attempts = Some(attempts.clone());
    let index = certificates::swap(records, host, index, Some(&record)).await?;

    let (store, live) = (records.store, settings.load());
    match issue(issuer, host, &live.servers.vault, &store.identity.acme_key()).await {
        Ok(bundle) => {
            tracing::info!(%host, %issuer, until = %bundle.summary.not_after, "got a certificate");
            let (host, issuer, at) = (host.clone(), issuer.to_string(), Utc::now());
            let fresh = Some(Arc::new(Issued { host, issuer, at, bundle }));
            record = Record { issued: fresh, attempts: None };
        }
        Err(error) => {
            tracing::warn!(%host, %issuer, "cannot get a certificate: {error:#}");
            let next_at = Utc::now() + issuer.pause(attempts.count);
            record.attempts =
                Some(Attempts { next_at, failure: Some(format!("{error:#}")), ..attempts });
        }
    }

    // A certificate counts against the authority's limits, so it is worth waiting for Consul.
    let mut backoff = Backoff::local();
    loop {
        match certificates::swap(records, host, index, Some(&record)).await {
            failed @ Err(ReconcileError::Api(_)) => {
                records.store.reporter.report(ORDERS, failed);
            }
            answered => return answered.map(drop),
        }
        backoff.pause().await;
    }
}

/// Each order reads the token and CA files afresh, so they can be replaced without a restart.
async fn issue(
    issuer: Issuer<'_>,
    host: &HostPattern,
    vault: &Access,
    account: &Seed,
) -> anyhow::Result<Bundle> {
    let (chain, key) = match issuer {
        Issuer::Vault(VaultPki { mount, role, ttl, .. }) => {
            let vault = Vault::new(vault, &mut Sources::default())?;
            let reply = vault.issue((mount, role), &host.to_string(), *ttl).await?;
            (reply.certificate + "\n" + &reply.ca_chain.join("\n"), reply.private_key)
        }
        Issuer::Acme(settings) => acme::issue(settings, account, host.base()).await?,
    };
    let bundle = Bundle::read(&chain, key.expose(), Utc::now())
        .context("the issued certificate cannot be used")?;
    ensure!(bundle.summary.covers(host), "the issued certificate does not name the host");
    Ok(bundle)
}
