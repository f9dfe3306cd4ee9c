//! Keeping apps, claims, tenants and cluster labels as a Git repository declares them.
//!
//! The [`duty`] follows each of the [`sources`]. It has [`git`] fetch a commit, reads its [`layout`],
//! and [`sync`]s each object through the service function that the API would call. The outcome is
//! stored, so that any replica has the [`view`] of it and can enforce Git's [`ownership`].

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
