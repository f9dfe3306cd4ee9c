//! What a cluster decides without the hub: holds, overrides, reverts and the deletion budget.
//!
//! A [`Command`] on any node sends an order over the [`socket`] to that node's agent, which puts a
//! [`Ruling`] in the cluster. Every agent follows the rulings as its [`Overlay`] on the intents.

pub mod socket;
pub mod status;
