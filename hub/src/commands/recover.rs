//! Rebuilding a lost store from the fleet.
//!
//! Every hub recovers what its agents hold and it lacks. So this runs an ordinary hub with the lost
//! one's key until nothing more comes in, and then lists what was recovered.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::time::Duration;

use anyhow::ensure;
use tokio::time::{Instant, sleep};

use crate::model::{StoreError, World};
use crate::serve;
use crate::state::config::Setup;
use crate::state::store::{Location, Memory, Store};
use crate::state::{self, data_dir};

/// How often the store is checked for progress. Each check reads all of it.
const POLL: Duration = Duration::from_secs(1);

const LOST_FOR_GOOD: &str = "\
These cannot come back:
  - API keys and join tokens. Issue new ones; the admin's key is in admin.key.
  - Events, but for the latest that the agents themselves recorded.
  - Revocations of agents and deletions of clusters, until an agent that knows of them connects.
  - Secrets and certificates that no cluster held, and changes that reached none.
  - Clusters that have not connected, and what ran only there. They come back when they do.

Start the hub with `nomadpaas-hub serve`.";

/// Serves agents until they have brought nothing new for `quiet`, or `stop` resolves. Returns what
/// to tell the operator.
pub async fn recover(
    setup: &Setup,
    quiet: Duration,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<String> {
    let config = setup.load()?;
    data_dir::existing_master_key(&config.data_dir)?;
    ensure!(
        !matches!(config.store, Location::Memory),
        "a memory: store would lose all that is recovered; give another --store"
    );
    let (store, address) = (config.store, config.quic_listen);
    let mut watched = Ok(());
    serve(setup, async {
        tokio::select! {
            ended = await_quiet(&store, quiet) => watched = ended,
            () = stop => {}
        }
    })
    .await?;
    watched?;

    let world = found(&*store.open_to_read().await?).await?;
    ensure!(
        !world.clusters.is_empty(),
        "no agent connected to {address}; they dial the address that the lost hub advertised, and \
         trust only its key"
    );
    Ok(format!("{}{LOST_FOR_GOOD}", findings(&world)))
}

async fn await_quiet(store: &Location, quiet: Duration) -> Result<(), StoreError> {
    tracing::info!("listening until the agents have brought nothing new for {quiet:?}");
    let store = store.open_to_read().await?;
    let (mut known, mut since) = (findings(&World::default()), Instant::now());
    while since.elapsed() < quiet {
        sleep(POLL).await;
        let now = findings(&found(&*store).await?);
        if now != known {
            (known, since) = (now, Instant::now());
        }
    }
    Ok(())
}

async fn found(store: &dyn Store) -> Result<World, StoreError> {
    let copy: Memory = store.snapshot().await?.into_iter().collect();
    Ok(state::read(&copy).await?.map(|(_, world)| world).unwrap_or_default())
}

fn findings(world: &World) -> String {
    let clusters = world.clusters.values().map(|cluster| {
        let labels = cluster.labels.iter().map(|(key, value)| format!("{key}={value}"));
        format!("{}  {}  {}", cluster.name, cluster.id, list(labels))
    });
    let tenants = world.tenants.values().filter(|it| !it.deleting).map(|it| &it.tenant);
    let apps = || world.apps.values().filter(|app| !app.deleting);
    let placements = apps().map(|app| {
        let clusters = list(world.placement(app).clusters());
        format!("{}  revision {} on {clusters}", app.id, app.revision)
    });
    let named = apps().flat_map(|app| world.placement(app).named());
    let absent: BTreeSet<_> = named.filter(|it| !world.clusters.contains_key(*it)).collect();
    [
        section("Clusters", clusters),
        section("Tenants", tenants.map(|it| format!("{}  {}  {}", it.name, it.id, it.domain))),
        section("Apps", placements),
        section("Secrets", world.secrets.keys()),
        section("Certificates", world.certificates.keys()),
        section("Clusters that apps name, and that have not connected", absent),
    ]
    .concat()
}

fn section(title: &str, items: impl IntoIterator<Item = impl Display>) -> String {
    let line = |item: String| format!("  {}\n", item.trim_end());
    let lines: Vec<_> = items.into_iter().map(|item| line(item.to_string())).collect();
    format!("{title}: {}\n{}\n", lines.len(), lines.concat())
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
