//! Tells the hub how much the cluster can run, for its placements and quotas.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::sleep;

use crate::clients::Nomad;
use crate::store::status::StatusReporter;

/// Each query makes Nomad's servers go through every allocation. The hub needs no fresher figure,
/// since it counts its own apps itself.
const PERIOD: Duration = Duration::from_secs(10);

/// Matches the tenants' namespaces. The hub counts what runs in them from its own records.
const TENANT_NAMESPACES: &str = "^tenant-";

pub async fn report(nomad: &Nomad, reporter: &StatusReporter) -> Infallible {
    // The inventory goes first. If the hub gets a capacity without one, it assumes that none will
    // come.
    drop(reporter.watch().wait_for(|it| it.health.inventory.is_some()).await);
    loop {
        // The writer's probe already reports a Nomad that cannot be reached.
        let capacity = nomad.capacity(TENANT_NAMESPACES).await;
        let capacity = capacity.inspect_err(|error| tracing::debug!("no capacity: {error}"));
        reporter.set_capacity(capacity.ok());
        sleep(PERIOD).await;
    }
}
