//! Decides which intentions to write and which to delete.

use std::collections::{BTreeMap, BTreeSet};

use nomadpaas_shared::names::ServiceName;

use super::members::{ANYONE, Call, Rules};
use crate::clients::consul::Action;

/// An intention in Consul.
#[derive(Debug, Clone, Copy)]
pub struct ObservedIntention {
    /// `None` where it has rules for each HTTP request instead.
    pub action: Option<Action>,
    /// Its description marks it as this cluster's.
    pub is_marked: bool,
}

#[derive(Debug, PartialEq)]
pub struct Change {
    pub source: String,
    /// `None` deletes it.
    pub action: Option<Action>,
    /// It was as wanted before, so someone else changed it.
    pub is_drift: bool,
}

pub struct Planner<'a> {
    pub wanted: &'a Rules,
    /// What was ours and as wanted after the last pass.
    pub applied: &'a Rules,
    pub found: &'a BTreeMap<Call, ObservedIntention>,
    /// Services that are no longer wanted in the mesh, and whose sidecars still run.
    pub lingering: &'a BTreeSet<String>,
}

impl Planner<'_> {
    /// The changes by destination. Each destination's denial comes first.
    pub fn plan(&self) -> BTreeMap<String, Vec<Change>> {
        let writes = self.wanted.iter().filter(|(call, action)| self.must_write(call, **action));
        let deletions = self.found.iter().filter(|(call, found)| {
            found.is_marked && !self.wanted.contains_key(call) && !self.is_still_needed(call)
        });
        let changes = writes
            .map(|(call, action)| (call, Some(*action)))
            .chain(deletions.map(|(call, _)| (call, None)));

        let mut plan = BTreeMap::<_, Vec<_>>::new();
        for (call, action) in changes {
            let is_drift = action.is_some() && self.applied.get(call) == action.as_ref();
            let change = Change { source: call.source.clone(), action, is_drift };
            plan.entry(call.destination.clone()).or_default().push(change);
        }
        plan
    }

    /// The rules that are ours once the plan has been carried out.
    pub fn owned(&self) -> Rules {
        let owned = self.wanted.iter().filter(|(call, _)| !self.is_someone_elses(call));
        owned.map(|(call, action)| (call.clone(), *action)).collect()
    }

    fn must_write(&self, call: &Call, action: Action) -> bool {
        !self.is_someone_elses(call)
            && self.found.get(call).is_none_or(|it| !it.is_marked || it.action != Some(action))
    }

    /// An operator's own rule for a pair of services stands, but none may open a service to all.
    fn is_someone_elses(&self, call: &Call) -> bool {
        self.found.get(call).is_some_and(|it| !it.is_marked)
            && call.source != ANYONE
            && !self.applied.contains_key(call)
    }

    /// A sidecar that is on its way out stays protected, and can go on calling its own environment.
    fn is_still_needed(&self, Call { destination, source }: &Call) -> bool {
        let is_member = |service: &String| {
            self.wanted.contains_key(&Call { destination: service.clone(), source: ANYONE.into() })
        };
        let runs = |service| self.lingering.contains(service) || is_member(service);
        if self.lingering.contains(destination) {
            return runs(source) || !ServiceName::is_managed(source);
        }
        let is_neighbour = source.split("--").take(2).eq(destination.split("--").take(2));
        is_member(destination) && self.lingering.contains(source) && is_neighbour
    }
}

#[cfg(test)]
mod tests {
    use Action::{Allow, Deny};

    use super::*;

    const WEB: &str = "a--prod--shop--web";
    const OLD: &str = "a--prod--shop--old";
    const GUEST: &str = "b--prod--shop--guest";

    fn call(source: &str, destination: &str) -> Call {
        Call { destination: destination.to_owned(), source: source.to_owned() }
    }

    /// The changes that let only `WEB` call itself, from intentions that are marked or not.
    fn plan(found: &[(Call, Action, bool)], was_applied: bool, lingering: &[&str]) -> Vec<String> {
        let wanted = Rules::from([(call(ANYONE, WEB), Deny), (call(WEB, WEB), Allow)]);
        let found = found.iter().cloned();
        let planner = Planner {
            wanted: &wanted,
            applied: &if was_applied { wanted.clone() } else { Rules::new() },
            found: &found
                .map(|(call, action, is_marked)| {
                    (call, ObservedIntention { action: Some(action), is_marked })
                })
                .collect(),
            lingering: &lingering.iter().map(ToString::to_string).collect(),
        };
        let changes = planner.plan().into_iter().flat_map(|(destination, changes)| {
            changes.into_iter().map(move |Change { source, action, is_drift }| {
                format!("{source} > {destination}: {action:?}{}", if is_drift { "!" } else { "" })
            })
        });
        changes.map(|it| it.replace("--prod--shop--", "/")).collect()
    }

    fn settled() -> Vec<(Call, Action, bool)> {
        vec![(call(ANYONE, WEB), Deny, true), (call(WEB, WEB), Allow, true)]
    }

    #[test]
    fn the_denial_comes_first_and_a_second_pass_changes_nothing() {
        assert_eq!(plan(&[], false, &[]), ["* > a/web: Some(Deny)", "a/web > a/web: Some(Allow)"]);
        assert!(plan(&settled(), true, &[]).is_empty());
    }

    #[test]
    fn an_operators_rule_stands_unless_it_opens_a_service_to_all_or_replaced_ours() {
        let theirs = [
            (call(ANYONE, WEB), Allow, false),
            (call(WEB, WEB), Deny, false),
            (call("monitor", WEB), Allow, false),
        ];
        assert_eq!(plan(&theirs, false, &[]), ["* > a/web: Some(Deny)"]);
        assert_eq!(
            plan(&theirs, true, &[]),
            ["* > a/web: Some(Deny)!", "a/web > a/web: Some(Allow)!"]
        );
    }

    #[test]
    fn a_sidecar_keeps_its_rules_until_it_is_gone_but_a_grant_ends_at_once() {
        let mut found = settled();
        found.push((call(ANYONE, OLD), Deny, true));
        found.extend(
            [call(WEB, OLD), call(OLD, WEB), call(GUEST, WEB)].map(|call| (call, Allow, true)),
        );
        assert_eq!(plan(&found, true, &[OLD, GUEST]), ["b/guest > a/web: None"]);
        assert_eq!(plan(&found, true, &[]).len(), 4);
    }
}
