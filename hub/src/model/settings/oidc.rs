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
    /// The provider's URL, exactly as in its tokens' `iss` claim. Plain HTTP is allowed only on
    /// loopback.
    pub issuer: String,
    /// The value that a token must have in its `aud` claim.
    pub audience: String,
    /// A PEM file with the only certificate authorities to trust for the provider. Default: the
    /// system's.
    pub ca_cert: Option<PathBuf>,
    /// The claim that names the user in events, such as `email`. Default: `"sub"`.
    #[serde(default = "subject")]
    pub name_claim: String,
    /// The claim that lists the user's groups. It may be a path, such as `realm_access.roles`.
    /// Default: `"groups"`.
    #[serde(default = "groups")]
    pub groups_claim: String,
    /// The role that each group gets. A user has the roles of all their groups.
    pub roles: Vec<Mapping>,
    /// The public client that the dashboard signs in as. Register it at the provider with the
    /// redirect URL `https://HUB/ui/callback`. Client secrets are not supported.
    pub client_id: Option<String>,
    /// The scopes that the dashboard asks for. Add `groups` or `offline_access` if the provider
    /// needs them. Default: `["openid", "profile", "email"]`.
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
    /// The group's name, as it appears in the groups claim.
    pub group: String,
    /// The role of the group's members.
    pub role: Role,
    /// The name or id of the tenant in which they have the role. A name stands only for the first
    /// tenant that ever had it. Only `admin` and `viewer` can do without a tenant. Default: the
    /// whole fleet.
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
