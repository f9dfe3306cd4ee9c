//! Thin clients for the cluster's servers. They know HTTP, and nothing about tenants.

pub mod acme;
pub mod backoff;
mod caddy;
pub mod consul;
mod environment;
mod http;
mod json_stream;
pub mod nomad;
mod servers;
pub mod vault;

pub use caddy::CaddyAdmin;
pub use consul::Consul;
pub use nomad::Nomad;
use serde::{Deserialize, Deserializer};
pub use servers::{Clients, connect};
pub use vault::Vault;

#[cfg(feature = "simulation")]
pub use http::Transport;

/// Go writes an empty list or map as `null`.
fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    json: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(json)?.unwrap_or_default())
}
