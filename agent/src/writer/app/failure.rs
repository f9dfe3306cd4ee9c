//! Saves why a revision failed, and retries one that is not reverted.

use nomadpaas_shared::model::Generation;
use nomadpaas_shared::model::intent::{AppIntent, Intent};
use nomadpaas_shared::model::status::{Condition, Phase};
use uuid::Uuid;

use crate::clients::nomad::LiveJob;
use crate::store::cluster::failures::{Failure, LastFailure};
use crate::writer::instances::{AppAllocation, failed};
use crate::writer::jobs::Observed;
use crate::writer::{Result, Term};

/// One revision of an app, and the failures that this pass observed in its jobs.
pub struct Attempt<'a> {
    term: &'a Term<'a>,
    app: &'a AppIntent,
    tenant: Uuid,
    content: Generation,
    candidates: Vec<Vec<AppAllocation>>,
    /// The jobs that Nomad has stopped trying, each with the name of its group.
    stalled: Vec<(LiveJob, &'a str)>,
}

impl<'a> Attempt<'a> {
    pub fn new(
        term: &'a Term<'a>,
        app: &'a AppIntent,
        tenant: Uuid,
        content: Generation,
        seen: &Observed,
    ) -> Self {
        let stalled = app.components.iter().filter_map(|it| {
            let seen = seen.get(app.id.job(&it.name).as_str()).filter(|it| it.is_stalled())?;
            Some((seen.job.clone()?, it.name.as_str()))
        });
        let candidates = failed::candidates(app, seen);
        Self { term, app, tenant, content, candidates, stalled: stalled.collect() }
    }

    /// Saves the cause and the last log lines, in place of those of any earlier failure.
    pub async fn save(&mut self, message: &str) -> Result<()> {
        let last = self.last().await?;
        last.replace(&self.term.records, &self.describe(message).await).await
    }

    /// Like [`Self::save`], for a revision that is not reverted. Every pass finds it failed, and
    /// only the first saves that.
    pub async fn save_once(&mut self, message: &str) -> Result<()> {
        let mut last = self.last().await?;
        let is_retried = !self.stalled.is_empty();
        let failure = match last.failure.take().filter(|it| it.content == self.content) {
            Some(kept) if kept.is_retried || !is_retried => return Ok(()),
            Some(kept) => kept,
            None => self.describe(message).await,
        };
        last.replace(&self.term.records, &Failure { is_retried, ..failure }).await
    }

    /// Registers a new version of each stalled job. Nomad places nothing for a failed deployment,
    /// and a new version gets a new one. So the app still starts once its image is pushed or a node
    /// has room.
    pub async fn retry(&self) {
        let namespace = self.app.id.env_id().namespace();
        let nomad = self.term.nomad.within(namespace.as_str());
        for (job, group) in &self.stalled {
            if let Err(error) = nomad.renew(job, group).await {
                tracing::warn!(job = job.stub.id, "cannot have Nomad try the job again: {error}");
            }
        }
    }

    /// Reports a revision that is being [retried](Self::retry) as failed until it is healthy.
    /// Otherwise its phase would flip with each of Nomad's deployments.
    pub async fn annotate(&self, condition: Condition) -> Result<Condition> {
        if condition.phase != Phase::Progressing {
            return Ok(condition);
        }
        let retried =
            self.last().await?.failure.filter(|it| it.content == self.content && it.is_retried);
        Ok(match retried {
            Some(Failure { message, .. }) => {
                Condition::new(Phase::Failed, format!("{message}; Nomad is trying it again"))
            }
            None => condition,
        })
    }

    /// Deletes the last failure, now that `intent` is healthy. After a rollback to an earlier
    /// revision it stays, since that has not fixed it.
    pub async fn clear_failure(&self, intent: &Intent) -> Result<()> {
        let Some(failure) = self.last().await?.failure else { return Ok(()) };
        if intent.is_rollback && self.app.revision < failure.revision {
            return Ok(());
        }
        LastFailure::delete(&self.term.records, &self.app.id).await
    }

    async fn last(&self) -> Result<LastFailure> {
        Ok(LastFailure::read(self.term.store, &self.app.id, self.tenant).await?)
    }

    async fn describe(&mut self, message: &str) -> Failure {
        let candidates = std::mem::take(&mut self.candidates);
        let Self { term, app, content, .. } = *self;
        let instances = failed::collect(term.store, term.nomad, app, message, candidates).await;
        let (revision, message) = (app.revision, message.to_owned());
        Failure { content, revision, message, is_retried: false, instances }
    }
}
