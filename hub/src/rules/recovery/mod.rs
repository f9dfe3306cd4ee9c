//! Recovering from the agents what the hub has lost in a restore, or with its whole store. Start
//! with [`merge::adopt`].
//!
//! Agents keep three things for the hub, each encrypted in a [`carrier`]. When an agent connects,
//! the hub recovers from them in this order:
//!
//! - [`recovery_data`]: the CAs in use, and everything that was revoked.
//! - [`cluster`]: the labels and the cordon of the agent's cluster.
//! - [`source`]: the document of each revision, inside its intent. [`merge`] applies intents.
//!
//! A hub that knows that it was restored also holds a [`roll_call`].

pub mod carrier;
pub mod cluster;
pub mod conflicts;
pub mod merge;
pub mod old_copies;
pub mod orphans;
pub mod recovery_data;
pub mod revisions;
pub mod roll_call;
pub mod source;
pub mod tenancy;
