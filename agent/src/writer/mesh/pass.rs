//! One pass over all of the cluster's intentions: observe, plan, apply.

use std::collections::{BTreeMap, BTreeSet};

use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::AppId;
use nomadpaas_shared::translate;

use super::apply::Applier;
use super::members::{self, Call, Member, Rules};
use super::plan::{Change, ObservedIntention, Planner};
use crate::clients::Consul;
use crate::model::error::{ApiError, Fault, ReconcileError, Result};
use crate::model::intents::Intents;

const CONNECT_OFF: &str = "Consul's service mesh is off; set `connect { enabled = true }` on its \
                           servers, or remove the mesh trait";

#[derive(Debug, Default)]
pub struct Outcome {
    /// The intentions that are ours and are as desired.
    pub applied: Rules,
    /// By destination, why its intentions could not be written.
    pub failures: BTreeMap<String, Condition>,
    /// A message for each repair of drift.
    pub repairs: Vec<(AppId, String)>,
    /// Some intentions wait for a sidecar to stop.
    pub has_leftovers: bool,
}

/// `before` is what the last pass applied, and `mark` describes each intention of ours.
pub async fn run(
    consul: &Consul,
    mark: &str,
    intents: &Intents,
    before: &Rules,
) -> Result<Outcome> {
    let members = members::all(intents);
    let read = async {
        if !members.is_empty() {
            // Before 1.9, Consul takes intentions that nothing will ever enforce.
            consul.mesh_roots().await?;
        }
        Applier::read(consul, mark).await
    };
    let mut applier = match read.await {
        Err(off) if off.is_connect_off() && members.is_empty() => return Ok(Outcome::default()),
        Err(off) if off.is_connect_off() => {
            return Err(ReconcileError::Terminal(CONNECT_OFF.to_owned()));
        }
        applier => applier?,
    };
    let (wanted, found) = (members::rules(&members), applier.found());
    let lingering = lingering(consul, intents, &members, &found).await?;
    let planner =
        Planner { wanted: &wanted, applied: before, found: &found, lingering: &lingering };

    let mut outcome = Outcome {
        applied: planner.owned(),
        has_leftovers: !lingering.is_empty(),
        ..Outcome::default()
    };
    for (destination, changes) in planner.plan() {
        let app = members.iter().find(|it| it.service == destination).map(|it| it.app);
        if app.is_none_or(|app| intents.overlay.hold_on(app).is_none()) {
            match applier.apply(&destination, &changes).await {
                Ok(()) => {
                    outcome.repairs.extend(app.cloned().zip(repair(&destination, &changes)));
                    continue;
                }
                Err(down @ ReconcileError::Api(ApiError { fault: Fault::Unreachable(..), .. })) => {
                    return Err(down);
                }
                Err(error) => drop(outcome.failures.insert(destination.clone(), error.into())),
            }
        }
        // What was never written cannot drift.
        outcome.applied.retain(|it, _| it.destination != destination || before.contains_key(it));
    }
    Ok(outcome)
}

/// The destinations of ours that no intent has in the mesh, and that may still have a sidecar.
async fn lingering(
    consul: &Consul,
    intents: &Intents,
    members: &[Member<'_>],
    found: &BTreeMap<Call, ObservedIntention>,
) -> Result<BTreeSet<String>, ApiError> {
    let ours = found.iter().filter(|(_, it)| it.is_marked).map(|(call, _)| &call.destination);
    let wanted: BTreeSet<_> = members.iter().map(|member| &member.service).collect();
    let mut lingering = BTreeSet::new();
    for service in ours.collect::<BTreeSet<_>>().difference(&wanted) {
        if !intents.complete
            || !consul.instances(&translate::sidecar_of(service)).await?.0.is_empty()
        {
            lingering.insert((*service).clone());
        }
    }
    Ok(lingering)
}

fn repair(destination: &str, changes: &[Change]) -> Option<String> {
    let sources: Vec<_> = changes.iter().filter(|it| it.is_drift).map(|it| &*it.source).collect();
    let sources = (!sources.is_empty()).then(|| sources.join(", "))?;
    Some(format!(
        "restored the intentions from {sources} to {destination}, which were changed in Consul"
    ))
}

impl Outcome {
    /// What keeps `service` from having its intentions.
    pub fn error(&self, service: &str) -> Option<ReconcileError> {
        self.failures.get(service).map(|Condition { phase, message }| match phase {
            Phase::Failed => ReconcileError::Terminal(format!(
                "cannot write the intentions of {service}: {message}"
            )),
            _ => ReconcileError::Conflict,
        })
    }
}

#[cfg(test)]
mod tests;
