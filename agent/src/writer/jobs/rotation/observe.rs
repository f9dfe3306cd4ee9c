//! Reads each job's secrets and how it is doing, and has its [`Rotation`] choose. Writes nothing.

use std::collections::BTreeMap;

use nomadpaas_shared::model::app::{Component, Kind};
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::{AppId, AppName};
use nomadpaas_shared::translate::SecretVersions;

use super::plan::{self, Observation, Rotation, Spec, Trial, Watched};
use crate::model::local::Replacement;
use crate::store::Store;
use crate::store::cluster::revisions::Revisions;
use crate::writer::jobs::plan::{Decision, Planner};
use crate::writer::secrets::versions::{self, Reader, Values, Which};
use crate::writer::{Context, Result};

/// What was decided about one job's secrets.
#[derive(Default)]
pub struct Choice {
    /// The job's record after this pass.
    pub rotation: Rotation,
    /// `None` leaves the job with what it has.
    pub versions: Option<SecretVersions>,
    /// Why the job cannot be registered now.
    pub obstacle: Option<Condition>,
    /// `None` for a task that has started, to which new values do not matter.
    pub newest: Option<Result<Values, Condition>>,
    /// The values of a job from release 0.1.0, of which there is no copy yet.
    pub adopted: Option<Values>,
    pub revert: Option<Revert>,
}

/// The message for a job that has gone back to earlier values.
pub struct Revert {
    pub summary: String,
    pub reason: String,
    /// The app's revision was rolled back for the same failure, so either could be the cause.
    pub is_with_revision: bool,
}

impl Revert {
    /// The status message of a job that is in this `condition` since it went back.
    pub fn message(&self, app: &AppName, Condition { phase, message }: &Condition) -> String {
        let Self { summary, reason, .. } = self;
        if *phase == Phase::Failed {
            format!("{summary}, and fails with that too: {message}")
        } else if self.is_with_revision {
            // The app's status goes on to give the failure.
            format!(
                "also {summary} ({message}); `nomadpaas restart {app}` tries the new value on \
                 this revision"
            )
        } else {
            format!(
                "{summary} ({message}). Set another value, or try this one again with `nomadpaas \
                 restart {app}`. It failed with: {reason}"
            )
        }
    }
}

impl Choice {
    /// The secrets' newest values, if they were read and have exactly these `versions`.
    pub fn newest_if(&self, versions: Option<&SecretVersions>) -> Option<&Values> {
        let newest = self.newest.as_ref()?.as_ref().ok()?;
        (versions == Some(&newest.versions())).then_some(newest)
    }
}

/// By job ID. `planner` must leave every job with the versions that it has.
pub async fn choose(cx: &Context<'_>, planner: &Planner<'_>) -> Result<BTreeMap<String, Choice>> {
    let (mut choices, mut decisions) = (BTreeMap::new(), None);
    for component in planner.components {
        let id = planner.app.job(&component.name).to_string();
        if versions::reads(component).is_empty() && !planner.record.rotations.contains_key(&id) {
            continue;
        }
        let decisions = decisions.get_or_insert_with(|| planner.eventual());
        if let Some(decision) = decisions.iter().find(|it| it.job == id) {
            choices.insert(id, choose_for(cx, planner, component, decision).await?);
        }
    }
    Ok(choices)
}

