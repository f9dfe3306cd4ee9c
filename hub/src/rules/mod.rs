//! The hub's rules, as functions on a draft of the desired state. None of them does I/O.

pub mod access;
pub mod ancestry;
pub mod apps;
pub mod authority;
pub mod catalog;
pub mod certificates;
pub mod classes;
pub mod clusters;
pub mod cordons;
pub mod enrolment;
#[cfg(test)]
pub mod fixtures;
pub mod gitops;
pub mod guards;
pub mod hosts;
pub mod intents;
pub mod journal;
pub mod members;
pub mod moves;
pub mod overrides;
pub mod placement;
pub mod plan;
pub mod quotas;
pub mod readiness;
pub mod recovery;
pub mod rekey;
pub mod resources;
pub mod retention;
pub mod rollouts;
pub mod scope;
pub mod secrets;
pub mod tenants;
pub mod tombstones;
pub mod volumes;
