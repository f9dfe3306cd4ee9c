pub mod keys;
pub mod revocation;
