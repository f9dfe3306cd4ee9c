//! Rolls the new values of secrets out to an app's jobs, and reverts those that fail.
//!
//! A job names the [versions](crate::writer::secrets::versions) that it reads. This module chooses
//! them before the jobs are planned, writes their copies before a job is registered, and deletes
//! the copies that are no longer needed.

mod observe;
mod plan;
mod watchers;

use std::collections::BTreeMap;

use nomadpaas_shared::model::Hash;
use nomadpaas_shared::model::app::{Component, Kind, SecretRef};
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::AppId;
use nomadpaas_shared::translate::SecretVersions;
use observe::Choice;
pub use plan::Rotation;
pub use watchers::watcher;

use super::apply::Applier;
use super::plan::Planner;
use super::{AppRecord, Observed, readers};
use crate::model::event_kind::EventKind;
use crate::writer::secrets::versions::Values;
use crate::writer::{Context, Result, secrets};

/// By job ID, what one pass has chosen for the secrets of an app's jobs.
pub struct Rotations(BTreeMap<String, Choice>);

impl Rotations {
    /// Reads the secrets and chooses their versions. It writes nothing.
    pub async fn observe(cx: &Context<'_>, planner: &Planner<'_>) -> Result<Self> {
        observe::choose(cx, planner).await.map(Self)
    }

    /// For an app on hold: leaves each job with its versions. A new failure is not reverted then,
    /// so it must not be reported as reverted.
    pub fn suspend(&mut self, record: &AppRecord) {
        self.0.retain(|id, choice| {
            choice.versions = None;
            record.rotations.get(id).is_some_and(|it| it.rejected == choice.rotation.rejected)
        });
    }

    /// Records which versions have passed or failed.
    pub async fn save(&mut self, applier: &mut Applier<'_>) -> Result<()> {
        for (id, choice) in &mut self.0 {
            save_choice(applier, id, choice).await?;
        }
        Ok(())
    }

    /// The chosen versions, for [`Planner::versions`].
    pub fn versions(&self) -> BTreeMap<String, SecretVersions> {
        self.0.iter().filter_map(|(id, it)| Some((id.clone(), it.versions.clone()?))).collect()
    }

    /// The versions that a deploy would choose if it also changed the keys `new_values`.
    pub async fn forecast(
        cx: &Context<'_>,
        planner: &Planner<'_>,
        new_values: &[SecretRef],
    ) -> Result<BTreeMap<String, SecretVersions>> {
        let mut versions = Self::observe(cx, planner).await?.versions();
        for component in planner.components.iter().filter(|it| !matches!(it.kind, Kind::Task(_))) {
            if let Some(SecretRef { path, .. }) = readers::first_read(component, new_values) {
                let job = versions.entry(planner.app.job(&component.name).to_string()).or_default();
                job.insert(path.clone(), Hash::of(&"a version that no job has"));
            }
        }
        Ok(versions)
    }

    /// Makes sure that the component's tasks will find their secrets, or says what they wait for.
    pub async fn require(
        &self,
        applier: &mut Applier<'_>,
        component: &Component,
    ) -> Result<(), Condition> {
        let (env, id) = (applier.app.env_id(), applier.app.job(&component.name).to_string());
        secrets::require(applier.term, &env, component).await?;
        let Some(choice) = self.0.get(&id) else { return Ok(()) };
        if let Some(obstacle) = &choice.obstacle {
            return Err(obstacle.clone());
        }
        // Any other versions were written when they were the newest.
        if let Some(values) = choice.newest_if(choice.versions.as_ref()) {
            values.publish(applier.term.store, &env).await?;
            write(applier, &id, values).await?;
        }
        Ok(())
    }

    /// Adds to a job's condition that it does not run with the newest values.
    pub fn annotate(&self, app: &AppId, id: &str, condition: Condition) -> Condition {
        let Some(choice) = self.0.get(id) else { return condition };
        let Condition { phase, message } = &condition;
        match (&choice.revert, &choice.newest) {
            (Some(revert), _) => {
                Condition::new(Phase::RolledBack.max(*phase), revert.message(&app.name, &condition))
            }
            (None, Some(Err(lack))) if lack.phase == Phase::Pending && *phase == Phase::Healthy => {
                let message = format!("{message} with its last values, and {}", lack.message);
                Condition::new(Phase::Degraded, message)
            }
            (None, _) => condition,
        }
    }

    /// Repairs the copies in use and deletes the rest. An unreachable secret store is an error only
    /// for an app that `is_leaving`, whose record must last until its copies are gone.
    pub async fn clean_up(
        &self,
        applier: &mut Applier<'_>,
        seen: &Observed,
        is_leaving: bool,
    ) -> Result<()> {
        for (id, rotation) in applier.current().rotations {
            match self.clean_up_job(applier, &id, rotation, seen).await {
                Err(error) if is_leaving => return Err(error),
                Err(error) => tracing::debug!(job = id, "cannot tidy its secrets: {error}"),
                Ok(()) => {}
            }
        }
        Ok(())
    }

    async fn clean_up_job(
        &self,
        applier: &mut Applier<'_>,
        id: &str,
        mut rotation: Rotation,
        seen: &Observed,
    ) -> Result<()> {
        let (env, mut record) = (applier.app.env_id(), applier.current());
        let job = record.jobs.get(id).filter(|job| job.outcome.is_none());
        let choice = self.0.get(id);
        if let Some(values) = choice.and_then(|it| it.newest_if(job.map(|job| &job.secrets))) {
            values.write(applier.term, &env).await?;
        }
        for copy in rotation.unneeded(job, seen.get(id), choice.and_then(|it| it.versions.as_ref()))
        {
            applier.record.fence(applier.current()).await?;
            copy.erase(applier.term, &env).await?;
            rotation.copies.remove(&copy);
        }
        if job.is_none() {
            rotation = Rotation { copies: rotation.copies, ..Rotation::default() };
        }
        if rotation == Rotation::default() {
            record.rotations.remove(id);
        } else {
            record.rotations.insert(id.to_owned(), rotation);
        }
        applier.record.set(record).await
    }
}

async fn save_choice(applier: &mut Applier<'_>, id: &str, choice: &mut Choice) -> Result<()> {
    // Without a copy of the values that the job has now, a revert would have nothing to read.
    if let Some(values) = &choice.adopted
        && let Err(error) = write(applier, id, values).await
    {
        choice.obstacle = Some(error.into());
        choice.versions = None;
        return Ok(());
    }
    let mut record = applier.current();
    let before = record.rotations.remove(id).unwrap_or_default();
    let after = Rotation { copies: before.copies.clone(), ..choice.rotation.clone() };
    if after == before {
        return Ok(());
    }
    let is_new_failure = after.rejected != before.rejected;
    record.rotations.insert(id.to_owned(), after);
    applier.record.set(record).await?;
    if let Some(revert) = choice.revert.as_ref().filter(|_| is_new_failure) {
        let message = format!("the job {id} {}: {}", revert.summary, revert.reason);
        let (journal, app) = (&applier.term.store.journal, ObjectKey::App(applier.app.clone()));
        journal.record(EventKind::SecretRevert, Some(&app), &message).await;
    }
    Ok(())
}

/// Writes the copies of `values` that the job will read. They are recorded first, so none is
/// forgotten.
async fn write(applier: &mut Applier<'_>, id: &str, values: &Values) -> Result<()> {
    let mut record = applier.current();
    record.rotations.entry(id.to_owned()).or_default().copies.extend(values.copies().cloned());
    applier.record.set(record).await?;
    values.write(applier.term, &applier.app.env_id()).await
}
