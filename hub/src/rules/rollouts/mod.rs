//! Rollouts: taking a revision through the fleet in waves. Start with [`launch`] and [`advance`].
//!
//! A rollout is part of its app's record, so any hub that reads the record carries on the same way.
//! It has a [`plan`] of waves and waits, and a [`spread`] that says which cluster runs which
//! revision. The rollouts controller passes the agents' reports to the [`gate`], which decides
//! whether to go on. A failed rollout goes back to the [`baseline`], the last healthy revision.

pub mod baseline;
pub mod gate;
pub mod plan;
pub mod spread;
#[cfg(test)]
mod tests;
pub mod versions;
pub mod view;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use nomadpaas_shared::names::{AppId, SecretId};
use tracing::Level;
use versions::Generations;

use super::apps::{DeployMode, clusters_left, install, release};
use super::placement::{self, FleetStatus, update};
use super::quotas;
use super::recovery::carrier::Payload;
use super::recovery::source::RevisionSource;
use super::rollouts::gate::{Judgement, Next, Observation};
use crate::model::rollout::State;
use crate::model::{
    App, Draft, EventKind, Keys, Refusal, Result, Rollout, Stage, Wait, World, some_of,
};
use crate::rules::readiness::RECOVERY_WAIT;

/// Makes `app` the newest revision. It goes to all of its clusters, or with a rollout to the first
/// wave.
///
/// `before` is the world before the deploy, which has the old values of its inline secrets.
pub fn launch(draft: &mut Draft, before: &World, mut app: App) {
    let previous = before.live_app(&app.id);
    if let Some(old) = previous.filter(|old| old.active_rollout().is_some_and(Rollout::is_open)) {
        let what = format!("is superseded by revision {}", app.revision);
        announce(draft, old, EventKind::RolloutSupersede, &what);
    }
    let Some(rollout) = app.rollout.take() else {
        let (id, left) = (app.id.clone(), previous.map(|it| clusters_left(draft, it, &app)));
        draft.record_revision(&app);
        install(draft, app, &left.unwrap_or_default());
        crate::rules::moves::keep_secrets(draft, before, &id);
        return update::admit(draft, &id.tenant);
    };
    let mut rollout = Rollout { revision: app.revision, ..Arc::unwrap_or_clone(rollout) };
    for path in &app.spec.inline_secrets {
        let id = SecretId { env: app.id.env_id(), path: path.clone() };
        if let Some(old) = before.secrets.get(&id).filter(|it| draft.secrets.get(&id) != Some(it)) {
            rollout.spread.keep_secret(old);
        }
    }
    let app = with(&app, rollout.clone());
    announce(draft, &app, EventKind::RolloutStart, "begins its rollout");
    draft.record_revision(&app);
    enter(draft, &app, rollout);
}

/// Has the gate judge `observation`, and carries out what it decides.
pub fn advance(draft: &mut Draft, keys: &Keys, app: &App, observation: &Observation) {
    let Some(rollout) = app.active_rollout() else { return };
    if rollout.state == State::Recovered {
        if draft.now >= rollout.since + RECOVERY_WAIT && is_everywhere(draft, app, rollout) {
            complete(draft, app, rollout);
        }
        return;
    }
    let Judgement { failures, next } = rollout.judge(observation, draft.now);
    let is_news = !failures.is_empty() || next != Next::Stay || rollout.needs_check;
    if rollout.state != State::Running || !is_news {
        return;
    }
    if !failures.is_empty() {
        let faults = some_of(failures.iter().map(|(name, why)| format!("{name}: {why}")), "; ");
        announce(draft, app, EventKind::RolloutFailure, &format!("failed on {faults}"));
    }
    let mut rollout = Rollout { needs_check: false, ..rollout.clone() };
    rollout.failures.extend(failures);
    match next {
        Next::Stay => store(draft, app, rollout),
        Next::Soak(soaked) => {
            let soaking_since = Some(draft.now - soaked);
            store(draft, app, Rollout { soaking_since, soaked, ..rollout });
        }
        Next::Pass if has_lost_its_clusters(draft, app, &rollout) => {
            fail(draft, keys, app, &rollout, "none of its clusters is left".to_owned());
        }
        Next::Pass => enter(draft, app, Rollout { at: rollout.at + 1, ..rollout }),
        Next::Fail(reason) => fail(draft, keys, app, &rollout, reason),
    }
}

