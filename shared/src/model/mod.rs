//! The things that the hub stores and the agents act on.

pub mod app;
mod blob;
pub mod capacity;
pub mod chain;
mod generation;
mod hash;
pub mod intent;
pub mod inventory;
pub mod quota;
pub mod sealed;
pub mod secret;
pub mod signed;
pub mod status;
pub mod tenant;

pub use blob::Blob;
pub use generation::{Generation, Version};
pub use hash::Hash;
