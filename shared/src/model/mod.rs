//! The things that the hub stores and the agents act on.

pub mod app;
mod hash;

pub use hash::Hash;
