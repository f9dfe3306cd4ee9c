//! The programs that make up a cluster: how each is configured, and how to tell that it is up.

pub mod caddy;
pub mod consul;
pub mod docker;
pub mod exec_relay;
pub mod images;
pub mod nomad;
pub mod pebble;
pub mod traefik;
pub mod vault;
