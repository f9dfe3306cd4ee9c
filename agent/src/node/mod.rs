//! The controllers that run on every node, whether or not it is its cluster's writer.
//!
//! This layer may use `store`, `clients` and `model`, but not `link` or `writer`, so it keeps
//! working without the hub. Start with [`edge`], which renders routes from what [`catalog`] and
//! [`certificates`] publish. A new controller gets a module here, and is started in `run/mod.rs`.

pub mod allocations;
pub mod catalog;
pub mod certificates;
pub mod edge;
pub mod firewall;
pub mod metrics;
pub mod operator;
pub mod ports;
mod state_file;
pub mod tokens;

use nomadpaas_daemon::snapshot::Snapshot;

/// Stores `value` and returns true, unless it is unchanged. Every store wakes the followers.
fn publish<T: PartialEq>(snapshot: &Snapshot<T>, value: T) -> bool {
    (*snapshot.load() != value).then(|| snapshot.store(value)).is_some()
}
