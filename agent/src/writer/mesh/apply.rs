//! Reads and changes intentions in whichever API this Consul has.

use std::collections::BTreeMap;

use super::members::Call;
use super::plan::{Change, ObservedIntention};
use crate::clients::Consul;
use crate::clients::consul::{Intention, Intentions, ServiceIntentions, Source};
use crate::model::error::{ApiError, ReconcileError, Result};

/// The intentions as they were read, against which changes are made.
pub struct Applier<'a> {
    consul: &'a Consul,
    /// The description that marks an intention as ours. It is the one field that both APIs have,
    /// and that stays editable after an upgrade from one to the other.
    mark: &'a str,
    read: Intentions,
}

impl<'a> Applier<'a> {
    pub async fn read(consul: &'a Consul, mark: &'a str) -> Result<Self, ApiError> {
        Ok(Self { consul, mark, read: consul.intentions().await? })
    }

    pub fn found(&self) -> BTreeMap<Call, ObservedIntention> {
        let found = |destination: &str, source: &str, action, description: &str| {
            let call = Call { destination: destination.to_owned(), source: source.to_owned() };
            (call, ObservedIntention { action, is_marked: description == self.mark })
        };
        match &self.read {
            Intentions::ById(all) => (all.iter())
                .map(|it| {
                    found(&it.destination_name, &it.source_name, Some(it.action), &it.description)
                })
                .collect(),
            Intentions::ByDestination(entries) => (entries.iter())
                .flat_map(|entry| entry.sources.iter().map(move |source| (entry, source)))
                .filter(|(_, source)| source.is_local())
                .map(|(entry, it)| found(&entry.name, &it.name, it.action, &it.description))
                .collect(),
        }
    }

    pub async fn apply(&mut self, destination: &str, changes: &[Change]) -> Result<()> {
        match &mut self.read {
            Intentions::ById(all) => {
                for Change { source, action, .. } in changes {
                    let is_it = |it: &&Intention| {
                        it.destination_name == destination && it.source_name == *source
                    };
                    let id = all.iter().find(is_it).and_then(|it| it.id.clone());
                    if let Some(action) = *action {
                        let intention = Intention {
                            id,
                            source_name: source.clone(),
                            destination_name: destination.to_owned(),
                            action,
                            description: self.mark.to_owned(),
                        };
                        self.consul.save_intention(&intention).await?;
                    } else if let Some(id) = id {
                        self.consul.delete_intention(&id).await?;
                    }
                }
                Ok(())
            }
            Intentions::ByDestination(entries) => {
                let mut entry = match entries.iter().position(|it| it.name == destination) {
                    Some(position) => entries.swap_remove(position),
                    None => ServiceIntentions::new(destination),
                };
                for Change { source, action, .. } in changes {
                    entry.sources.retain(|it| it.name != *source || !it.is_local());
                    entry.sources.extend(action.map(|it| Source::new(source, it, self.mark)));
                }
                let is_swapped = self.consul.swap_service_intentions(&entry).await?;
                if is_swapped { Ok(()) } else { Err(ReconcileError::Conflict) }
            }
        }
    }
}
