//! Issuing and revoking API keys. Start with [`keys::create`]. Which role a route needs is in
//! `api::auth::policy`.

pub mod keys;
pub mod revocation;
