//! Who issues certificates: the `[certificates]` table of the agent's config.

use std::path::PathBuf;
use std::time::Duration;

use nomadpaas_shared::names::{HostPattern, Hostname};
use serde::Deserialize;

/// With neither issuer set, no certificate is ever ordered.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Issuers {
    pub vault: Option<VaultPki>,
    pub acme: Option<Acme>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VaultPki {
    pub mount: String,
    pub role: String,
    /// Vault issues for the hosts under these; for every host if they are not given.
    domains: Option<Vec<Hostname>>,
    #[serde(default, with = "humantime_serde")]
    pub ttl: Option<Duration>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Acme {
    pub directory: String,
    pub email: Option<String>,
    /// The roots that the directory's own certificate is checked against, in place of the system's.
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
    #[error("upload one, or give the cluster's agents an issuer for it")]
    Unconfigured,
    #[error("ACME HTTP-01 cannot prove a wildcard; upload one, or have Vault issue it")]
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
