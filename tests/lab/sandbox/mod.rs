//! Isolates a lab from the machine and from other labs, and its nodes from each other.
//!
//! [`Sandbox`] starts the current program again in new namespaces, with the machine's state hidden.
//! Inside, each `Host` adds the namespaces of one node.

mod cgroup;
mod host;
mod launch;
pub(crate) mod network;
pub mod processes;
mod relay;

pub(crate) use host::Host;
pub(crate) use launch::lab_dir;
pub use launch::{Sandbox, check_support, parent_gone};
pub use network::TEST;
pub(crate) use relay::publish;
