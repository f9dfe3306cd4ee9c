//! Order among things that wait for one another.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use super::field::{Field, listing};

/// One thing, what it waits for, and where the file says so.
pub(super) struct Waiter<'a, N> {
    pub name: N,
    pub awaited: BTreeSet<N>,
    pub field: Field<'a>,
}

/// The length of the longest chain that each thing waits for. Reports unknown names and cycles.
pub(super) fn depths<N: Ord + Clone + Display>(waiters: &[Waiter<N>]) -> BTreeMap<N, usize> {
    let by_name: BTreeMap<_, _> = waiters.iter().map(|it| (&it.name, it)).collect();
    for Waiter { awaited, field, .. } in waiters {
        for unknown in awaited.iter().filter(|name| !by_name.contains_key(name)) {
            let names = listing(by_name.keys());
            field.error(format_args!("nothing is named \"{unknown}\"; the names are {names}"));
        }
    }

    let mut waiting = by_name;
    let mut depths = BTreeMap::new();
    for depth in 0.. {
        let is_free = |it: &Waiter<N>| !it.awaited.iter().any(|name| waiting.contains_key(name));
        let free: Vec<_> = waiting.values().copied().filter(|it| is_free(it)).collect();
        if free.is_empty() {
            break;
        }
        for waiter in free {
            waiting.remove(&waiter.name);
            depths.insert(waiter.name.clone(), depth);
        }
    }
    report_cycle(&waiting);
    depths
}

/// Each of `stuck` waits for another of them, so following the waits comes back to one.
fn report_cycle<N: Ord + Display>(stuck: &BTreeMap<&N, &Waiter<N>>) {
    let mut path: Vec<&N> = Vec::new();
    let mut next = stuck.values().next();
    while let Some(waiter) = next {
        if let Some(start) = path.iter().position(|name| **name == waiter.name) {
            let names: Vec<_> = path[start..].iter().map(ToString::to_string).collect();
            let cycle = format!("{} -> {}", names.join(" -> "), waiter.name);
            return waiter.field.error(format_args!("{cycle} is a cycle; remove one of its links"));
        }
        path.push(&waiter.name);
        next = waiter.awaited.iter().find_map(|name| stuck.get(name));
    }
}
