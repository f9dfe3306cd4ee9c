//! What belongs to the tenants, and so to no unmanaged service.
//!
//! That is the hosts which their apps serve, and not their whole domains. So an operator can create
//! a tenant for a domain that is in use, and move its services over one at a time.

use std::collections::BTreeSet;

use nomadpaas_shared::names::{HostPattern, TenantName};

use crate::model::traefik::rule::Rule;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Tenants {
    pub(super) names: BTreeSet<String>,
    hosts: BTreeSet<HostPattern>,
}

impl Tenants {
    pub fn new<'a>(
        names: impl IntoIterator<Item = &'a TenantName>,
        hosts: impl IntoIterator<Item = &'a HostPattern>,
    ) -> Self {
        Self {
            names: names.into_iter().map(ToString::to_string).collect(),
            hosts: hosts.into_iter().cloned().collect(),
        }
    }

    pub(super) fn have_hosts(&self) -> bool {
        !self.hosts.is_empty()
    }

    /// Whether a tenant's own token can register a service of this name.
    pub(super) fn can_register(&self, service: &str) -> bool {
        service.split_once("--").is_some_and(|(tenant, _)| self.names.contains(tenant))
    }

    /// Whether an app serves the host, by its name or by a wildcard.
    pub(super) fn serve(&self, host: &HostPattern) -> bool {
        self.hosts.contains(host) || host.wildcard().is_some_and(|it| self.hosts.contains(&it))
    }

    /// Whether a host or wildcard in a rule matches some host that an app serves.
    pub(super) fn overlap(&self, host: &str) -> bool {
        match host.trim().parse() {
            Ok(host) => self.hosts.iter().any(|it| it.overlaps(&host)),
            Err(_) => host.trim() == "*" && self.have_hosts(),
        }
    }

    /// Matches the TLS connections that may be for an app: by server name, or with none given.
    pub(super) fn connections(&self) -> Rule {
        let hosts: Vec<_> = self.hosts.iter().map(HostPattern::regex).collect();
        Rule::matcher("HostSNIRegexp", format!(r"^$|^({})\.?$", hosts.join("|")))
    }
}
