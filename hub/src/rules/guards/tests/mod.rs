mod routes;
mod secrets;
mod volumes;

use nomadpaas_shared::api::rollout::Outcome;

use super::*;
use crate::rules::apps::{self, DeployMode};
use crate::rules::fixtures::{self, document, draft, refused};
use crate::rules::placement::FleetStatus;

/// An app on `clusters` with `traits`. Both are written as the items of a YAML list.
fn app_on(name: &str, clusters: &str, traits: &str) -> String {
    document(name, "a:1", &format!("targetClusters: [{clusters}]\n      traits: [{traits}]"))
}

/// Deploys `documents` in one transaction, and returns the guards' warnings.
fn transact(hub: &mut Draft, documents: &[&str], force: Force) -> Result<String> {
    let (keys, env, mut next) = (Keys::for_tests(), "default".parse().unwrap(), hub.trial());
    let mut all = Vec::new();
    for document in documents {
        let (file, fleet_status) = (apps::read(document.as_bytes())?, FleetStatus::default());
        all.push(apps::release(
            &mut next,
            &keys,
            &fleet_status,
            ("acme", &env),
            &file,
            DeployMode::WithOthers,
        )?);
    }
    let mut warnings = String::new();
    for deployed in &all {
        let guard = Guard { keys: &keys, before: hub, after: &next, force };
        warnings.extend(guard.deploy(deployed)?.into_iter().map(|note| note.detail));
    }
    *hub = next;
    Ok(warnings)
}

fn deploy(hub: &mut Draft, document: &str) -> Result<String> {
    transact(hub, &[document], Force::NotGiven)
}

fn force(hub: &mut Draft, document: &str) -> Result<String> {
    transact(hub, &[document], Force::Given)
}

fn hub_with(document: &str) -> Draft {
    let mut hub = draft();
    deploy(&mut hub, document).unwrap();
    hub
}

/// The clusters report that the newest revision of `shop` is healthy.
fn report_healthy(hub: &mut Draft) {
    let app = hub.app(&fixtures::shop()).unwrap();
    hub.record_outcome(&app, &Outcome::Healthy.into());
}

#[track_caller]
fn assert_conflict<T>(result: Result<T>, words: &str) {
    let (kind, note) = refused(result);
    assert!(kind == Refusal::Conflict && note.contains(words), "not {words:?}: {kind:?} {note}");
}

/// The app goes to one cluster at a time.
fn gated(document: &str) -> String {
    format!("{document}  policies: [{{type: rollout, properties: {{batch: 1}}}}]\n")
}
