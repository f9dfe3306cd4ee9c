//! Keeps a [`Catalog`](crate::model::catalog::Catalog) in step with Consul.

mod guard;
mod model;
mod sweeps;
mod watch;

pub use watch::watch;
