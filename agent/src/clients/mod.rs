//! Thin HTTP clients for Nomad, Consul, Vault, Caddy and ACME. They make calls and decide nothing.
//!
//! This layer may use only `model`. Start with `http`, which sends requests and classifies
//! failures, and then the `mod.rs` of the server that you need.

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
