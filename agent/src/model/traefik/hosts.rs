//! Which hosts a service asks for in its Traefik tags or `domain` meta. This is for unmanaged
//! services, which NomadPaaS did not deploy.

use std::collections::BTreeSet;

use nomadpaas_shared::names::HostPattern;

use super::rule::{Rule, Syntax};
use crate::model::catalog::Service;
use crate::model::traefik::Protocol;

#[derive(Debug, Default)]
pub struct Hosts {
    pub named: BTreeSet<HostPattern>,
    /// Whether some rule can match hosts that are not in `named`, as `HostRegexp` can.
    pub has_others: bool,
}

impl Hosts {
    pub fn of(service: &Service) -> Self {
        let mut hosts = Self::default();
        for instance in &service.instances {
            let domains = instance.meta.get("domain").into_iter().flat_map(|it| it.split(','));
            hosts.named.extend(domains.filter_map(|it| it.trim().parse().ok()));
            if !instance.tags.iter().any(|tag| tag.eq_ignore_ascii_case("traefik.enable=true")) {
                continue;
            }
            for rule in instance.tags.iter().filter_map(|tag| rule(tag)) {
                hosts.named.extend(rule.hosts().into_iter().filter_map(|it| it.parse().ok()));
                hosts.has_others |= !rule.is_confined(&|host| host != "*");
            }
        }
        hosts
    }
}

/// The rule of an HTTP or TCP router, if the tag has a valid one.
fn rule(tag: &str) -> Option<Rule> {
    let (key, text) = tag.split_once('=')?;
    let protocol = match key.trim().to_ascii_lowercase().split('.').collect::<Vec<_>>()[..] {
        ["traefik", "http", "routers", _, "rule"] => Protocol::Http,
        ["traefik", "tcp", "routers", _, "rule"] => Protocol::Tcp,
        _ => return None,
    };
    Rule::parse(text, protocol).ok()?.repaired(Syntax::Unstated).ok()
}
