//! What a cluster's agents share, in Consul's key-value store under `nomadpaas/{cluster}/`.
//!
//! | Key | Holds |
//! |---|---|
//! | `writer` | the [`Lock`] |
//! | `binding` | the cluster's id: see [`binding`] |
//! | `intents/{object}/{version}` | the [`mirror`] of the intents, as the hub signed them |
//! | `intents/gone/{hash}/{version}` | the [`tombstones`] of deleted tenants, encrypted |
//! | `intents/horizon/{time}` | the [`cutoff`], before which removals are forgotten |
//! | `records/{object}` | the writer's [`Records`] of what it applied, which have [`replicas`] |
//! | `revisions/{app}/{version}` | the last [`revisions`] of an app that were healthy |
//! | `job-history/{app}` | the [`job_history`]: which revision each version of a job belongs to |
//! | `failures/{app}` | how the last of an app's [`failures`] ended, encrypted |
//! | `site/{name}` | [`local`] decisions, such as holds, encrypted. Any agent may write these |
//! | `newest-key` | a value encrypted with the writer's newest data key |
//! | `nodes/{node}` | a node's further addresses, for the firewall |
//! | `budget` | the recent removals, for the deletion budget |
//! | `certificates/{host}` | what the writer ordered for a host, encrypted |

pub mod binding;
pub mod certificates;
pub mod cutoff;
pub mod failures;
pub mod job_history;
pub mod local;
mod lock;
pub mod mirror;
pub mod operator;
mod records;
pub mod replicas;
pub mod restore;
pub mod revisions;
pub mod tombstones;

pub use lock::Lock;
pub use records::{Entry, Records, Slot};

use crate::store::Store;

pub fn key(store: &Store, rest: impl std::fmt::Display) -> String {
    format!("nomadpaas/{}/{rest}", store.cluster())
}
