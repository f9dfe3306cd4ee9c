//! The hub's records, keys, settings and errors. This layer uses no other.
//!
//! Start with [`World`], which holds every record that is in memory, and [`Draft`], a change to it.
//! The names that serde gives to a record's fields are in users' stores, and must not change.
//!
//! A *generation* is a counter that never trails the clock in microseconds, so it keeps rising
//! across a restore. A *version* is two generations: one for an object's content, and one for its
//! placement.

mod actor;
mod api_key;
mod caller;
mod draft;
mod entry;
mod error;
mod event_kind;
pub mod events;
pub mod git;
pub mod git_url;
mod history;
mod name_history;
mod old_copies;
pub mod pki;
mod records;
mod resources;
pub mod revisions;
mod revocations;
pub mod rollout;
pub mod settings;
pub mod trust;
pub mod world;

pub use actor::{Actor, ChangeHook, Origin};
pub use api_key::{ApiKey, Binding};
pub use caller::{Caller, Credential, Grant};
pub use draft::{About, Draft};
pub use entry::{Entry, Write};
pub use error::{Error, Refusal, Result, StoreError, note, remark, some_of};
pub use event_kind::EventKind;
pub use events::{EventIndex, first_event_at};
pub use git::{GitSource, Object, Owned, SourceId};
pub use history::{ClusterHistory, Rotations};
pub use name_history::NameHistory;
pub use old_copies::{OldCopies, OldCopy};
pub use pki::{AgentCert, AgentId, Authority, Keys, MasterKey, RequestedKey, Validity};
pub use records::{
    App, Certificate, Choice, Cluster, Cordon, RemovalRecord, Secret, TenantRecord, TokenRecord,
    Tombstone, TombstoneCutoff,
};
pub use resources::{AppKind, ClaimRecord, ClassRecord, ClusterInventory, Retained};
pub use revisions::{Outcomes, Revision, RevisionOutcome};
pub use revocations::{Revocations, RevokedKey};
pub use rollout::{EarlierRevision, Rollout, Spread, Stage, Wait, Wave};
pub use trust::{Member, RollCall, Trust};
pub use world::{World, differences};
