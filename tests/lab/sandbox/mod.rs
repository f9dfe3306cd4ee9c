//! What keeps a lab apart from the machine, from other labs, and its nodes from each other.

mod cgroup;
mod host;
pub(crate) mod network;
pub mod processes;
mod relay;
mod seal;

pub(crate) use host::Host;
pub use network::TEST;
pub(crate) use relay::publish;
pub(crate) use seal::sealed_dir;
pub use seal::{Sealed, can_seal, released};
