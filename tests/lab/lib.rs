//! The lab runs a hub and real Nomad clusters on one machine, for the end-to-end tests, the
//! benchmarks and the demo. It uses the product only through its programs.
//!
//! Start reading at [`run`], which puts a test in a [`sandbox`] of Linux namespaces, and then at
//! [`Lab`], which starts each [`Hub`] and [`Cluster`]. A test breaks things through [`Node`] and
//! [`Daemon`], and waits with [`eventually`]. `stack/` configures Nomad, Consul and the other servers.
//!
//! ```no_run
//! use nomadpaas_lab::{self as lab, ClusterSpec};
//!
//! lab::run(async |lab| {
//!     let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws").nodes(2)]).await?;
//!     aws.nodes[0].agent.kill().await?;
//!     hub.cli(["status"]).await?.success()?;
//!     Ok(())
//! });
//! ```

mod agent;
mod api;
mod authority;
mod backend;
mod cluster;
mod daemon;
mod harness;
mod hub;
mod lab;
mod load;
pub mod logs;
mod machine;
mod node;
pub mod programs;
pub mod sandbox;
mod stack;
mod store;
mod supervisor;
mod traffic;
mod wait;

pub use agent::Agent;
pub use api::{Api, Reply};
pub use authority::{Authority, TlsFiles};
pub use backend::{Backend, Registration};
pub use cluster::{Cluster, ClusterSpec};
pub use daemon::Daemon;
pub use harness::{run, run_for};
pub use hub::Hub;
pub use lab::Lab;
pub use load::under_load;
pub use machine::Machine;
pub use node::{Node, Part};
pub use stack::caddy::Caddy;
pub use stack::docker::{BUSYBOX_IMAGE, WEB_IMAGES};
pub use stack::images::StandIn;
pub use stack::nomad::NomadServer;
pub use stack::pebble::Pebble;
pub use stack::traefik::Traefik;
pub use stack::vault::Vault;
pub use store::{Engine, PASSWORD, StoreServer};
pub use supervisor::Supervisor;
pub use traffic::catalog_reads;
pub use wait::{eventually, throughout, within};
