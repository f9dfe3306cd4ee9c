//! How to reach the cluster's servers, as the config file gives it.

use serde::Deserialize;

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
    pub address: Option<String>,
    pub token_file: Option<String>,
    pub ca_file: Option<String>,
    pub cert_file: Option<String>,
    pub key_file: Option<String>,
    pub server_name: Option<String>,
}
