pub mod acl;
pub mod revoked;
pub mod rights;
pub mod vault;
