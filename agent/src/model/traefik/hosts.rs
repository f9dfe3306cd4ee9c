//! Which hosts the unmanaged services ask for.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use nomadpaas_shared::model::status::UnmanagedHost;
use nomadpaas_shared::names::{HostPattern, ServiceName};
use tokio::time::sleep;

use super::rule::{Rule, Syntax};
use crate::Agent;
use crate::node::catalog::Service;
use crate::node::edge::unmanaged::definition::Protocol;

/// Every service is read again for each report, so a burst of changes shares one.
const REPORT_PAUSE: Duration = Duration::from_secs(2);

/// About 100 KiB of the hub's memory for a cluster.
const MAX_REPORTED: usize = 2000;

#[derive(Debug, Default)]
pub struct Hosts {
    pub named: BTreeSet<HostPattern>,
    /// Some rule may match a host that it does not name, as a regular expression does.
    pub is_open: bool,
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
                hosts.is_open |= !rule.is_confined(&|host| host != "*");
            }
        }
        hosts
    }
}

/// The rule of an HTTP or TCP router, if the tag has a sound one.
fn rule(tag: &str) -> Option<Rule> {
    let (key, text) = tag.split_once('=')?;
    let protocol = match key.trim().to_ascii_lowercase().split('.').collect::<Vec<_>>()[..] {
        ["traefik", "http", "routers", _, "rule"] => Protocol::Http,
        ["traefik", "tcp", "routers", _, "rule"] => Protocol::Tcp,
        _ => return None,
    };
    Rule::parse(text, protocol).ok()?.repaired(Syntax::Unstated).ok()
}

/// Tells the hub, so that a deploy which claims one of the hosts can say so. Only the writer does.
pub async fn report(agent: &Agent) -> Infallible {
    let (mut changes, mut catalog) = (agent.catalog.follow(), agent.catalog.load());
    loop {
        let services = Option::as_ref(&catalog).into_iter().flat_map(|it| &it.services);
        let hosts = services.filter(|(name, _)| !ServiceName::is_managed(name)).flat_map(
            |(name, service)| {
                let hosts = Hosts::of(service).named.into_iter();
                hosts.map(|host| UnmanagedHost { host, service: name.to_string() })
            },
        );
        agent.board.set_unmanaged_hosts(hosts.take(MAX_REPORTED).collect());
        sleep(REPORT_PAUSE).await;
        catalog = changes.next().await;
    }
}