async fn choose_for(
    cx: &Context<'_>,
    planner: &Planner<'_>,
    component: &Component,
    decision: &Decision,
) -> Result<Choice> {
    let (id, env, reads) = (&decision.job, planner.app.env_id(), versions::reads(component));
    let reader = Reader { store: planner.secrets, env: &env, job: id, reads: &reads };
    let (current, seen) = (planner.current_record(component), planner.seen.get(id));
    let rotation = planner.record.rotations.get(id).cloned().unwrap_or_default();
    let mut choice = Choice { rotation, ..Choice::default() };

    // A job from release 0.1.0 reads secrets and names no versions of them.
    let record = planner.record.jobs.get(id).filter(|record| record.outcome.is_none());
    let is_unversioned = !reads.is_empty()
        && record.is_some_and(|record| record.secrets.is_empty())
        && seen.is_some_and(|seen| seen.job.is_some());
    if is_unversioned {
        let unknown = || Watched { reads: reads.clone(), versions: SecretVersions::new() };
        choice.rotation.watched.get_or_insert_with(unknown);
    } else if seen.is_none_or(|seen| current.is_some_and(|it| plan::is_settled(it, seen))) {
        choice.rotation.watched = None;
    }
    // A task runs once, with the values that it started with.
    if matches!(component.kind, Kind::Task(_)) && current.is_some() {
        return Ok(choice);
    }
    if let Some(watched) = &mut choice.rotation.watched
        && is_unversioned
        && current.is_some()
        && watched.versions.is_empty()
    {
        match Values::read(cx, &reader, Which::Stored).await {
            Ok(values) => (watched.versions, choice.adopted) = (values.versions(), Some(values)),
            // What it watches is not there, so any values are better than those that it has.
            Err(lack) if lack.phase == Phase::Pending => {}
            Err(error) => return Ok(Choice { obstacle: Some(error), ..choice }),
        }
    }

    let watched = choice.rotation.watched.as_ref().map(|it| it.versions.clone());
    let running =
        current.and_then(|it| if is_unversioned { watched } else { Some(it.secrets.clone()) });
    let running = running.filter(|versions| versions.len() == reads.len());
    let newest = Values::read(cx, &reader, Which::Newest).await;
    let newest_versions = newest.as_ref().ok().map(Values::versions);
    let (spec, trial) = (Spec::of(component, planner.secrets), trial(planner, component, decision));
    let has_fallback =
        matches!(trial, Trial::Failed(_)) && has_fallback(cx.store, planner.app).await?;
    let chosen = choice.rotation.choose(&Observation {
        spec,
        running: running.as_ref(),
        trial,
        newest: newest_versions.as_ref(),
        is_revert: planner.is_revert,
        has_fallback,
    });

    choice.obstacle = newest.as_ref().err().filter(|_| chosen.is_none()).cloned();
    // An upgrade alone registers no job, so an unversioned one stays until something changes.
    let stays = is_unversioned && decision.step.is_none() && chosen == running;
    choice.versions = chosen.filter(|_| !stays);
    choice.revert = choice.rotation.reverted(spec).map(|(paths, reason)| {
        let paths: Vec<_> = paths.into_iter().map(ToString::to_string).collect();
        let summary =
            format!("went back to the earlier value of the secret {}", paths.join(" and "));
        let is_with_revision = matches!(
            cx.store.intents().replacement(planner.app),
            Some(Replacement::Revert(revert)) if revert.reason.contains(reason)
        );
        Revert { summary, reason: reason.to_owned(), is_with_revision }
    });
    Ok(Choice { newest: Some(newest), ..choice })
}

/// A scheduled job has no replicas that could pass or fail, so its next run gets the new values.
fn trial(planner: &Planner, component: &Component, decision: &Decision) -> Trial {
    let Decision { job: id, condition, step } = decision;
    let live = planner.seen.get(id).and_then(|seen| seen.job.as_ref());
    if step.is_some() || component.kind.is_batch() {
        Trial::Undecided
    } else if condition.phase == Phase::Healthy || live.is_some_and(|live| live.stable) {
        Trial::Passed
    } else if planner.is_failure(decision) {
        Trial::Failed(condition.message.clone())
    } else {
        Trial::Undecided
    }
}

/// Whether the writer would answer a failure by taking the app back to an earlier revision.
async fn has_fallback(store: &Store, app: &AppId) -> Result<bool> {
    let intents = store.intents();
    let intent = intents.app(app).filter(|_| intents.replacement(app).is_none());
    let Some(content) = intent.map(|intent| intent.version.content) else { return Ok(false) };
    Ok(Revisions::list(store, app).await?.fallback(content).await?.is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_blamed_only_if_it_changed_alone_and_the_earlier_value_works() {
        let message = |is_with_revision, phase| {
            let revert =
                Revert { summary: "went back".into(), reason: "404".into(), is_with_revision };
            revert.message(&"shop".parse().unwrap(), &Condition::new(phase, "its state"))
        };
        let blames = |message: String| message.contains("Set another value");
        assert!(blames(message(false, Phase::Healthy)));
        assert!(!blames(message(true, Phase::Healthy)));
        assert_eq!(message(false, Phase::Failed), "went back, and fails with that too: its state");
    }
}
