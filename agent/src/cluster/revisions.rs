//! The last revisions of each app that were healthy here, as the hub signed them.
//!
//! They are read only to go back to one, so they cost an agent no memory.

use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::intent::{AppIntent, Body};
use nomadpaas_shared::model::signed::{Envelope, Verified};
use nomadpaas_shared::model::{Generation, Version};
use nomadpaas_shared::names::AppId;

use crate::Agent;
use crate::clients::ApiError;

/// The one that runs, and the one that an operator may roll back to.
const KEPT: usize = 2;

pub struct Revisions<'a> {
    agent: &'a Agent,
    app: &'a AppId,
    prefix: String,
    /// Newest first.
    versions: Vec<Version>,
}

impl<'a> Revisions<'a> {
    pub async fn list(agent: &'a Agent, app: &'a AppId) -> Result<Self, ApiError> {
        let prefix = super::key(agent, format_args!("revisions/{app}/"));
        let paths = agent.consul.keys(&prefix).await?;
        let mut versions: Vec<Version> =
            paths.iter().filter_map(|path| path.strip_prefix(&prefix)?.parse().ok()).collect();
        versions.sort_unstable_by(|a, b| b.cmp(a));
        Ok(Self { agent, app, prefix, versions })
    }

    /// Whether this content, or a later one, has been healthy.
    pub fn reach(&self, content: Generation) -> bool {
        self.versions.first().is_some_and(|newest| newest.content >= content)
    }

    pub fn has_any_before(&self, content: Generation) -> bool {
        self.versions.last().is_some_and(|oldest| oldest.content < content)
    }

    pub async fn add(self, intent: &Verified) -> Result<(), ApiError> {
        if self.reach(intent.version.content) {
            return Ok(());
        }
        self.agent.consul.put(&self.path(intent.version), intent.envelope().encode()).await?;
        self.drop_all_but(KEPT - 1).await
    }

    pub async fn clear(self) -> Result<(), ApiError> {
        self.drop_all_but(0).await
    }

    /// What to go back to if `content` fails. Content that has been healthy is not to blame.
    pub async fn fallback(&self, content: Generation) -> Result<Option<AppIntent>, ApiError> {
        if self.reach(content) { Ok(None) } else { self.before(content).await }
    }

    /// The newest that is older than `content` and bears the hub's signature.
    pub async fn before(&self, content: Generation) -> Result<Option<AppIntent>, ApiError> {
        for version in self.versions.iter().filter(|version| version.content < content) {
            let pair = self.agent.consul.get(&self.path(*version)).await?;
            let intent = pair
                .and_then(|pair| Envelope::decode(&pair.value.0).ok())
                .and_then(|envelope| self.agent.ledger.verify(envelope).ok());
            if let Some(Body::App(app)) = intent.as_ref().map(|intent| &intent.body)
                && app.id == *self.app
            {
                return Ok(Some(app.clone()));
            }
        }
        Ok(None)
    }

    async fn drop_all_but(&self, newest: usize) -> Result<(), ApiError> {
        for version in self.versions.iter().skip(newest) {
            self.agent.consul.delete(&self.path(*version)).await?;
        }
        Ok(())
    }

    fn path(&self, version: Version) -> String {
        format!("{}{version}", self.prefix)
    }
}
