//! The hub's records, keys, settings and errors. It uses no other layer.
//!
//! Start with [`World`], which holds every record that is in memory, and [`Draft`], a change to it.
//! The names that serde gives to a record's fields are in users' stores, and must not change.

mod actor;
mod ancestry;
mod api_key;
mod caller;
mod cordon;
mod differences;
mod draft;
mod entry;
mod error;
mod event_kind;
pub mod events;
pub mod git;
pub mod git_url;
mod history;
mod inventories;
mod old_copies;
mod outcomes;
pub mod pki;
mod records;
mod resources;
pub mod revisions;
mod revocations;
mod roll_call;
pub mod rollout;
pub mod settings;
mod tombstone_cutoff;
pub mod trust;
pub mod world;

pub use actor::{Actor, ChangeHook, Origin};
pub use ancestry::Ancestry;
pub use api_key::{ApiKey, Binding};
pub use caller::{Caller, Credential, Grant};
pub use cordon::Cordon;
pub use differences::differences;
pub use draft::{About, Draft};
pub use entry::{Entry, Write};
pub use error::{Error, Refusal, Result, StoreError, note, some_of};
pub use event_kind::EventKind;
pub use events::{EventIndex, first_event_at};
pub use git::{GitSource, Object, Owned, SourceId};
pub use history::ClusterHistory;
pub use inventories::ClusterInventory;
pub use old_copies::{OldCopies, OldCopy};
pub use outcomes::{Outcomes, RevisionOutcome};
pub use pki::{AgentCert, AgentId, Authority, Keys, MasterKey, RequestedKey, Rotations, Validity};
pub use records::{
    App, Certificate, Choice, Cluster, RemovalRecord, Secret, TenantRecord, TokenRecord, Tombstone,
};
pub use resources::{AppKind, ClaimRecord, ClassRecord, Retained};
pub use revisions::Revision;
pub use revocations::{Revocations, RevokedKey};
pub use roll_call::RollCall;
pub use rollout::{EarlierRevision, Rollout, Spread, Stage, Wait, Wave};
pub use tombstone_cutoff::TombstoneCutoff;
pub use trust::{Member, Trust};
pub use world::World;
