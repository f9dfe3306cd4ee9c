//! The agent's own Nomad, Consul and Vault tokens: their rights, creation, renewal and deletion.

pub mod acl;
pub mod revoked;
pub mod rights;
pub mod vault;
