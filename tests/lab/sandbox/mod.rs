//! What keeps a lab apart from the machine, from other labs, and its nodes from each other.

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
