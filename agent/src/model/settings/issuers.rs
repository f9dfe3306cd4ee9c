//! Who issues certificates: the `[certificates]` table of the agent's config.

use std::path::PathBuf;
use std::time::Duration;

use nomadpaas_shared::names::{HostPattern, Hostname};
use serde::Deserialize;

/// With neither issuer set, no certificate is ever ordered.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Issuers {
    /// Order certificates from Vault's PKI engine. The writer's Vault token needs `update` on
    /// `MOUNT/issue/ROLE`.
    pub vault: Option<VaultPki>,
    /// Order certificates by ACME, as from Let's Encrypt, for the hosts that Vault does not take.
    /// It uses HTTP-01, so it cannot get wildcards.
    pub acme: Option<Acme>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VaultPki {
    /// The path at which the PKI engine is mounted, such as `pki`.
    pub mount: String,
    /// The engine's role that issues the certificates.
    pub role: String,
    /// Vault issues certificates only for the hosts under these domains. Default: every host.
    domains: Option<Vec<Hostname>>,
    /// How long a certificate lasts. Default: the role's own.
    #[serde(default, with = "humantime_serde")]
    pub ttl: Option<Duration>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Acme {
    /// The URL of the authority's directory, such as
    /// `https://acme-v02.api.letsencrypt.org/directory`. Naming it accepts the authority's terms of
    /// service.
    pub directory: String,
    /// A contact address for the account.
    pub email: Option<String>,
    /// A PEM file with the only certificate authorities to trust for the directory. Default: the
    /// system's.
    pub ca_file: Option<PathBuf>,
}

/// Records name their issuer by its `Display` text. If that changes, every certificate is ordered
/// again.
#[derive(Debug, Clone, Copy, derive_more::Display)]
pub enum Issuer<'a> {
    #[display("Vault ({}/{})", _0.mount, _0.role)]
    Vault(&'a VaultPki),
    #[display("{}", _0.directory)]
    Acme(&'a Acme),
}

#[derive(Debug, thiserror::Error)]
pub enum NoIssuer {
    #[error(
        "upload one with `nomadpaas certificate put`, or set an issuer for it under [certificates] \
         in the config of the cluster's agents"
    )]
    Unconfigured,
    #[error(
        "ACME HTTP-01 cannot prove a wildcard; upload one with `nomadpaas certificate put`, or \
         have Vault issue it"
    )]
    Wildcard,
}

impl Issuers {
    pub fn for_host(&self, host: &HostPattern) -> Result<Issuer<'_>, NoIssuer> {
        let is_under = |domains: &Vec<_>| domains.iter().any(|it| host.base().is_within(it));
        let vault = self.vault.as_ref().filter(|it| it.domains.as_ref().is_none_or(is_under));
        match (vault, &self.acme, host) {
            (Some(vault), ..) => Ok(Issuer::Vault(vault)),
            (None, Some(acme), HostPattern::Exact(_)) => Ok(Issuer::Acme(acme)),
            (None, Some(_), HostPattern::Wildcard(_)) => Err(NoIssuer::Wildcard),
            (None, None, _) => Err(NoIssuer::Unconfigured),
        }
    }
}

impl Issuer<'_> {
    /// How long to wait before ordering again for a host, after the `attempt`th order in a row.
    pub fn pause(self, attempt: u32) -> Duration {
        let (first, longest) = match self {
            // Its certificates may last only minutes, and a refusal costs nothing.
            Self::Vault(_) => (Duration::from_secs(5), Duration::from_mins(5)),
            // Let's Encrypt allows five failures an hour for a host. This makes four, then one.
            Self::Acme(_) => (Duration::from_mins(1), Duration::from_hours(1)),
        };
        first.saturating_mul(4_u32.saturating_pow(attempt.saturating_sub(1))).min(longest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::certificates::fixtures::{ACME, host, issuers};

    #[test]
    fn vault_issues_certificates_under_its_domains_and_acme_the_rest() {
        let both =
            issuers(&format!("{ACME}\nvault = {{mount='pki', role='edge', domains=['in.test']}}"));
        let issuer = |name| both.for_host(&host(name)).map(|issuer| issuer.to_string());
        assert_eq!(issuer("*.in.test").unwrap(), "Vault (pki/edge)");
        assert_eq!(issuer("a.out.test").unwrap(), "https://ca.test/dir");
        assert!(matches!(issuer("*.out.test"), Err(NoIssuer::Wildcard)));
        assert!(matches!(issuers("").for_host(&host("a.test")), Err(NoIssuer::Unconfigured)));
    }

    #[test]
    fn failing_acme_certificate_orders_slow_to_one_an_hour() {
        let issuers = issuers(ACME);
        let acme = issuers.for_host(&host("a.test")).unwrap();
        let minutes = [1, 2, 3, 4, u32::MAX].map(|attempt| acme.pause(attempt).as_secs() / 60);
        assert_eq!(minutes, [1, 4, 16, 60, 60]);
    }
}
