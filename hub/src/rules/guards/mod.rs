//! Refuses a change that would hurt a running app or leave its data behind, unless it is forced.
//!
//! Each guard compares the world before a transaction with the world after it. So several changes
//! are judged by their joint result, whatever their order. Start with [`Guard::deploy`].

mod certificates;
mod routes;
mod secrets;
mod volumes;

use std::collections::BTreeSet;

use nomadpaas_shared::api::FieldNote;
use nomadpaas_shared::model::app::Component;
use nomadpaas_shared::names::{AppId, CertificateId, SecretId};
use nomadpaas_shared::oam::Location;

use super::apps::Deployed;
use crate::model::{App, Draft, Keys, Refusal, Result, World, note, remark};

/// A transaction that has been drafted, and is yet to be stored.
#[derive(Clone, Copy)]
pub struct Guard<'a> {
    pub keys: &'a Keys,
    pub before: &'a World,
    pub after: &'a Draft,
    pub force: Force,
}

/// Whether the author of a change accepts the harm that it does.
#[derive(Clone, Copy)]
pub enum Force {
    Given,
    NotGiven,
    /// The change is a Git commit, which cannot be forced. This is the CLI command that can.
    Unavailable(&'static str),
}

impl From<bool> for Force {
    fn from(is_given: bool) -> Self {
        if is_given { Self::Given } else { Self::NotGiven }
    }
}

/// Harm that a change would do.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Hazard {
    location: Location,
    harm: String,
    /// How to avoid it, without force.
    remedy: String,
}

impl<'a> Guard<'a> {
    /// Checks one of the transaction's deploys, and returns warnings about it.
    pub fn deploy(
        self,
        Deployed { app, changed, origins, .. }: &Deployed,
    ) -> Result<Vec<FieldNote>> {
        if !changed {
            return Ok(Vec::new());
        }
        routes::check_owners(self, app, origins)?;
        let mut findings = Findings::default();
        routes::inspect(self, app, origins, &mut findings);
        if let Some(old) = self.previous(&app.id) {
            routes::inspect_abandoned_move(self, old, &mut findings);
            volumes::inspect(self, (old, app), origins, &mut findings);
            findings.hazards.extend(secrets::no_longer_given(self, old, Some(app)));
        }
        let mut warnings = self.judge(findings.hazards)?;
        warnings.extend(findings.warnings.into_iter().map(|(place, text)| note(place, text)));
        Ok(warnings)
    }

    /// Refuses a new app that has a host volume of one of the apps that are `deleted` with its
    /// arrival. That is a rename, and a host volume belongs to the app's name.
    pub fn renaming<'b>(
        self,
        new: &Deployed,
        deleted: impl Iterator<Item = &'b App>,
    ) -> Result<()> {
        let id = &new.app.id;
        if self.previous(id).is_some() {
            return Ok(());
        }
        let neighbours = deleted.filter(|old| old.id.env_id() == id.env_id());
        Refusal::Conflict.if_any(neighbours.filter_map(|old| {
            let (volume, old) = (volumes::common_host_volume(old, &new.app)?, &old.id.name);
            Some(remark(format!(
                "{} replaces {old}, and starts without the data in its host volume {volume}; to \
                 keep the data, keep the name {old}, or go ahead by removing {old} in a commit of \
                 its own first",
                id.name
            )))
        }))
    }

    /// Checks the deletion of an app, which takes its routes and the secrets in its file with it.
    pub fn app_deletion(self, id: &AppId) -> Result<()> {
        let Some(old) = self.previous(id) else { return Ok(()) };
        let mut findings = Findings::default();
        routes::inspect_abandoned_move(self, old, &mut findings);
        findings.hazards.extend(secrets::no_longer_given(self, old, None));
        self.judge(findings.hazards).map(drop)
    }

    /// Checks a change to a secret, or its deletion.
    pub fn secret(self, id: &SecretId) -> Result<()> {
        self.judge(secrets::dropped(self, id)).map(drop)
    }

    /// Checks the replacement of an uploaded certificate, or its deletion.
    pub fn certificate(self, id: &CertificateId) -> Result<()> {
        self.judge(certificates::uncovered(self, id)).map(drop)
    }

    fn previous(self, id: &AppId) -> Option<&'a App> {
        self.before.live_app(id).map(|app| &**app)
    }

    /// Refuses the change if there is any hazard. When it is forced, they become warnings.
    fn judge(self, hazards: impl IntoIterator<Item = Hazard>) -> Result<Vec<FieldNote>> {
        let hazards = BTreeSet::from_iter(hazards).into_iter();
        let how = match self.force {
            Force::Given => {
                let warn = |it: Hazard| note(it.location, format!("forced: {}", it.harm));
                return Ok(hazards.map(warn).collect());
            }
            Force::NotGiven => "with --force (?force=true)".to_owned(),
            Force::Unavailable(command) => {
                format!("by running `nomadpaas {command} --force` on it once")
            }
        };
        Refusal::Conflict.if_any(hazards.map(|Hazard { location, harm, remedy }| {
            note(location, format!("{harm}; {remedy}, or go ahead {how}"))
        }))?;
        Ok(Vec::new())
    }
}

/// The app's last healthy revision, while a newer one that has no rollout is not healthy. Its
/// instances may still run, and a cluster may go back to it.
fn fallback<'a>(world: &'a World, app: &App) -> Option<&'a App> {
    world.outcomes.get(&app.id)?.last_healthy.as_deref()
}

/// Each of the app's components, in every form that some cluster runs or may come to run.
fn components<'a>(world: &'a World, app: &'a App) -> impl Iterator<Item = &'a Component> {
    fallback(world, app).into_iter().chain([app]).flat_map(App::variants_in_use).flatten()
}

/// The hazards and warnings of one deploy.
#[derive(Default)]
struct Findings {
    hazards: Vec<Hazard>,
    warnings: BTreeSet<(Location, String)>,
}

#[cfg(test)]
mod tests;
