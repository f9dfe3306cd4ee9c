//! Decides what to do with an app, and what follows from the verdict on its revision.

use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::app::{Component, Kind};
use nomadpaas_shared::model::intent::{AppIntent, Cause, ObjectKey};
use nomadpaas_shared::model::signed::Verified;
use nomadpaas_shared::model::status::{Condition, Phase, Status};
use nomadpaas_shared::model::tenant::Tenant;
use nomadpaas_shared::names::{AppId, SecretId};

use crate::model::intents::{DesiredState, Intents};
use crate::model::local::{Replacement, Revert};

pub struct Plan<'a> {
    /// The version that the app is recorded and reported under.
    pub version: Version,
    /// The hub's intent, if it has made a local decision such as a revert obsolete.
    pub supersedes: Option<&'a Verified>,
    pub action: Action<'a>,
}

pub enum Action<'a> {
    Run(Run<'a>),
    /// The version is that of the app's tombstone or of its tenant's, whichever is later.
    Remove(Cause, Version),
    /// Change nothing, and report this reason.
    Wait(&'static str),
    /// There is no intent or override for the app, so it has no status either.
    Ignore,
}

#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub app: &'a AppIntent,
    pub tenant: &'a Tenant,
    /// The hub's intent. `None` while an override or a revert runs in its place.
    pub intent: Option<&'a Verified>,
    /// This cluster has gone back to the last good revision.
    pub is_reverted: bool,
    pub on_hold: bool,
}

pub fn plan<'a>(intents: &'a Intents, id: &AppId) -> Plan<'a> {
    let (intent, replacement) = (intents.app(id), intents.replacement(id));
    let (decisions, on_hold) =
        (intents.overlay.get(Some(id)), intents.overlay.hold_on(id).is_some());
    let (version, desired) = intents.desired_state(id);
    let action = match desired {
        DesiredState::Run(app, tenant) => {
            let is_reverted = matches!(replacement, Some(Replacement::Revert(_)));
            let intent = intent.filter(|_| replacement.is_none());
            Action::Run(Run { app, tenant, intent, is_reverted, on_hold })
        }
        DesiredState::Remove(_) if on_hold => {
            Action::Wait("the app will be removed when the hold ends")
        }
        DesiredState::Remove(cause) => {
            Action::Remove(cause, version.max(intents.end_of_tenant(&id.tenant).unwrap_or(version)))
        }
        DesiredState::Leave if intent.is_none() && replacement.is_none() => Action::Ignore,
        DesiredState::Leave => Action::Wait("waiting for its tenant to reach this cluster"),
    };
    let supersedes =
        intent.filter(|intent| decisions.is_some_and(|it| it.pruned_for(intent).is_some()));
    Plan { version, supersedes, action }
}

/// What to do once the hub's revision has passed or failed.
#[derive(Debug, PartialEq)]
pub enum FollowUp {
    /// Record it as a revision to go back to.
    RecordHealthy { is_first_time: bool },
    /// It was healthy before, so it is not to blame for what has gone wrong since.
    Nothing,
    /// Save the cause and the logs of the failure, and leave the revision in place.
    SaveFailure,
    /// Save them, and go back to this revision.
    Revert(AppIntent),
}

/// `was_healthy` says whether this revision or a later one has ever been healthy here. `fallback`
/// is the last revision before it that was.
pub fn follow_up(has_passed: bool, was_healthy: bool, fallback: Option<AppIntent>) -> FollowUp {
    // A task does not run again, so a revision that has only tasks has nothing to restore.
    let restores =
        |good: &AppIntent| good.components.iter().any(|it| !matches!(it.kind, Kind::Task(_)));
    match (has_passed, was_healthy) {
        (true, _) => FollowUp::RecordHealthy { is_first_time: !was_healthy },
        (false, true) => FollowUp::Nothing,
        (false, false) => fallback.filter(restores).map_or(FollowUp::SaveFailure, FollowUp::Revert),
    }
}

/// Adds to an app's status its revision, its secrets' versions, and any override, revert or hold.
pub fn annotate(intents: &Intents, id: &AppId, status: &mut Status) {
    let replacement = intents.replacement(id);
    if let (_, DesiredState::Run(app, _)) = intents.desired_state(id) {
        status.revision = Some(app.revision).filter(|revision| *revision > 0);
        let read = app.components.iter().flat_map(Component::secrets).filter_map(|path| {
            let key = ObjectKey::Secret(SecretId { env: id.env_id(), path: path.clone() });
            Some((path.clone(), intents.version(&key)?.content))
        });
        status.secrets = read.collect();
    }
    // With an override or a revert the app is never `Healthy`, since the hub's revision is not
    // running.
    let Condition { phase, message } = &status.condition;
    let (phase, message) = match replacement {
        Some(Replacement::Override(it)) => (
            Phase::Degraded.max(*phase),
            format!("overridden {}, until an admin accepts or reverts that; {message}", it.note),
        ),
        Some(Replacement::Revert(Revert { reason, good, .. })) => (
            Phase::RolledBack.max(*phase),
            format!("back on revision {} ({message}) after a failure: {reason}", good.revision),
        ),
        None => (*phase, message.clone()),
    };
    let hold = intents.overlay.hold_on(id).map(|hold| format!("held {hold}; ")).unwrap_or_default();
    status.condition = Condition::new(phase, hold + &message);
}

#[cfg(test)]
mod tests {
    use nomadpaas_shared::model::Blob;

    use super::*;
    use crate::model::fixtures::{
        app, components, decisions, intents, note, overridden, removal, shop, tenant, worker,
    };
    use crate::model::local::LocalDecisions;

    #[test]
    fn an_override_runs_in_place_of_the_hubs_intent_and_a_hold_delays_a_removal() {
        let mut running = intents([tenant(1, None), app(2, &worker("a:1"))]);
        assert!(matches!(plan(&running, &shop()).action, Action::Run(Run { intent: Some(_), .. })));
        running.overlay.insert(overridden(1, 2, "fix:1"));
        assert!(matches!(plan(&running, &shop()).action, Action::Run(Run { intent: None, .. })));

        let mut removed = intents([tenant(1, None), removal(2, "app/acme/default/shop")]);
        assert!(matches!(plan(&removed, &shop()).action, Action::Remove(..)));
        removed.overlay.insert(LocalDecisions { hold: Some(note()), ..decisions(1) });
        assert!(matches!(plan(&removed, &shop()).action, Action::Wait(_)));
    }

    #[test]
    fn only_a_revision_that_was_never_healthy_is_reverted_and_never_to_tasks_alone() {
        let good = |yaml: &str| AppIntent {
            id: shop(),
            revision: 1,
            components: components(yaml),
            source: Blob::default(),
        };
        let (web, task) =
            (good(&worker("a:1")), good("{name: t, type: task, properties: {image: a}}"));
        assert_eq!(follow_up(true, false, None), FollowUp::RecordHealthy { is_first_time: true });
        assert_eq!(follow_up(false, true, Some(web.clone())), FollowUp::Nothing);
        assert_eq!(follow_up(false, false, Some(web.clone())), FollowUp::Revert(web));
        assert_eq!(follow_up(false, false, Some(task)), FollowUp::SaveFailure);
    }
}
