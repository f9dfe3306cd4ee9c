//! What belongs to the tenants, and so to no unmanaged service.

use std::collections::BTreeSet;
use std::iter;

use anyhow::{Result, ensure};
use nomadpaas_shared::names::{Hostname, TenantName};

use super::rule::{Rule, literal};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Tenants {
    names: BTreeSet<String>,
    domains: BTreeSet<String>,
}

impl Tenants {
    pub fn new<'a>(
        names: impl IntoIterator<Item = &'a TenantName>,
        domains: impl IntoIterator<Item = &'a Hostname>,
    ) -> Self {
        Self {
            names: names.into_iter().map(ToString::to_string).collect(),
            domains: domains.into_iter().map(ToString::to_string).collect(),
        }
    }

    pub(super) fn have_hosts(&self) -> bool {
        !self.domains.is_empty()
    }

    /// Whether a tenant's own token can register a service of this name.
    pub(super) fn can_register(&self, service: &str) -> bool {
        service.split_once("--").is_some_and(|(tenant, _)| self.names.contains(tenant))
    }

    /// Fails for a host, or a wildcard, within a tenant's domain.
    pub(super) fn ensure_free(&self, host: &str) -> Result<()> {
        let name = canonical(host);
        let mut parents = iter::successors(Some(&*name), |name| Some(name.split_once('.')?.1));
        ensure!(!parents.any(|it| self.domains.contains(it)), "{host:?} belongs to a tenant");
        Ok(())
    }

    /// Whether this is a wildcard that stands for a tenant's domain, among other names.
    pub(super) fn are_covered_by(&self, host: &str) -> bool {
        let is_below =
            |domain: &String, base| domain.split_once('.').is_some_and(|it| it.1 == base);
        match canonical(host).as_str() {
            "*" => self.have_hosts(),
            host => (host.strip_prefix("*."))
                .is_some_and(|base| self.domains.iter().any(|domain| is_below(domain, base))),
        }
    }

    /// Matches the TLS connections that may be for a tenant: by server name, or with none given.
    pub(super) fn connections(&self) -> Rule {
        let domains: Vec<_> = self.domains.iter().map(|domain| literal(domain)).collect();
        Rule::matcher("HostSNIRegexp", format!(r"^$|(^|\.)({})\.?$", domains.join("|")))
    }
}

fn canonical(host: &str) -> String {
    host.trim().trim_end_matches('.').to_lowercase()
}
