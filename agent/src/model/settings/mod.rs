pub mod firewall;
pub mod issuers;
mod policy;

pub use policy::Policy;