/// Pauses the rollout: no wave begins, and none is judged.
pub fn pause(draft: &mut Draft, id: &AppId) -> Result<()> {
    let (app, rollout) = unfinished(draft, id)?;
    if rollout.state == State::Running {
        let what = format!("is paused at {}", rollout.progress());
        announce(draft, &app, EventKind::RolloutPause, &what);
        store(draft, &app, Rollout { state: State::Paused, ..Rollout::clone(&rollout) });
    }
    Ok(())
}

/// Ends a pause, or else a wait: a rollout that was paused at an approval still needs that
/// approval. A rollout that has failed starts again from its first wave.
pub fn resume(
    draft: &mut Draft,
    keys: &Keys,
    fleet_status: &FleetStatus,
    id: &AppId,
) -> Result<()> {
    let (app, rollout) = latest(draft, id)?;
    let mut running = Rollout { state: State::Running, ..Rollout::clone(&rollout) };
    let may_go_on = !rollout.needs_check && rollout.failures.len() <= rollout.max_failures as usize;
    match (&rollout.state, rollout.stage()) {
        (State::Running, Some(Stage::Wait(wait))) => {
            let what = format!("was approved {}", wait.place);
            announce(draft, &app, EventKind::RolloutResume, &what);
            if may_go_on {
                enter(draft, &app, Rollout { at: rollout.at + 1, ..running });
            } else {
                // The gate has yet to judge what happened during a pause, or to act on a failure.
                // So this only ends the wait, and the gate decides what follows.
                let over = Wait { duration: Some(Duration::ZERO), timeout: None, ..wait.clone() };
                running.stages[rollout.at] = Stage::Wait(over);
                store(draft, &app, running);
            }
        }
        (State::Paused, _) => {
            let what = format!("goes on at {}", rollout.progress());
            announce(draft, &app, EventKind::RolloutResume, &what);
            running.restart_stage(draft.now);
            store(draft, &app, Rollout { needs_check: true, ..running });
        }
        (State::Recovered | State::Stopped { .. } | State::RolledBack { .. }, _) => {
            announce(draft, app.newest(), EventKind::RolloutResume, "starts again");
            let file = RevisionSource::of(keys, id, &app.newest().source)?.file()?;
            let scope = (id.tenant.as_str(), &id.env);
            release(draft, keys, fleet_status, scope, &file, DeployMode::Resume)?;
        }
        (State::Running | State::Complete, _) => {
            let state = rollout.public_state();
            return Err(Refusal::Conflict.because(format!(
                "the rollout of {id} is {state}, so there is nothing to resume"
            )));
        }
    }
    Ok(())
}

/// Ends the rollout as a failure would.
pub fn abort(draft: &mut Draft, keys: &Keys, id: &AppId) -> Result<()> {
    let (app, rollout) = unfinished(draft, id)?;
    let reason = format!("{} aborted the rollout", draft.author());
    fail(draft, keys, &app, &rollout, reason);
    Ok(())
}

/// Begins the stage that `rollout` is at, and past the last one completes it.
fn enter(draft: &mut Draft, app: &App, mut rollout: Rollout) {
    rollout.restart_stage(draft.now);
    let world = World::clone(draft);
    let placement = world.placement(app);
    if rollout.stage().is_none() {
        let mut late = placement.unreached();
        // A cluster with no agent yet, or that the app is leaving, would only fail the rollout.
        late.retain(|name| world.clusters[*name].enrolled && !app.is_leaving(name));
        let late: Vec<_> = late.into_iter().map(|name| &*world.clusters[name]).collect();
        let stages = plan::late(placement, &rollout.stages, &late);
        rollout.stages.extend(stages);
    }
    match rollout.stages.get(rollout.at) {
        None => return complete(draft, app, &rollout),
        Some(Stage::Wait(wait)) => {
            announce(draft, app, EventKind::RolloutWait, &format!("is {}", wait.describe()));
        }
        Some(Stage::Wave(wave)) => {
            rollout.spread.open(wave, placement);
            let clusters = some_of(&wave.clusters, ", ");
            let what = format!("goes to {clusters} in {}", rollout.progress());
            announce(draft, app, EventKind::RolloutWave, &what);
        }
    }
    install(draft, with(app, rollout), &[]);
    update::admit(draft, &app.id.tenant);
}

/// Completes the rollout. Only now does the app move off the clusters that the revision omits.
fn complete(draft: &mut Draft, app: &App, rollout: &Rollout) {
    let done = rollout.ended(State::Complete);
    let what = format!("is rolled out: {}", done.message(&[]));
    announce(draft, app, EventKind::RolloutComplete, &what);
    finish(draft, app, with(app, done));
}

