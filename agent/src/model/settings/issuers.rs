//! Who issues certificates: the `[certificates]` table of the agent's config.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use chrono::Utc;
use nomadpaas_daemon::Sources;
use nomadpaas_shared::certificate::Bundle;
use nomadpaas_shared::names::{HostPattern, Hostname};
use nomadpaas_shared::seal::Seed;
use reqwest::Url;
use serde::Deserialize;

use crate::clients::{Access, Vault, acme};

/// With neither, nothing is ever ordered.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Issuers {
    pub vault: Option<VaultPki>,
    pub acme: Option<Acme>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VaultPki {
    mount: String,
    role: String,
    /// Vault issues for the hosts under these; for every host if they are not given.
    domains: Option<Vec<Hostname>>,
    #[serde(default, with = "humantime_serde")]
    ttl: Option<Duration>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Acme {
    pub directory: String,
    pub email: Option<String>,
    /// The roots that the directory's own certificate is checked against, in place of the system's.
    pub ca_file: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy)]
pub enum Issuer<'a> {
    Vault(&'a VaultPki),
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
    /// Finds now what would otherwise fail at the first order.
    pub fn check(&self, vault: &Access) -> anyhow::Result<()> {
        if let Some(VaultPki { mount, role, .. }) = &self.vault {
            ensure!(
                !mount.is_empty() && !role.is_empty(),
                "certificates.vault needs a mount and a role"
            );
            Vault::new(vault, &mut Sources::default())?;
        }
        if let Some(settings) = &self.acme {
            ensure!(
                Url::parse(&settings.directory).is_ok_and(|url| url.scheme() == "https"),
                "certificates.acme.directory must be an https:// address"
            );
            ensure!(
                settings.email.as_ref().is_none_or(|email| email.contains('@')),
                "certificates.acme.email is not an email address"
            );
            acme::client(settings)?;
        }
        Ok(())
    }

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
    /// Each order reads the token and CA files afresh, so they can be replaced without a restart.
    pub async fn issue(
        self,
        host: &HostPattern,
        vault: &Access,
        account: &Seed,
    ) -> anyhow::Result<Bundle> {
        let (chain, key) = match self {
            Self::Vault(VaultPki { mount, role, ttl, .. }) => {
                let vault = Vault::new(vault, &mut Sources::default())?;
                let issued = vault.issue((mount, role), &host.to_string(), *ttl).await?;
                (issued.certificate + "\n" + &issued.ca_chain.join("\n"), issued.private_key)
            }
            Self::Acme(settings) => acme::issue(settings, account, host.base()).await?,
        };
        let bundle = Bundle::read(&chain, key.expose(), Utc::now())
            .context("what was issued cannot be used")?;
        ensure!(bundle.summary.covers(host), "what was issued does not name the host");
        Ok(bundle)
    }

    /// How long to leave a host alone after the `attempt`th order in a row.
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

/// Records name their issuer by this text. When it changes, every certificate is ordered again.
impl fmt::Display for Issuer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Vault(VaultPki { mount, role, .. }) => write!(f, "Vault ({mount}/{role})"),
            Self::Acme(Acme { directory, .. }) => f.write_str(directory),
        }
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

    #[test]
    fn a_certificate_setting_that_cannot_work_is_named() {
        for (toml, cause) in [
            ("vault = {mount = '', role = 'edge'}", "a mount and a role"),
            ("acme.directory = 'http://ca.test'", "https://"),
            (&format!("{ACME}\nacme.email = 'ops'"), "acme.email"),
            (&format!("{ACME}\nacme.caFile = 'missing.pem'"), "cannot read missing.pem"),
            (&format!("{ACME}\nacme.caFile = 'Cargo.toml'"), "no PEM certificate"),
        ] {
            let error = issuers(toml).check(&Access::default()).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
