//! Carries out a plan's steps.
//!
//! The lock alone does not stop a writer that was paused and replaced. So each change to a job has
//! three steps: read the job's index, write the app's record on condition of still holding the lock
//! (`fence`), and write to Nomad on condition of that index. The next pass finishes what a crash
//! left half done. A task has one more step before these: see [`super::attempts`].

use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::status::Condition;
use nomadpaas_shared::names::AppId;
use nomadpaas_shared::translate::JobKind;

use super::attempts::AttemptCounter;
use super::plan::{Decision, Registration, Step};
use super::record::{AppRecord, JobRecord, Registered};
use super::volumes;
use crate::clients::nomad::Scoped;
use crate::model::error::{ApiError, Result};
use crate::model::event_kind::EventKind;
use crate::model::metrics;
use crate::store::cluster::Entry;
use crate::writer::Term;

pub struct Applier<'a> {
    pub nomad: Scoped<'a>,
    pub record: Entry<'a, AppRecord>,
    pub term: &'a Term<'a>,
    pub app: &'a AppId,
}

impl<'a> Applier<'a> {
    /// Reads the app's record. This fails if a later `version` is recorded.
    pub async fn open(
        term: &'a Term<'a>,
        namespace: &'a str,
        app: &'a AppId,
        version: Version,
    ) -> Result<Self> {
        let record = term.records.open(&ObjectKey::App(app.clone()), version).await?;
        Ok(Self { term, nomad: term.nomad.within(namespace), record, app })
    }

    /// Returns the job's condition afterwards.
    pub async fn apply(
        &mut self,
        Decision { job: id, condition, step }: Decision,
    ) -> Result<Condition> {
        let Some(step) = step else { return Ok(condition) };
        let mut record = self.current();
        match step {
            Step::Register(mut registration) => {
                volumes::resolve_names(self.term.store, self.app, &mut registration.job).await?;
                return Ok(self.register(&id, &registration).await?.unwrap_or(condition));
            }
            Step::Conclude => {
                record.jobs.entry(id).and_modify(|job| job.outcome = Some(condition.clone()));
                self.record.set(record).await?;
            }
            Step::Forget => {
                let counter = match record.jobs.remove(&id).and_then(|job| job.attempt) {
                    Some(_) => Some(self.counter(&id).await?),
                    None => None,
                };
                self.record.set(record).await?;
                if let Some(counter) = counter {
                    counter.delete().await?;
                }
            }
            Step::Stop(index) => {
                self.record.fence(record.clone()).await?;
                if let Some(outcome) = self.nomad.stop_at(&id, index).await? {
                    outcome.or_conflict()?;
                } else {
                    // Nomad would not stop the job conditionally. Another writer may have taken
                    // over by now, so the lock is checked again before a plain stop.
                    self.record.fence(record).await?;
                    self.nomad.stop(&id).await?;
                }
            }
            Step::StopRuns(runs) => {
                for run in runs {
                    self.record.fence(record.clone()).await?;
                    self.nomad.stop(&run).await?;
                }
            }
            Step::Purge(jobs) => {
                for job in jobs {
                    self.record.fence(record.clone()).await?;
                    self.nomad.purge(&job).await?;
                }
            }
        }
        Ok(condition)
    }

    /// Returns a condition if the job has to wait.
    async fn register(
        &mut self,
        id: &str,
        registration: &Registration,
    ) -> Result<Option<Condition>> {
        let Registration { job, volumes, fingerprint, secrets, over, is_repair } = registration;
        let earlier = self.current().jobs.remove(id);
        let mut attempt = earlier.as_ref().and_then(|it| it.attempt);
        let with = |mut record: AppRecord, registered, attempt| {
            let (fingerprint, secrets) = (*fingerprint, secrets.clone());
            let job = JobRecord { fingerprint, secrets, registered, attempt, outcome: None };
            record.jobs.insert(id.to_owned(), job);
            record
        };
        // The plan also finds a job that Nomad would refuse, before anything is written for it.
        let changes = self.nomad.plan(job).await?.changes();
        if changes.is_empty()
            && !volumes::is_any_lost(&self.term.records, self.nomad, volumes).await?
        {
            let registered = over.map(|(registered, _)| registered);
            self.record.set(with(self.current(), registered, attempt)).await?;
            return Ok(None);
        }
        if let Some(waiting) =
            Box::pin(volumes::prepare(self.term, self.nomad, job, volumes)).await?
        {
            return Ok(Some(waiting));
        }

        let lost = Registered::lost(over.map(|(it, _)| it), *fingerprint);
        if job.kind() == JobKind::Batch {
            let counter = self.counter(id).await?;
            let open = earlier.and_then(|it| it.open_attempt(*fingerprint));
            if open.is_some_and(|it| counter.predates(it)) {
                tracing::warn!(
                    job = id,
                    "Nomad was restored and may already have run the task, so it is not run again"
                );
                self.record.set(with(self.current(), Some(lost), attempt)).await?;
                return Ok(None);
            }
            attempt = Some(counter.advance(self.record.serial()).await?);
        }

        let under_way = over.map(|(registered, _)| registered.superseded());
        self.record.fence(with(self.current(), under_way, attempt)).await?;
        self.nomad.register(job, over.map_or(0, |(it, _)| it.modify_index)).await?.or_conflict()?;
        tracing::info!(job = id, "registered the job");
        metrics::count_registration();
        if *is_repair {
            let changes = if over.is_some() { &changes[..] } else { &[] };
            let (journal, app) = (&self.term.store.journal, ObjectKey::App(self.app.clone()));
            journal.record(EventKind::AppDrift, Some(&app), &repaired(id, changes)).await;
        }

        // The index in Nomad's answer can be wrong. A later version is someone else's edit.
        let version = over.map_or(0, |(_, version)| version + 1);
        let registered = match self.nomad.job(id).await? {
            Some(live) if live.version > version => return Ok(None),
            Some(live) => (&live).into(),
            None => lost,
        };
        self.record.set(with(self.current(), Some(registered), attempt)).await?;
        Ok(None)
    }

    async fn counter(&self, job: &str) -> Result<AttemptCounter<'a>, ApiError> {
        AttemptCounter::read(self.term.store, self.term.nomad, self.app, job).await
    }

    pub fn current(&self) -> AppRecord {
        self.record.get().cloned().unwrap_or_default()
    }
}

/// The message for a drift event. `changes` names fields, never values, and is empty for a purged
/// job.
fn repaired(job: &str, changes: &[String]) -> String {
    const NAMED: usize = 10;

    let named = changes[..changes.len().min(NAMED)].join(", ");
    let what = match changes.len() {
        0 => "been purged".to_owned(),
        1..=NAMED => format!("changed in {named}"),
        all => format!("changed in {named} and {} more", all - NAMED),
    };
    format!("restored the job {job}, which had {what}")
}
