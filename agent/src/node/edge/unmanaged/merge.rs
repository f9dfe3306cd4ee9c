//! Merges the fragments of all services into one Traefik configuration.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nomadpaas_shared::edge::traefik::{Dynamic, TENANT_PRIORITY, entry};
use serde_json::Value;
use serde_json::value::RawValue;

use super::definition::{Key, Role, set_servers, take_servers};
use super::fragment::{Entry, Fragment};

#[derive(Default)]
pub struct Merge<'a> {
    /// The first definition of each name, with the Consul service that it came from.
    entries: BTreeMap<&'a Key, (&'a str, &'a Entry)>,
    /// Further services of the same name and options, which add their servers to the first.
    pooled: BTreeMap<&'a Key, Vec<&'a Entry>>,
    needs: BTreeSet<&'a Key>,
    fallbacks: Vec<(&'a str, &'a [Entry])>,
}

impl<'a> Merge<'a> {
    /// Adds all of a fragment, or none of it if a name conflicts. The error names the conflict.
    pub fn add(&mut self, service: &'a str, fragment: &'a Fragment) -> Result<(), String> {
        for Entry { key, json, .. } in &fragment.entries {
            if let Some(&(owner, first)) = self.entries.get(key)
                && first.json.get() != json.get()
                && (key.role != Role::Service || options(&first.json) != options(json))
            {
                return Err(format!("{owner:?} defines the {key} differently"));
            }
        }
        for new in &fragment.entries {
            let (_, first) = self.entries.entry(&new.key).or_insert((service, new));
            if first.json.get() != new.json.get() {
                self.pooled.entry(&new.key).or_default().push(new);
            }
        }
        self.needs.extend(&fragment.needs);
        if !fragment.fallback.is_empty() {
            self.fallbacks.push((service, &fragment.fallback));
        }
        Ok(())
    }

    pub fn finish(mut self) -> Dynamic {
        for (service, fallback) in self.fallbacks {
            let is_missed =
                |it: &Entry| self.needs.contains(&it.key) && !self.entries.contains_key(&it.key);
            if fallback.iter().any(is_missed) {
                for new in fallback {
                    self.entries.entry(&new.key).or_insert((service, new));
                }
            }
        }
        let moved =
            clamp_priorities(self.entries.values().filter_map(|(_, it)| it.priority).collect());
        let mut dynamic = Dynamic::default();
        for (key, (_, first)) in self.entries {
            let json = if let Some(others) = self.pooled.get(key) {
                let all = others.iter().chain([&first]);
                let servers = all.flat_map(|it| take_servers(&mut decode(&it.json))).collect();
                edited(&first.json, |service| set_servers(service, servers))
            } else if let Some(&priority) = first.priority.and_then(|it| moved.get(&it)) {
                edited(&first.json, |router| router["priority"] = priority.into())
            } else {
                Arc::clone(&first.json)
            };
            key.entries(&mut dynamic).insert(key.name.clone(), json);
        }
        dynamic
    }
}

fn decode(json: &RawValue) -> Value {
    serde_json::from_str(json.get()).expect("it was encoded from a value")
}

fn edited(json: &RawValue, edit: impl FnOnce(&mut Value)) -> Arc<RawValue> {
    let mut value = decode(json);
    edit(&mut value);
    entry(&value)
}

fn options(service: &RawValue) -> Value {
    let mut service = decode(service);
    take_servers(&mut service);
    service
}

/// Maps router priorities into the range from 1 to below the tenants', keeping their order. Returns
/// only those that change, so most routers need no priority in the file and no new encoding.
fn clamp_priorities(priorities: BTreeSet<i64>) -> BTreeMap<i64, i64> {
    let mut ceiling = i64::try_from(TENANT_PRIORITY).expect("it is small");
    let mut floor = 0;
    let mut moves: Vec<_> = priorities.into_iter().map(|from| (from, from.min(ceiling))).collect();
    for (_, to) in &mut moves {
        floor = (*to).max(floor + 1);
        *to = floor;
    }
    for (_, to) in moves.iter_mut().rev() {
        ceiling = (*to).min(ceiling - 1);
        *to = ceiling;
    }
    moves.into_iter().filter(|(from, to)| from != to).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn priorities_move_no_further_than_the_band_and_their_order_require() {
        let moved = clamp_priorities([i64::MIN, -1, 1, 40, 999_999, 1_000_000, i64::MAX].into());
        let low = [(i64::MIN, 1), (-1, 2), (1, 3)];
        let high = [(999_999, 999_997), (1_000_000, 999_998), (i64::MAX, 999_999)];
        assert_eq!(moved, low.into_iter().chain(high).collect());
    }
}
