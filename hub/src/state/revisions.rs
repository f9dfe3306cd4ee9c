//! Reading an app's earlier revisions, which are in the store and not in memory.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use nomadpaas_shared::api::Event;
use nomadpaas_shared::api::rollout::Outcome;
use nomadpaas_shared::names::AppId;

use super::State;
use crate::model::revisions::{KEPT, prefix};
use crate::model::{Entry, EventIndex, Result, Revision, RevisionOutcome, first_event_at};

/// An event about a revision is logged within seconds of the report, which may be just after the
/// next deploy.
const LOGGED_WITHIN: TimeDelta = TimeDelta::minutes(1);

/// Enough for an app that changed its phase fifty times in each of its revisions.
const MAX_EVENTS: u32 = 1000;

impl State {
    /// Newest first.
    pub async fn revisions(&self, app: &AppId) -> Result<Vec<Revision>> {
        let entries = self.0.store.scan(&prefix(app), "", KEPT).await?;
        Ok(entries.iter().map(Entry::decode).collect::<Result<_, _>>()?)
    }

    /// What the event log says of those of `revisions`, newest first, that have no outcome stored.
    pub async fn logged_outcomes(
        &self,
        app: &AppId,
        revisions: &[Revision],
    ) -> Result<BTreeMap<u32, RevisionOutcome>> {
        let (world, mut outcomes) = (self.world(), BTreeMap::<u32, RevisionOutcome>::new());
        let unknown: Vec<_> = revisions
            .iter()
            .filter(|it| world.revision_outcome(app, it.number).is_none())
            .collect();
        let (Some(newest), Some(oldest)) = (unknown.first(), unknown.last()) else {
            return Ok(outcomes);
        };
        let next = revisions.iter().rfind(|it| it.number > newest.number);
        let end = next.map_or(u64::MAX, |it| first_event_at(it.created_at + LOGGED_WITHIN));
        let ids = first_event_at(oldest.created_at)..end;
        let is_outcome = |event: &Event| {
            event.app.as_ref() == Some(&app.name)
                && event.env.as_ref() == Some(&app.env)
                && read(event).is_some()
        };
        let log = EventIndex::Tenant(app.tenant.clone());
        let events = self.events(&log, ids, MAX_EVENTS, is_outcome).await?.items;
        // The newest event about a revision counts, unless an older one says that it was healthy.
        for (number, ending) in events.iter().filter_map(read) {
            if ending.outcome == Outcome::Healthy || !outcomes.contains_key(&number) {
                outcomes.insert(number, ending);
            }
        }
        Ok(outcomes)
    }
}

/// Reads an event whose message is such as `revision 2 is failed: exit code 1`.
fn read(event: &Event) -> Option<(u32, RevisionOutcome)> {
    let (number, rest) = event.message.strip_prefix("revision ")?.split_once(" is ")?;
    let (outcome, cause) = match (event.r#type.split_once('.')?.1, rest.split_once(": ")?.1) {
        ("healthy", _) => (Outcome::Healthy, ""),
        ("failed", cause) => (Outcome::Failed, cause),
        ("rolledBack", cause) => (Outcome::RolledBack, cause),
        _ => return None,
    };
    Some((number.parse().ok()?, RevisionOutcome { cause: cause.to_owned(), ..outcome.into() }))
}
