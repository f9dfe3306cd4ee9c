//! Keeps a [`Catalog`](crate::model::catalog::Catalog) in step with Consul.

mod builder;
mod loss_check;
mod resync;
mod watch;

pub use watch::watch;
