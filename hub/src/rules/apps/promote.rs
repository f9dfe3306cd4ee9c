//! Deploying one environment's revision to another.

use nomadpaas_shared::names::{AppId, EnvName};

use super::{Deployed, deploy, read};
use crate::model::{Draft, EventKind, Keys, Refusal, Result};
use crate::rules::placement::FleetStatus;
use crate::rules::recovery::source::RevisionSource;
use crate::rules::resources;

/// Deploys the document of `from`'s newest revision to `env`, unchanged. If `revision` is given, it
/// has to be that newest one.
pub fn promote(
    draft: &mut Draft,
    keys: &Keys,
    fleet_status: &FleetStatus,
    (from, revision): (&AppId, Option<u32>),
    env: &EnvName,
) -> Result<Deployed> {
    let origin = draft.app(from)?;
    resources::check_is_app(&origin)?;
    let newest = origin.revision;
    if from.env == *env {
        return Err(Refusal::Invalid.because(format!("{from} is in {env} already")));
    } else if origin.deleting {
        return Err(Refusal::Conflict.because(format!("{from} is being deleted")));
    } else if let Some(other) = revision.filter(|revision| *revision != newest) {
        return Err(
            Refusal::Conflict.because(format!("{from} is at revision {newest}, not {other}"))
        );
    }
    let file = read(RevisionSource::of(keys, from, &origin.source)?.document.as_bytes())?;
    let deployed = deploy(draft, keys, fleet_status, (from.tenant.as_str(), env), &file)?;
    if deployed.changed {
        let message =
            format!("revision {} is revision {newest} of {}", deployed.app.revision, from.env);
        draft.event(EventKind::AppPromote, &deployed.app.id, message);
    }
    Ok(deployed)
}
