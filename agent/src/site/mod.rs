//! What a cluster decides without the hub: holds, overrides, reverts and the deletion budget.
//!
//! A [`Command`] on any node sends an order over the [`socket`] to that node's agent, which puts a
//! [`Ruling`] in the cluster. Every agent follows the rulings as its [`Overlay`] on the intents.

mod adjustments;
mod admission;
mod budget;
mod command;
mod hub;
pub mod orders;
mod overlay;
mod passage;
pub mod socket;
mod status;

pub use adjustments::Adjustments;
pub use budget::{Budget, Limits};
pub use command::Command;
pub use hub::answer;
pub use overlay::{Mask, Overlay, Override, Revert, Ruling};
pub use passage::{Passage, passage};
