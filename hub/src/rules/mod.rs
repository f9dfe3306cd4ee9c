//! The hub's decisions, as functions on a `Draft` of the desired state. They may use only `model`.
//!
//! No rule is async, does I/O or reads a clock: the time and the agents' reports come in as
//! arguments, and lines for the log go out in the draft. A rule may draw a random id or nonce. It
//! may run more than once for one request, and a dry run is the same call on a draft that is then
//! dropped. Start with [`apps::deploy`], then [`placement`] and [`intents`].

pub mod access;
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
pub mod tenant_names;
pub mod tenants;
pub mod tombstones;
pub mod volumes;
