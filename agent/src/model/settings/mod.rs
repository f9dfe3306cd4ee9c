//! The agent's settings, once they have been read and checked.

pub mod firewall;
pub mod issuers;

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use issuers::Issuers;
use nomadpaas_daemon::snapshot::Snapshot;
use nomadpaas_shared::model::app::{Component, Driver};
use nomadpaas_shared::names::NodeName;
use nomadpaas_shared::translate::Sidecar;
use secrecy::SecretString;
use serde::Deserialize;

use super::budget::Limits;
use super::traefik::Release;

/// The agent's settings. Only those in `live` can change without a restart.
#[derive(Debug)]
pub struct Config {
    pub data_dir: PathBuf,
    pub join: Option<SecretString>,
    pub node_name: Option<NodeName>,
    pub traefik_file: Option<PathBuf>,
    pub caddy_admin: Option<String>,
    pub metrics_listen: Option<SocketAddr>,
    pub live: Snapshot<LiveSettings>,
}

/// The settings that a reload replaces.
#[derive(Debug)]
pub struct LiveSettings {
    pub servers: Servers,
    /// The node's Traefik release. Service tags that need a newer one are refused.
    pub traefik_version: Release,
    /// Whether this agent may become its cluster's writer.
    pub writer: bool,
    pub deletion_budget: Limits,
    pub policy: Policy,
    pub issuers: Issuers,
    pub firewall: firewall::Settings,
    /// How long removals are remembered. A hub that is restored from an older backup than this
    /// brings deleted apps back.
    pub keep_removals: Duration,
}

impl Config {
    pub fn has_edge(&self) -> bool {
        self.traefik_file.is_some() || self.caddy_admin.is_some()
    }
}

/// The config file's table for each server.
#[derive(Debug, Clone, Default)]
pub struct Servers {
    pub nomad: Access,
    pub consul: Access,
    pub vault: Access,
}

/// The `[nomad]`, `[consul]` or `[vault]` table of the agent's config file.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a table")]
pub struct Access {
    /// The server's URL, or `unix://PATH`. With no scheme, it is `https://` if the table has a
    /// `caFile`, `certFile` or `serverName`. Its variable is `NOMAD_ADDR`, `CONSUL_HTTP_ADDR` or
    /// `VAULT_ADDR`. Default: `127.0.0.1:4646` for Nomad, `127.0.0.1:8500` for Consul, and no
    /// Vault.
    pub address: Option<String>,
    /// A file with the token, which is read again when it changes. Its variable is `NOMAD_TOKEN`,
    /// `CONSUL_HTTP_TOKEN` or `VAULT_TOKEN`, or the same with `_FILE` added to name a file.
    /// Default: `nomad-token`, `consul-token` or `vault-token` in systemd's
    /// `$CREDENTIALS_DIRECTORY`, if it is there.
    pub token_file: Option<String>,
    /// A PEM file, or a folder of them, with the certificate authorities to trust. Its variables
    /// are `NOMAD_CACERT` and `NOMAD_CAPATH`, or the same with `CONSUL_` or `VAULT_`. Default: the
    /// system's.
    pub ca_file: Option<String>,
    /// A PEM file with the client certificate. Its variable is `NOMAD_CLIENT_CERT`, or the same
    /// with `CONSUL_` or `VAULT_`.
    pub cert_file: Option<String>,
    /// A PEM file with that certificate's private key. Its variable is `NOMAD_CLIENT_KEY`, or the
    /// same with `CONSUL_` or `VAULT_`.
    pub key_file: Option<String>,
    /// The name to expect in the server's certificate, such as `client.global.nomad`. Its variable
    /// is `NOMAD_TLS_SERVER_NAME`, or the same with `CONSUL_` or `VAULT_`. Default: the host in the
    /// address.
    pub server_name: Option<String>,
}

/// What this cluster's operator allows. The hub has no say in it.
#[derive(Debug)]
pub struct Policy {
    /// The datacenters that jobs may run in. Empty for all of them.
    pub datacenters: Vec<String>,
    pub drivers: BTreeSet<Driver>,
    /// Folders of the nodes that apps may mount, with everything under them.
    pub host_paths: Vec<PathBuf>,
    pub sidecar: Sidecar,
}

impl Policy {
    /// Why `component` may not run here.
    pub fn violation(&self, component: &Component) -> Option<String> {
        if let Some(driver) = component.drivers().difference(&self.drivers).next() {
            return Some(format!("the driver {driver} is not among the agent's allowedDrivers"));
        }
        let is_allowed =
            |path: &str| self.host_paths.iter().any(|root| Path::new(path).starts_with(root));
        let path = component.host_paths().into_iter().find(|path| !is_allowed(path))?;
        Some(format!("the host path {path} is not under the agent's allowedHostPaths"))
    }
}
