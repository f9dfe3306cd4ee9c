//! Follows the cluster's allocations, for the firewall and for the edge's [`PortOwners`].

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::mem;
use std::time::Duration;

use anyhow::Context;
use nomadpaas_daemon::snapshot::Snapshot;
use tokio::sync::Mutex;
use tokio::time::sleep;

use super::ports::{PortOwners, SavedPorts};
use super::publish;
use super::state_file::StateFile;
use crate::clients::Nomad;
use crate::clients::backoff::Backoff;
use crate::clients::nomad::NetworkAllocation;
use crate::model::error::ApiError;
use crate::model::settings::Config;
use crate::store::status::StatusReporter;

/// The lock of `host-ports.json`.
static WRITING: Mutex<()> = Mutex::const_new(());

/// The pause between two blocking queries to Nomad. It turns a deployment's burst of changes into a
/// few reads, and is shorter than a container takes to start.
pub const BETWEEN_READS: Duration = Duration::from_millis(200);

/// `None` until Nomad has answered. The last list stays while Nomad fails.
pub type Allocations = Snapshot<Option<Vec<NetworkAllocation>>>;

/// Keeps `published` and `port_owners` current. If Nomad is down at the start, the ports come from
/// disk.
pub async fn follow(
    config: &Config,
    nomad: &Nomad,
    reporter: &StatusReporter,
    published: &Allocations,
    port_owners: &Snapshot<Option<PortOwners>>,
) -> Infallible {
    let (mut index, mut backoff) = (0, Backoff::local());
    let mut file = StateFile::<SavedPorts>::open(config.data_dir.join("host-ports.json"), &WRITING);
    // A Nomad that was wiped has forgotten replicas that its clients still run.
    let mut forgotten = PortOwners::default();
    let mut last_index = file.saved.as_ref().map_or(0, |it| it.index);
    loop {
        let answer = next_list(nomad, published, &mut index).await;
        let answer = answer.context("routes and firewall are not being kept up to date");
        let saved = file.saved.as_ref().map(|it| &it.port_owners);
        let last_ports =
            || Option::as_ref(&port_owners.load()).or(saved).map(PortOwners::ports_only);
        let Some(allocations) = reporter.report("allocations", answer) else {
            // Use the file only now that Nomad has failed, since it may be older than the routes.
            publish(port_owners, last_ports());
            backoff.pause().await;
            continue;
        };
        if index < mem::replace(&mut last_index, index) {
            forgotten = last_ports().unwrap_or_default();
        }
        forgotten.drop_ports_of(&allocations);
        let current = PortOwners::new(&allocations).with_ports_of(&forgotten);
        let ports = current.ports_only();
        publish(port_owners, Some(current));
        publish(published, Some(allocations));
        if config.has_edge() && saved != Some(&ports) {
            // With an old list, the next start would drop the newer replicas from the routes. With
            // none, it leaves the routes as they are.
            file.save_or_remove(&SavedPorts { port_owners: ports, index }).await;
        }
        backoff.reset();
        sleep(BETWEEN_READS).await;
    }
}

/// Waits for the next list. Nomad silently leaves out the namespaces that the token may not read,
/// so the token is checked at the first list, and whenever a whole namespace vanishes.
async fn next_list(
    nomad: &Nomad,
    known: &Allocations,
    index: &mut u64,
) -> Result<Vec<NetworkAllocation>, ApiError> {
    let (is_first, mut reached) = (*index == 0, mem::take(index));
    let allocations = nomad.watch_allocations(&mut reached).await?;
    let namespaces: BTreeSet<_> = allocations.iter().map(|it| &it.namespace).collect();
    if is_first || known.load().iter().flatten().any(|it| !namespaces.contains(&it.namespace)) {
        nomad.check_sees_all_allocations().await?;
    }
    *index = reached;
    Ok(allocations)
}
