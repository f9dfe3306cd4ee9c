//! Which instances of the platform's services can take traffic.
//!
//! One blocking query follows every check in the cluster, and only the services whose checks
//! changed are read again. A managed backend always has a check, so none is missed.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use nomadpaas_shared::names::ServiceName;
use tokio::time::{Instant, sleep_until};

use crate::Agent;
use crate::clients::consul::{Check, Consul, Cursor, ServiceEntry};
use crate::retry::Retry;

/// An isolated change is read at once. A burst, or an index that never rests, is read this often.
const MIN_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Catalog {
    /// Each backend is `host:port`.
    backends: BTreeMap<String, Arc<BTreeSet<String>>>,
}

impl Catalog {
    pub fn backends(&self, service: &ServiceName) -> Option<&BTreeSet<String>> {
        self.backends.get(service.as_str()).map(|backends| &**backends)
    }

    pub fn set(&mut self, service: &str, instances: &[ServiceEntry]) {
        // Nomad registers an instance a moment before its checks, and it looks healthy until then.
        let is_checked =
            |it: &&ServiceEntry| it.checks.iter().any(|check| !check.service_name.is_empty());
        let passing = instances
            .iter()
            .filter(is_checked)
            .filter(|it| !it.checks.iter().any(Check::is_critical));
        let backends: BTreeSet<_> = passing.filter_map(ServiceEntry::address).collect();
        if backends.is_empty() {
            self.backends.remove(service);
        } else {
            self.backends.insert(service.to_owned(), Arc::new(backends));
        }
    }
}

/// Per service, its checks by node and ID, and whether each lets traffic through.
type Marks = BTreeMap<String, BTreeSet<(String, String, bool)>>;

/// Publishes a new catalog after each change. While Consul fails, the last one stands.
pub async fn watch(agent: &Agent) -> Infallible {
    let mut watcher = Watcher::default();
    let mut retry = Retry::local();
    loop {
        let earliest = Instant::now() + MIN_INTERVAL;
        if agent.board.outcome("catalog", watcher.advance(&agent.consul).await).is_none() {
            watcher = Watcher::default();
            retry.pause().await;
            continue;
        }
        retry.reset();
        if agent.catalog.load().as_ref().as_ref() != Some(&watcher.catalog) {
            agent.catalog.store(Some(watcher.catalog.clone()));
        }
        sleep_until(earliest).await;
    }
}

#[derive(Default)]
struct Watcher {
    cursor: Cursor,
    marks: Marks,
    catalog: Catalog,
}

impl Watcher {
    async fn advance(&mut self, consul: &Consul) -> anyhow::Result<()> {
        let marks = marks(&consul.watch_checks(&mut self.cursor).await?);
        let names: BTreeSet<_> = marks.keys().chain(self.marks.keys()).collect();
        for name in names.into_iter().filter(|name| marks.get(*name) != self.marks.get(*name)) {
            self.catalog.set(name, &consul.instances(name).await?);
        }
        // A token that has lost its rights gets empty answers, not errors. Consul's own service is
        // always there, so not seeing it tells "denied" from "empty".
        ensure!(
            !consul.instances("consul").await?.is_empty(),
            "Consul hides its catalog from the agent's token, which needs to read every node and service"
        );
        self.marks = marks;
        Ok(())
    }
}

fn marks(checks: &[Check]) -> Marks {
    let of_nodes = checks.iter().filter(|check| check.service_name.is_empty());
    let failed_nodes: BTreeSet<_> =
        of_nodes.filter(|it| it.is_critical()).map(|it| &it.node).collect();
    let mut marks = Marks::new();
    for check in checks.iter().filter(|check| ServiceName::is_managed(&check.service_name)) {
        let passes = !check.is_critical() && !failed_nodes.contains(&check.node);
        marks.entry(check.service_name.clone()).or_default().insert((
            check.node.clone(),
            check.id.clone(),
            passes,
        ));
    }
    marks
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{check, instance, shop};

    #[test]
    fn only_an_instance_whose_checks_are_there_and_pass_is_a_backend() {
        let service = shop().service(&"web".parse().unwrap(), None);
        let passing = || check(service.as_str(), "passing");
        let mut catalog = Catalog::default();
        catalog.set(
            service.as_str(),
            &[
                instance("10.0.0.1", vec![passing(), check("", "passing")]),
                instance("fd00::2", vec![passing()]),
                instance("10.0.0.3", vec![check("", "passing")]),
                instance("10.0.0.4", vec![passing(), check("", "critical")]),
                instance("{{ env `HOME` }}", vec![passing()]),
            ],
        );
        let expected = ["10.0.0.1:80".to_owned(), "[fd00::2]:80".to_owned()];
        assert_eq!(catalog.backends(&service), Some(&expected.into()));
    }

    #[test]
    fn a_node_that_fails_marks_its_services_and_new_output_does_not() {
        let with = |node, output: &str| {
            marks(&[
                Check { output: output.into(), ..check("a--b--c", "passing") },
                check("", node),
            ])
        };
        assert_eq!(with("passing", "3 ms"), with("passing", "4 ms"));
        assert_ne!(with("passing", ""), with("critical", ""));
    }
}
