//! Showing an app's earlier revisions, and going back to one.

use std::collections::BTreeSet;

use nomadpaas_shared::api::rollout::{RevisionDiff, RevisionView, RolloutState};
use nomadpaas_shared::oam::Manifest;
use secrecy::ExposeSecret;
use similar::TextDiff;

use super::{Deployed, Manner, release};
use crate::error::{Refusal, Result};
use crate::pki::Keys;
use crate::placement::Outlook;
use crate::service::resources;
use crate::service::source::Source;
use crate::state::{App, Draft, Revision};

/// An app and its revisions, newest first.
#[derive(Clone, Copy)]
pub struct History<'a> {
    pub keys: &'a Keys,
    pub app: &'a App,
    pub revisions: &'a [Revision],
}

impl<'a> History<'a> {
    pub fn list(self) -> Vec<RevisionView> {
        self.revisions.iter().map(|revision| self.view(revision)).collect()
    }

    pub fn show(self, number: u32) -> Result<RevisionView> {
        let revision = self.get(number)?;
        Ok(RevisionView { document: Some(self.file(revision)?.shown()), ..self.view(revision) })
    }

    /// Unless given, `to` is the newest revision and `from` the one before `to`.
    pub fn diff(self, from: Option<u32>, to: Option<u32>) -> Result<RevisionDiff> {
        let to = self.get(to.unwrap_or(self.app.newest().revision))?;
        let from = match from {
            Some(number) => Some(self.get(number)?),
            None => self.revisions.iter().find(|it| it.number < to.number),
        };
        let (old, new) = (from.map(|it| self.file(it)).transpose()?, self.file(to)?);
        let (before, after) =
            (old.as_ref().map(Manifest::tidied).unwrap_or_default(), new.tidied());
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

    /// Deploys an earlier document as a new revision. One that once went to all of its clusters
    /// does so at once, and any other goes through its gates.
    pub fn roll_back(
        self,
        draft: &mut Draft,
        outlook: &Outlook,
        number: Option<u32>,
    ) -> Result<Deployed> {
        let (id, current) = (&self.app.id, self.app.revision);
        let now = draft.app(id)?;
        resources::check_is_app(&now)?;
        if now.deleting {
            return Err(Refusal::Conflict.because(format!("{id} is being deleted")));
        } else if now.version.content != self.app.version.content {
            return Err(Refusal::Conflict.because(format!("{id} has just changed; look again")));
        }
        let target = match number {
            Some(number) => self.get(number)?,
            None => (self.revisions.iter().find(|it| it.number < current && has_passed(it)))
                .ok_or_else(|| {
                    Refusal::Conflict
                        .because(format!("{id} has no revision before {current} to go back to"))
                })?,
        };
        let manner =
            if has_passed(target) { Manner::Rollback(target.number) } else { Manner::Retry };
        let scope = (id.tenant.as_str(), &id.env);
        release(draft, self.keys, outlook, scope, &self.file(target)?, manner)
    }

    fn get(self, number: u32) -> Result<&'a Revision> {
        self.revisions.iter().find(|it| it.number == number).ok_or_else(|| {
            let kept: Vec<_> = self.revisions.iter().map(|it| it.number.to_string()).collect();
            let (id, kept) = (&self.app.id, kept.join(", "));
            Refusal::NotFound.because(format!("{id} has no revision {number}; the hub has {kept}"))
        })
    }

    fn file(self, revision: &Revision) -> Result<Manifest> {
        Source::of(self.keys, &self.app.id, &revision.source)?.file()
    }

    fn view(self, revision: &Revision) -> RevisionView {
        let live = self.app.rollout.as_ref().filter(|it| it.revision == revision.number);
        let live = live.map(|it| it.public_state()).filter(|state| !state.is_over());
        let outcome = live.map(|state| (state, String::new())).or_else(|| revision.outcome.clone());
        let (rollout, message) = outcome.unzip();
        RevisionView {
            revision: revision.number,
            current: revision.number == self.app.revision,
            created_at: revision.created_at,
            actor: revision.author.clone(),
            images: revision.images.clone(),
            restores: revision.restores,
            rollout,
            message: message.unwrap_or_default(),
            document: None,
        }
    }
}

fn has_passed(revision: &Revision) -> bool {
    matches!(revision.outcome, None | Some((RolloutState::Complete, _)))
}
