//! Reports the hosts that unmanaged services ask for.

use std::convert::Infallible;
use std::time::Duration;

use nomadpaas_daemon::snapshot::Snapshot;
use nomadpaas_shared::model::status::UnmanagedHost;
use nomadpaas_shared::names::ServiceName;
use tokio::time::sleep;

use crate::model::catalog::Catalog;
use crate::model::traefik::hosts::Hosts;
use crate::store::status::StatusReporter;

/// Every service is read again for each report, so a burst of changes shares one.
const REPORT_PAUSE: Duration = Duration::from_secs(2);

/// About 100 KiB of the hub's memory for a cluster.
const MAX_REPORTED: usize = 2000;

/// Reports the hosts to the hub, so that it can tell a user whose deploy asks for one of them.
pub async fn report(catalog: &Snapshot<Option<Catalog>>, reporter: &StatusReporter) -> Infallible {
    let (mut changes, mut catalog) = (catalog.follow(), catalog.load());
    loop {
        let services = Option::as_ref(&catalog).into_iter().flat_map(|it| &it.services);
        let hosts = services.filter(|(name, _)| !ServiceName::is_managed(name)).flat_map(
            |(name, service)| {
                let hosts = Hosts::of(service).named.into_iter();
                hosts.map(|host| UnmanagedHost { host, service: name.to_string() })
            },
        );
        reporter.set_unmanaged_hosts(hosts.take(MAX_REPORTED).collect());
        sleep(REPORT_PAUSE).await;
        catalog = changes.next().await;
    }
}
