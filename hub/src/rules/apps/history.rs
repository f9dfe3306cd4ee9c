//! Showing an app's earlier revisions, and going back to one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nomadpaas_shared::api::components::ComponentView;
use nomadpaas_shared::api::rollout::{Outcome, RevisionDiff, RevisionView, RolloutState};
use nomadpaas_shared::oam::Manifest;
use secrecy::ExposeSecret;
use similar::TextDiff;

use super::{DeployMode, Deployed, release};
use crate::model::{App, Draft, Keys, Refusal, Result, Revision, RevisionOutcome, remark};
use crate::rules::placement::FleetStatus;
use crate::rules::recovery::source::RevisionSource;
use crate::rules::{hosts, resources};

/// An app and its revisions, newest first.
pub struct RevisionHistory<'a> {
    pub keys: &'a Keys,
    pub app: Arc<App>,
    pub revisions: Vec<Revision>,
    /// By revision number, where the outcome is known.
    pub outcomes: BTreeMap<u32, RevisionOutcome>,
    /// The revisions that the app's clusters run.
    pub running: BTreeSet<u32>,
}

impl RevisionHistory<'_> {
    pub fn list(&self) -> Vec<RevisionView> {
        self.revisions.iter().map(|revision| self.view(revision)).collect()
    }

    pub fn show(&self, number: u32) -> Result<RevisionView> {
        let revision = self.get(number)?;
        Ok(RevisionView { document: Some(self.file(revision)?.shown()), ..self.view(revision) })
    }

    /// The components of the newest revision that some cluster runs.
    pub fn components(&self) -> Result<Vec<ComponentView>> {
        let number = self.running.last().copied().unwrap_or(self.app.revision);
        let earlier = self.get(number).ok().filter(|_| number != self.app.revision);
        let Some(earlier) = earlier else {
            let components = self.app.spec.components.iter();
            return Ok(components.map(|it| ComponentView::new(it, self.app.revision)).collect());
        };
        let source = RevisionSource::of(self.keys, &self.app.id, &earlier.source)?;
        let mut spec = source.file()?.in_env(&self.app.id.env).app.clone();
        hosts::fill_in(&mut spec, &self.app.id, &source.domain)?;
        Ok(spec.components.iter().map(|it| ComponentView::new(it, number)).collect())
    }

    /// Unless given, `to` is the newest revision and `from` the one before `to`.
    pub fn diff(&self, from: Option<u32>, to: Option<u32>) -> Result<RevisionDiff> {
        let to = self.get(to.unwrap_or(self.app.newest().revision))?;
        let from = match from {
            Some(number) => Some(self.get(number)?),
            None => self.revisions.iter().find(|it| it.number < to.number),
        };
        let (old, new) = (from.map(|it| self.file(it)).transpose()?, self.file(to)?);
        let (before, after) =
            (old.as_ref().map(Manifest::normalized).unwrap_or_default(), new.normalized());
        let name = |it: &Revision| format!("revision {}", it.number);
        let diff = TextDiff::from_lines(&before, &after)
            .unified_diff()
            .header(&from.map_or_else(|| "nothing".to_owned(), name), &name(to))
            .to_string();
        let values = |file: &Manifest| -> BTreeSet<_> {
            let secrets = file.in_env(&self.app.id.env).secrets.iter();
            let values = secrets.flat_map(|(path, values)| values.iter().map(move |it| (path, it)));
            values
                .map(|(path, (key, it))| (path.clone(), key.clone(), it.expose_secret().to_owned()))
                .collect()
        };
        let (old, new) = (old.as_ref().map(values).unwrap_or_default(), values(&new));
        let changed: BTreeSet<_> = old.symmetric_difference(&new).map(|it| it.0.clone()).collect();
        let (from, changed_secrets) = (from.map(|it| it.number), changed.into_iter().collect());
        Ok(RevisionDiff { from, to: to.number, diff, changed_secrets })
    }

    /// The revision that a rollback goes to: `number`, or else the last healthy one before the
    /// newest. If there is none, it is the last with an unknown outcome, which only release 0.1.0
    /// leaves.
    pub fn rollback_target(&self, number: Option<u32>) -> Result<&Revision> {
        resources::check_is_app(&self.app)?;
        if let Some(number) = number {
            return self.get(number);
        }
        let (id, newest) = (&self.app.id, self.app.newest().revision);
        let earlier = || self.revisions.iter().filter(|it| it.number < newest);
        let last_with = |outcome| earlier().find(|it| self.outcome(it) == outcome);
        last_with(Some(Outcome::Healthy)).or_else(|| last_with(None)).ok_or_else(|| {
            Refusal::Conflict.because(match earlier().next() {
                None => format!("{id} has no revision before {newest} to go back to"),
                Some(_) => format!(
                    "no revision of {id} before {newest} was healthy; name one with --to to go \
                     back to it anyway"
                ),
            })
        })
    }

    /// Deploys the document of `target` as a new revision. It goes to all of its clusters at once,
    /// unless it has failed or has gates that it never passed.
    pub fn roll_back(
        &self,
        draft: &mut Draft,
        fleet_status: &FleetStatus,
        target: &Revision,
    ) -> Result<Deployed> {
        let (id, number) = (&self.app.id, target.number);
        let now = draft.app(id)?;
        if now.deleting {
            return Err(Refusal::Conflict.because(format!("{id} is being deleted")));
        } else if now.version.content != self.app.version.content {
            return Err(Refusal::Conflict.because(format!(
                "{id} has just changed; check `nomadpaas history`, and try again"
            )));
        }
        let outcome = self.outcome(target);
        let has_passed = matches!(target.rollout, None | Some((RolloutState::Complete, _)))
            && !matches!(outcome, Some(Outcome::Failed | Outcome::RolledBack));
        let mode = if has_passed { DeployMode::Rollback(number) } else { DeployMode::Retry };
        let scope = (id.tenant.as_str(), &id.env);
        let mut deployed =
            release(draft, self.keys, fleet_status, scope, &self.file(target)?, mode)?;
        if outcome != Some(Outcome::Healthy) {
            let outcome = outcome.map_or_else(|| "unknown".to_owned(), |it| it.to_string());
            let warning = format!("revision {number} may not work: its outcome is {outcome}");
            deployed.warnings.push(remark(warning));
        }
        Ok(deployed)
    }

    /// `None` for a revision from release 0.1.0 whose outcome no rollout or event shows.
    fn outcome(&self, revision: &Revision) -> Option<Outcome> {
        let stored = self.outcomes.get(&revision.number).map(|ending| ending.outcome);
        stored.or_else(|| match revision.rollout.as_ref()?.0 {
            RolloutState::Complete => Some(Outcome::Healthy),
            RolloutState::RolledBack => Some(Outcome::RolledBack),
            RolloutState::Stopped => Some(Outcome::Failed),
            _ => Some(self.unfinished(revision)),
        })
    }

    /// The outcome of a revision that has neither become healthy nor failed.
    fn unfinished(&self, revision: &Revision) -> Outcome {
        let is_newest = revision.number == self.app.newest().revision;
        if is_newest { Outcome::Pending } else { Outcome::Superseded }
    }

    fn get(&self, number: u32) -> Result<&Revision> {
        self.revisions.iter().find(|it| it.number == number).ok_or_else(|| {
            let kept: Vec<_> = self.revisions.iter().map(|it| it.number.to_string()).collect();
            let (id, kept) = (&self.app.id, kept.join(", "));
            Refusal::NotFound.because(format!("{id} has no revision {number}; the hub has {kept}"))
        })
    }

    fn file(&self, revision: &Revision) -> Result<Manifest> {
        RevisionSource::of(self.keys, &self.app.id, &revision.source)?.file()
    }

    fn view(&self, revision: &Revision) -> RevisionView {
        let live = self.app.rollout.as_ref().filter(|it| it.revision == revision.number);
        let live = live.map(|it| it.public_state()).filter(|state| !state.is_over());
        let live = live.map(|state| (state, String::new()));
        let (rollout, message) = live.or_else(|| revision.rollout.clone()).unzip();
        let cause = || Some(self.outcomes.get(&revision.number)?.cause.clone());
        RevisionView {
            revision: revision.number,
            current: self.running.contains(&revision.number),
            outcome: self.outcome(revision).unwrap_or_else(|| self.unfinished(revision)),
            created_at: revision.created_at,
            actor: revision.author.clone(),
            images: revision.images.clone(),
            restores: revision.restores,
            rollout,
            message: message.or_else(cause).unwrap_or_default(),
            document: None,
        }
    }
}
