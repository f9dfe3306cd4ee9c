//! Dependency order, for a component's `dependsOn` and a service's `needs`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use super::field::{Field, listing};

/// A component or service, what it depends on, and where the file says so.
pub(super) struct Dependent<'a, N> {
    pub name: N,
    pub needs: BTreeSet<N>,
    pub field: Field<'a>,
}

/// The length of each item's longest chain of dependencies. Reports unknown names and cycles.
pub(super) fn depths<N: Ord + Clone + Display>(dependents: &[Dependent<N>]) -> BTreeMap<N, usize> {
    let by_name: BTreeMap<_, _> = dependents.iter().map(|it| (&it.name, it)).collect();
    for Dependent { needs, field, .. } in dependents {
        for unknown in needs.iter().filter(|name| !by_name.contains_key(name)) {
            let names = listing(by_name.keys());
            field.error(format_args!("nothing is named \"{unknown}\"; the names are {names}"));
        }
    }

    let mut waiting = by_name;
    let mut depths = BTreeMap::new();
    for depth in 0.. {
        let is_free = |it: &Dependent<N>| !it.needs.iter().any(|name| waiting.contains_key(name));
        let free: Vec<_> = waiting.values().copied().filter(|it| is_free(it)).collect();
        if free.is_empty() {
            break;
        }
        for dependent in free {
            waiting.remove(&dependent.name);
            depths.insert(dependent.name.clone(), depth);
        }
    }
    report_cycle(&waiting);
    depths
}

/// Reports one cycle. Each of `stuck` depends on another of them, so there must be one.
fn report_cycle<N: Ord + Display>(stuck: &BTreeMap<&N, &Dependent<N>>) {
    let mut path: Vec<&N> = Vec::new();
    let mut next = stuck.values().next();
    while let Some(dependent) = next {
        if let Some(start) = path.iter().position(|name| **name == dependent.name) {
            let names: Vec<_> = path[start..].iter().map(ToString::to_string).collect();
            let cycle = format!("{} -> {}", names.join(" -> "), dependent.name);
            return dependent
                .field
                .error(format_args!("{cycle} is a cycle; remove one of its links"));
        }
        path.push(&dependent.name);
        next = dependent.needs.iter().find_map(|name| stuck.get(name));
    }
}
