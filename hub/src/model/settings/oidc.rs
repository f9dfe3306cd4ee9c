//! The `[oidc]` table of the hub's config file.

use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use nomadpaas_shared::api::access::Role;
use nomadpaas_shared::names::TenantName;
use reqwest::Url;
use serde::Deserialize;
use uuid::Uuid;

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OidcSettings {
    /// Exactly as in the tokens' `iss`.
    pub issuer: String,
    pub audience: String,
    /// The only CAs to trust for the provider; the system's unless given.
    pub ca_cert: Option<PathBuf>,
    #[serde(default = "subject")]
    pub name_claim: String,
    #[serde(default = "groups")]
    pub groups_claim: String,
    pub roles: Vec<Mapping>,
    /// The public client that the dashboard signs in as.
    pub client_id: Option<String>,
    #[serde(default = "scopes")]
    pub scopes: Vec<String>,
}

fn scopes() -> Vec<String> {
    ["openid", "profile", "email"].map(String::from).into()
}

fn subject() -> String {
    "sub".into()
}

fn groups() -> String {
    "groups".into()
}

/// The role that a group's members have.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mapping {
    pub group: String,
    pub role: Role,
    /// A name or an id; the whole fleet unless given.
    pub tenant: Option<String>,
}

impl OidcSettings {
    pub fn check(&self) -> anyhow::Result<()> {
        ensure!(
            self.issuer.parse().is_ok_and(|url: Url| url.scheme() == "https" || is_local(&url)),
            "oidc.issuer must be an https:// address, unless it is on loopback"
        );
        ensure!(!self.audience.is_empty(), "oidc.audience must not be empty");
        for Mapping { group, role, tenant } in &self.roles {
            let context = || format!("oidc.roles, for the group {group:?}");
            role.check_scope(tenant.is_some()).map_err(|why| anyhow!("{}: {why}", context()))?;
            if let Some(name) = tenant.as_ref().filter(|it| it.parse::<Uuid>().is_err()) {
                name.parse::<TenantName>().with_context(context)?;
            }
        }
        Ok(())
    }
}

/// Whether `url` is plain HTTP that does not leave this machine.
pub fn is_local(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback());
    url.scheme() == "http" && is_loopback
}
