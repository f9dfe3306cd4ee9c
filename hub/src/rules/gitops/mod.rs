//! Keeping apps, claims, tenants and cluster labels as a Git repository declares them.
//!
//! A controller fetches a commit of each of the [`sources`]. [`layout`] reads its files, and
//! [`apply`] makes each object with the rule that the API would call. The outcome is stored, so
//! that any replica can show it and enforce Git's [`ownership`].

pub mod allowed;
pub mod apply;
pub mod layout;
pub mod outcome;
pub mod ownership;
pub mod prune;
pub mod sources;
pub mod transactions;
mod validate;
pub mod view;
