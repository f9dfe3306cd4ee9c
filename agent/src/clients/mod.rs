//! Thin HTTP clients for Nomad, Consul, Vault, Caddy and ACME. They make calls and decide nothing.
//!
//! This layer may use only `model`. Start with `call` and `http`, which send requests and classify
//! failures, and then read the `mod.rs` of the server that you need.

pub mod acme;
pub mod backoff;
mod caddy;
mod call;
pub mod consul;
mod environment;
mod http;
mod json_stream;
pub mod nomad;
pub mod vault;

use std::sync::Arc;

pub use caddy::CaddyAdmin;
pub use consul::Consul;
pub use environment::ConnectionInfo;
pub use nomad::Nomad;
use nomadpaas_daemon::Sources;
use serde::{Deserialize, Deserializer};
pub use vault::Vault;

use crate::model::error::ApiError;
use crate::model::settings::Servers;

#[cfg(feature = "simulation")]
pub use http::Transport;

type Result<T, E = ApiError> = std::result::Result<T, E>;

/// Go writes an empty list or map as `null`.
fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    json: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(json)?.unwrap_or_default())
}

pub type Clients = (Arc<Nomad>, Arc<Consul>, Option<Vault>);

/// Reads the tokens and TLS files, and calls no server.
pub fn connect(servers: &Servers, sources: &mut Sources) -> anyhow::Result<Clients> {
    Ok((
        Nomad::new(&servers.nomad, sources)?.into(),
        Consul::new(&servers.consul, sources)?.into(),
        Vault::if_configured(&servers.vault, sources)?,
    ))
}
