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
mod servers;
pub mod vault;

pub use caddy::CaddyAdmin;
pub use consul::Consul;
pub use nomad::Nomad;
use serde::{Deserialize, Deserializer};
pub use servers::{Clients, connect};
pub use vault::Vault;

use crate::model::error::ApiError;

#[cfg(feature = "simulation")]
pub use http::Transport;

type Result<T, E = ApiError> = std::result::Result<T, E>;

/// Go writes an empty list or map as `null`.
fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    json: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(json)?.unwrap_or_default())
}