/// Replaces `app` with the record that its rollout ends on, and sends that to all of its clusters.
fn finish(draft: &mut Draft, app: &App, last: App) {
    draft.record_revision(&last);
    let left = clusters_left(draft, app, &last);
    install(draft, last, &left);
    update::admit(draft, &app.id.tenant);
}

fn fail(draft: &mut Draft, keys: &Keys, app: &App, rollout: &Rollout, reason: String) {
    let Some(mut back) = rollout.baseline.as_deref().and_then(|it| reissue(draft, keys, app, it))
    else {
        announce(draft, app, EventKind::RolloutStop, &format!("is stopped: {reason}"));
        let stopped = with(app, Rollout { state: State::Stopped { reason }, ..rollout.clone() });
        draft.record_revision(&stopped);
        draft.put(stopped);
        return;
    };
    let what = format!("is rolled back to revision {}: {reason}", back.revision);
    announce(draft, app, EventKind::RolloutRollback, &what);
    let tried = Arc::new(App { rollout: None, ..app.clone() });
    back.rollout = Some(rollout.ended(State::RolledBack { reason, tried }).into());
    finish(draft, app, back);
}

/// The record that rolls `app` back: `baseline` under the generation just above that of `app`. This
/// also restores the baseline's inline secrets.
fn reissue(draft: &mut Draft, keys: &Keys, app: &App, baseline: &App) -> Option<App> {
    let mut restore_secrets = || {
        let source = RevisionSource::of(keys, &app.id, &baseline.source)?;
        let file = source.file()?;
        let given = (&app.id, file.in_env(&app.id.env));
        versions::give_secrets(draft, keys, given, app.version.content)?;
        Result::<_>::Ok(source)
    };
    let source = restore_secrets()
        .inspect_err(|error| {
            draft.log.push((Level::ERROR, format!("cannot roll back {}: {error}", app.id)));
        })
        .ok()?;
    let (version, restores) = (Generations::rollback_of(draft, app), Some(baseline.revision));
    let mut back = App { version, restores, withheld: BTreeSet::new(), ..baseline.clone() };
    // The fleet may have changed since the baseline was placed.
    let choice = placement::choose(draft, &FleetStatus::default(), &back, baseline.chosen.as_ref());
    back.chosen = choice.unwrap_or(back.chosen);
    if quotas::limits(draft, &app.id.tenant).limits_compute() {
        back.withheld = clusters_left(draft, &back, app).into_iter().collect();
    }
    let chosen = back.chosen.clone();
    back.source = RevisionSource { chosen, restores, gated: None, ..source }.encrypt(keys, &app.id);
    Some(back)
}

/// Whether completing it would leave the app nowhere, when going back would not.
fn has_lost_its_clusters(world: &World, app: &App, rollout: &Rollout) -> bool {
    let has_home = |app: &App| !world.placement(app).once_settled().clusters().is_empty();
    rollout.waves().next().is_some() && !has_home(app) && app.baseline().is_some_and(has_home)
}

fn is_everywhere(world: &World, app: &App, rollout: &Rollout) -> bool {
    let placement = world.placement(app);
    placement.unreached().is_empty()
        && !rollout.spread.behind.keys().any(|it| placement.includes(it))
}

fn latest(world: &World, id: &AppId) -> Result<(Arc<App>, Arc<Rollout>)> {
    let app = world.app(id)?;
    match app.rollout.clone() {
        _ if app.deleting => Err(Refusal::Conflict.because(format!("{id} is being deleted"))),
        Some(rollout) => Ok((app, rollout)),
        None => Err(Refusal::Conflict.because(format!(
            "revision {} of {id} has no rollout: it went to all of its clusters at once",
            app.revision
        ))),
    }
}

fn unfinished(world: &World, id: &AppId) -> Result<(Arc<App>, Arc<Rollout>)> {
    let (app, rollout) = latest(world, id)?;
    if !rollout.is_open() {
        let how = rollout.message(&[]);
        return Err(Refusal::Conflict.because(format!("the rollout of {id} is over: {how}")));
    }
    Ok((app, rollout))
}

pub fn with(app: &App, rollout: Rollout) -> App {
    App { rollout: Some(rollout.into()), ..app.clone() }
}

/// Stores a change to the rollout that sends no cluster anything.
fn store(draft: &mut Draft, app: &App, rollout: Rollout) {
    draft.put(with(app, rollout));
}

fn announce(draft: &mut Draft, app: &App, kind: EventKind, what: &str) {
    let message = format!("revision {} {what}", app.revision);
    draft.event(kind, &app.id, message);
}
