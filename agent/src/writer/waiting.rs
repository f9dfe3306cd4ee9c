//! Puts waiting intents into effect, and keeps the deletion budget. Removals wait for the writer's
//! approval, and so do new revisions of an app that is on hold.

pub mod decide;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use humantime_serde::re::humantime::format_duration;
use nomadpaas_daemon::snapshot::Snapshot;
use nomadpaas_daemon::watchdog;
use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::{AppId, SecretId};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use crate::model::budget::{Budget, Limits};
use crate::model::error::{ReconcileError, Result};
use crate::model::event_kind::EventKind;
use crate::model::intents::Intents;
use crate::model::settings::LiveSettings;
use crate::store::Store;
use crate::store::cluster::revisions::Revisions;
use crate::store::cluster::{self, Records, Slot, local, mirror};
use crate::writer::waiting::decide::Decision;

pub const BUDGET: &str = "budget";

/// How soon the cluster's record loses a removal that has left the window.
const TICK: Duration = Duration::from_secs(10);

pub struct WaitingIntents<'a> {
    settings: &'a Snapshot<LiveSettings>,
    records: &'a Records<'a>,
    /// Locked from a decision until it is in effect, so that removals are counted one at a time.
    account: Mutex<Option<Account<'a>>>,
}

/// The budget as it is stored in Consul, and when this writer read or wrote it.
struct Account<'a> {
    budget: Budget,
    stored: Slot<'a>,
    since: Instant,
}

impl<'a> WaitingIntents<'a> {
    pub fn new(records: &'a Records<'a>, settings: &'a Snapshot<LiveSettings>) -> Self {
        Self { settings, records, account: Mutex::default() }
    }

    /// Puts the object's waiting intent into effect, or gives its version and why it still waits.
    pub async fn review(&self, key: &ObjectKey) -> Option<(Version, Condition)> {
        let version = self.records.store.intents().waiting.get(key)?.version;
        match self.admit(key).await {
            Ok(obstacle) => Some((version, Condition::new(Phase::Pending, obstacle?))),
            Err(error) => Some((version, error.into())),
        }
    }

    /// Puts the waiting intent into effect, or returns what it still waits for.
    async fn admit(&self, key: &ObjectKey) -> Result<Option<String>> {
        let store = self.records.store;
        match key {
            ObjectKey::App(id) => local::refresh(store, id).await?,
            ObjectKey::Secret(id) => {
                if let Some(app) = fallback_reader(store, id).await? {
                    return Ok(Some(format!(
                        "{app} needs this secret for a rollback, until its new revision is healthy"
                    )));
                }
            }
            ObjectKey::Tenant(_) | ObjectKey::Certificate(_) => {}
        }
        let mut account = watchdog::waiting(self.account.lock()).await;
        let intents = store.intents();
        let Some(intent) = intents.waiting.get(key) else { return Ok(None) };
        match decide::decide(&intents, intent) {
            Decision::Blocked(obstacle) => return Ok(Some(obstacle)),
            Decision::Budgeted(apps) if !self.charge(&mut account, &apps, &intents).await? => {
                return Ok(Some(self.spent()));
            }
            Decision::Budgeted(_) | Decision::Allowed => {}
        }
        mirror::publish(store, intent).await?;
        // The disk may have room again by the next pass.
        let stored = store.ledger.put_into_effect(Arc::clone(intent)).await;
        stored.map_err(|error| ReconcileError::Retry(format!("{error:#}").into()))?;
        Ok(None)
    }

    /// Drops removals from the stored budget as they leave its window. Otherwise the next writer
    /// would count removals of long ago.
    pub async fn expire_removals(&self) -> Infallible {
        let store = self.records.store;
        loop {
            watchdog::waiting(sleep(TICK)).await;
            let mut account = watchdog::waiting(self.account.lock()).await;
            let charged = self.charge(&mut account, &[], &store.intents()).await;
            if let Err(error @ ReconcileError::Terminal(_)) = charged {
                store.reporter.report(BUDGET, Err::<(), _>(error));
            }
        }
    }

    /// Brings the stored budget up to date, and returns whether it allows removing `apps`.
    async fn charge(
        &self,
        slot: &mut Option<Account<'a>>,
        apps: &[&AppId],
        intents: &Intents,
    ) -> Result<bool> {
        let (store, limits) = (self.records.store, self.settings.load().deletion_budget);

        // Taken, so that it is read again after a write that may or may not have happened.
        let mut account = match slot.take() {
            Some(account) => account,
            None => self.read().await?,
        };
        let (mut budget, now) = (account.budget.clone(), Instant::now());
        budget.advance(now - account.since, limits, intents);
        let is_admitted = budget.admit(apps, limits, intents);
        if budget.needs_saving(&account.budget) {
            account.stored.set(&budget).await?;
            if budget.is_spent() && !account.budget.is_spent() {
                store.journal.record(EventKind::ClusterBudget, None, &self.spent()).await;
            }
            account = Account { budget, since: now, ..account };
        }
        let outcome = if account.budget.is_spent() { Err(self.spent()) } else { Ok(()) };
        store.reporter.report(BUDGET, outcome);
        *slot = Some(account);
        Ok(is_admitted)
    }

    async fn read(&self) -> Result<Account<'a>> {
        let stored = self.records.slot(cluster::key(self.records.store, BUDGET)).await?;
        let budget = stored
            .get()
            .map_err(|why| ReconcileError::Terminal(format!("removals are held: {why}")))?;
        Ok(Account { budget: budget.unwrap_or_default(), stored, since: Instant::now() })
    }

    /// The message for a deletion budget that is used up.
    fn spent(&self) -> String {
        let store = self.records.store;
        let Limits { apps, percent, window } = self.settings.load().deletion_budget;
        format!(
            "removals are held by the deletion budget of {apps} apps and {percent}% in {}; run \
             `nomadpaas cluster confirm-removals {}` to go ahead, or deploy an app again to keep it",
            format_duration(window),
            store.cluster()
        )
    }
}

/// An app that may yet go back to a revision which reads the secret.
async fn fallback_reader(store: &Store, secret: &SecretId) -> Result<Option<AppId>> {
    let intents = store.intents();
    for (version, app, _) in intents.running() {
        if app.id.env_id() != secret.env || intents.replacement(&app.id).is_some() {
            continue;
        }
        let fallback = Revisions::list(store, &app.id).await?.fallback(version.content).await?;
        let mut components = fallback.iter().flat_map(|good| &good.components);
        if components.any(|it| it.secrets().contains(&secret.path)) {
            return Ok(Some(app.id.clone()));
        }
    }
    Ok(None)
}
