//! The last revisions of each app that were healthy in this cluster, as the hub signed them.
//!
//! They stay in Consul and are read only to go back to one, so they cost an agent no memory. Their
//! versions are also in a replicated record, so that a restored Consul cannot pass off an older
//! revision as the last healthy one.

use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::intent::{AppIntent, Body};
use nomadpaas_shared::model::signed::{Envelope, Verified};
use nomadpaas_shared::model::{Generation, Version};
use nomadpaas_shared::names::AppId;
use serde::{Deserialize, Serialize};

use super::Records;
use crate::model::error::Result;
use crate::store::Store;

/// How many are kept: the one that runs, and the one that an operator may roll back to.
const KEPT: usize = 2;

pub struct Revisions<'a> {
    store: &'a Store,
    app: &'a AppId,
    prefix: String,
    /// All of `stored` and `recorded`, newest first.
    versions: Vec<Version>,
    /// The versions whose intents are in Consul.
    stored: Vec<Version>,
    /// The versions that the record lists.
    recorded: Vec<Version>,
}

#[derive(Serialize, Deserialize)]
struct HealthyVersions(Vec<Version>);

impl Stored for HealthyVersions {}

fn record_path(store: &Store, app: &AppId) -> String {
    super::key(store, format_args!("records/healthy/{app}"))
}

impl<'a> Revisions<'a> {
    pub async fn list(store: &'a Store, app: &'a AppId) -> Result<Self> {
        let prefix = super::key(store, format_args!("revisions/{app}/"));
        let paths = store.consul.keys(&prefix).await?;
        let stored: Vec<Version> =
            paths.iter().filter_map(|path| path.strip_prefix(&prefix)?.parse().ok()).collect();
        let recorded = Records::read_slot(store, &record_path(store, app)).await?;
        let recorded = recorded.map_or_else(Vec::new, |HealthyVersions(versions)| versions);
        let mut versions = [&stored[..], &recorded[..]].concat();
        versions.sort_unstable_by(|a, b| b.cmp(a));
        versions.dedup();
        Ok(Self { store, app, prefix, versions, stored, recorded })
    }

    /// Whether this content, or a later one, has been healthy.
    pub fn has_been_healthy(&self, content: Generation) -> bool {
        self.versions.first().is_some_and(|newest| newest.content >= content)
    }

    pub fn has_any_before(&self, content: Generation) -> bool {
        self.versions.last().is_some_and(|oldest| oldest.content < content)
    }

    /// Records that `intent` is healthy, and stores it again if Consul has lost it.
    pub async fn add(mut self, records: &Records<'_>, intent: &Verified) -> Result<()> {
        if !self.has_been_healthy(intent.version.content) {
            self.versions.insert(0, intent.version);
        }
        self.versions.truncate(KEPT);
        let newest = self.versions[0];
        if newest.content == intent.version.content && !self.stored.contains(&newest) {
            self.store.consul.put(&self.path(newest), intent.envelope().encode()).await?;
        }
        self.save(records).await
    }

    pub async fn clear(mut self, records: &Records<'_>) -> Result<()> {
        self.versions.clear();
        self.save(records).await
    }

    /// The revision to go back to if `content` fails. `None` if that content has been healthy,
    /// since it is then not the cause.
    pub async fn fallback(&self, content: Generation) -> Result<Option<AppIntent>> {
        if self.has_been_healthy(content) { Ok(None) } else { self.before(content).await }
    }

    /// The newest healthy revision before `content`, if Consul has it with the hub's signature.
    pub async fn before(&self, content: Generation) -> Result<Option<AppIntent>> {
        let older = self.versions.iter().find(|version| version.content < content);
        let Some(version) = older else { return Ok(None) };
        let pair = self.store.consul.get(&self.path(*version)).await?;
        let envelope = pair.and_then(|pair| Envelope::decode(&pair.value.0).ok());
        let intent = envelope.and_then(|envelope| self.store.ledger.verify(envelope).ok());
        Ok(match intent.as_ref().map(|intent| &intent.body) {
            Some(Body::App(app)) if app.id == *self.app => Some(app.clone()),
            _ => None,
        })
    }

    async fn save(&self, records: &Records<'_>) -> Result<()> {
        if self.recorded != self.versions {
            let mut slot = records.slot(record_path(self.store, self.app)).await?;
            match &self.versions[..] {
                [] => slot.delete().await?,
                versions => slot.set(&HealthyVersions(versions.to_vec())).await?,
            }
        }
        for version in self.stored.iter().filter(|it| !self.versions.contains(it)) {
            self.store.consul.delete(&self.path(*version)).await?;
        }
        Ok(())
    }

    fn path(&self, version: Version) -> String {
        format!("{}{version}", self.prefix)
    }
}
