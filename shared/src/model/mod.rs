//! The data that the hub stores, signs and sends, and that agents report back.
//!
//! Start at [`intent::Intent`], then [`app::Application`] and [`status::Status`]. These types are
//! stored and hashed, so their serialized form must not change. This module uses `names`, `format`
//! and `certificate`.

pub mod app;
mod blob;
pub mod capacity;
pub mod chain;
pub mod encrypted;
mod generation;
mod hash;
pub mod intent;
pub mod inventory;
pub mod quota;
pub mod secret;
pub mod signed;
pub mod status;
pub mod tenant;

pub use blob::Blob;
pub use generation::{Generation, Version};
pub use hash::Hash;
