//! One pass over one object: an app, a tenant, a secret or a certificate.

use std::time::Duration;

use nomadpaas_shared::model::intent::{Body, ObjectKey};
use nomadpaas_shared::model::status::{Condition, Phase, Status, Subject};
use nomadpaas_shared::names::AppId;

use super::app::{self, Apps};
use super::waiting::WaitingIntents;
use super::{secrets, tenants};
use crate::model::intents::{DesiredState, Intents};
use crate::store::cluster::mirror;
use crate::writer::Result;

/// How soon an object that is still changing is reconciled again.
const UNSETTLED: Duration = Duration::from_secs(2);

/// How soon any other object is. This finds what no event announces, such as a deleted policy.
const SETTLED: Duration = Duration::from_secs(30);

/// Hands each kind of object to its own reconciler, and reports the result. It lasts for one term.
pub struct Reconciler<'a, 'w> {
    pub waiting: &'a WaitingIntents<'w>,
    pub apps: Apps<'a>,
}

impl Reconciler<'_, '_> {
    /// Reconciles one object, reports its status, and returns how soon to do so again.
    pub async fn pass(&self, key: ObjectKey) -> (ObjectKey, Option<Duration>) {
        let store = self.apps.term.store;
        let blocked = self.waiting.review(&key).await;
        let intents = store.intents();
        let version = match &key {
            ObjectKey::App(id) => Some(intents.desired_state(id).0),
            _ => intents.version_in_effect(&key),
        };
        let outcome = self.reconcile(&intents, &key).await;
        let mut status = outcome.unwrap_or_else(|error| Some(Status::new(version?, error.into())));

        let phase = status.as_ref().map(|status| status.condition.phase);
        let again =
            requeue_after(&intents, &key, phase, blocked.as_ref().map(|(_, why)| why.phase));

        if let (ObjectKey::App(id), Some(status)) = (&key, &mut status) {
            // A restart or a scale that came during this pass has queued another. `Healthy` would be
            // about the instances from before it.
            if phase == Some(Phase::Healthy) && was_adjusted(id, &intents, &store.intents()) {
                return (key, again);
            }
            app::plan::annotate(&intents, id, status);
        }
        if let Some((version, condition)) = blocked {
            let status = status.get_or_insert_with(|| Status::new(version, condition.clone()));
            (status.version, status.condition) = (version, condition);
        }
        match status {
            Some(status) => {
                let Condition { phase, message } = status.condition.clone();
                if store.reporter.set_status(Subject::Object(key.clone()), status) {
                    tracing::info!(%key, %phase, "{message}");
                }
            }
            None => store.reporter.remove_status(&Subject::Object(key.clone())),
        }
        (key, again)
    }

    /// Applies the intent that is in effect for the object. Returns `None` if there is none.
    async fn reconcile(&self, intents: &Intents, key: &ObjectKey) -> Result<Option<Status>> {
        let term = self.apps.term;
        if let ObjectKey::App(id) = key {
            return self.apps.reconcile(intents, id).await;
        }
        let Some(intent) = intents.in_effect.get(key) else { return Ok(None) };
        mirror::publish(term.store, intent).await?;
        let version = intent.version;
        if let Some(hold) = intents.overlay.cluster_hold() {
            let condition = Condition::new(Phase::Pending, format!("the cluster is held {hold}"));
            return Ok(Some(Status::new(version, condition)));
        }
        let condition = match (key, &intent.body) {
            (ObjectKey::Tenant(name), Body::Tenant(_)) => {
                tenants::reconcile(term, intents, name, version).await?
            }
            (ObjectKey::Tenant(name), _) => tenants::remove(term, name, intent).await?,
            (ObjectKey::Secret(id), _) => {
                let desired = secrets::desired_state(intents, intent);
                if matches!(desired, secrets::DesiredState::Deliver(_)) {
                    tenants::require(term, &id.env).await?;
                }
                secrets::reconcile(term, id, desired, version).await?
            }
            _ => Condition::new(Phase::Healthy, "stored in the cluster"),
        };
        Ok(Some(Status::new(version, condition)))
    }
}

/// How soon to reconcile again, given the phases of the intent in effect and of the one that waits.
/// `None` if nothing is left to watch, as after a completed removal.
fn requeue_after(
    intents: &Intents,
    key: &ObjectKey,
    in_effect: Option<Phase>,
    waiting: Option<Phase>,
) -> Option<Duration> {
    let (hold, replacement) = match key {
        ObjectKey::App(id) => (intents.overlay.hold_on(id), intents.replacement(id)),
        _ => (intents.overlay.cluster_hold(), None),
    };
    let is_removal =
        intents.in_effect.get(key).is_some_and(|it| matches!(it.body, Body::Removal(_)));
    match (in_effect, waiting) {
        _ if hold.is_some() => Some(SETTLED),
        (_, Some(Phase::Progressing | Phase::Unknown)) => Some(UNSETTLED),
        (None, None) => None,
        (Some(Phase::Healthy), None) if is_removal && replacement.is_none() => None,
        (None | Some(Phase::Healthy | Phase::RolledBack | Phase::Failed), _) => Some(SETTLED),
        _ => Some(UNSETTLED),
    }
}

/// Whether a running app was restarted or scaled between the two snapshots.
fn was_adjusted(id: &AppId, before: &Intents, now: &Intents) -> bool {
    let DesiredState::Run(app, _) = before.desired_state(id).1 else { return false };
    before.overlay.adjusted(id, &app.components) != now.overlay.adjusted(id, &app.components)
}
