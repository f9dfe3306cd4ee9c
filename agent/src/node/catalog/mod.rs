//! Follows Consul's catalog on three connections, however many services there are.
//!
//! It watches three lists: failing checks for health, services for tags, and nodes for addresses.
//! When the services index moves with no change of tags, the list of all checks shows which
//! instance came or went. Only the affected services are read again. A new port or new meta shows
//! in none of these lists, so only a [`resync`] finds it.

mod builder;
mod loss_check;
mod resync;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use nomadpaas_daemon::snapshot::Snapshot;
use tokio::time::{Instant, sleep_until};

use self::builder::{CatalogBuilder, strip_tags};
use self::loss_check::LossCheck;
use self::resync::ResyncSchedule;
use crate::clients::Consul;
use crate::clients::backoff::Backoff;
use crate::clients::consul::{CheckState, Cursor, Node};
use crate::model::catalog::Catalog;
use crate::model::error::ApiError;
use crate::store::status::StatusReporter;

/// The least time between two queries of one list, which limits the load during a burst.
const MIN_INTERVAL: Duration = Duration::from_millis(50);

/// Reads under way at once. Consul allows an address 200 connections, and Nomad shares them.
const PARALLEL_READS: usize = 4;

/// A query that took this much longer than the first had to block, so its change is not in a burst.
const ISOLATED: Duration = Duration::from_millis(250);

/// The delay before all checks are listed again during a burst, to find instances that came or went
/// unnoticed. It leaves the CPU to the proxy while that reloads.
const RELIST_CHECKS: Duration = Duration::from_millis(500);

const PART: &str = "catalog";

enum Listing {
    Failing(Vec<CheckState>),
    Services(BTreeMap<String, u64>),
    Nodes(Vec<Node>),
}

struct Update {
    listing: Listing,
    cursor: Cursor,
    is_isolated: bool,
}

/// Publishes a new catalog after each change. While Consul fails, the last one stands.
pub async fn watch(
    consul: &Consul,
    reporter: &StatusReporter,
    published: &Snapshot<Option<Catalog>>,
) -> Infallible {
    let (mut loss_check, mut backoff) = (LossCheck::default(), Backoff::local());
    loop {
        let watcher = Watcher {
            consul,
            reporter,
            published,
            builder: CatalogBuilder::default(),
            schedule: ResyncSchedule::default(),
            checks_listed: 0,
            checks_due: None,
            is_filtered: false,
        };
        reporter.report(PART, watcher.run(&mut loss_check, &mut backoff).await);
        backoff.pause().await;
    }
}

struct Watcher<'a> {
    consul: &'a Consul,
    reporter: &'a StatusReporter,
    published: &'a Snapshot<Option<Catalog>>,
    builder: CatalogBuilder,
    schedule: ResyncSchedule,
    /// The index at which all checks were last listed, and when to do so again.
    checks_listed: u64,
    checks_due: Option<Instant>,
    /// Whether Consul has marked any answer as filtered by ACLs.
    is_filtered: bool,
}

impl Watcher<'_> {
    /// Follows the catalog. Returns `Ok` when the loss check wants everything read again.
    async fn run(
        mut self,
        loss_check: &mut LossCheck,
        backoff: &mut Backoff,
    ) -> anyhow::Result<()> {
        let consul = self.consul;
        let mut updates = stream::select_all([
            follow(async |at| consul.watch_failing_checks(at).await.map(Listing::Failing))
                .boxed_local(),
            follow(async |at| consul.watch_services(at).await.map(Listing::Services)).boxed_local(),
            follow(async |at| consul.watch_nodes(at).await.map(Listing::Nodes)).boxed_local(),
        ]);
        for query in &mut updates {
            self.apply(query.next().await.expect("a query ends only after an error")?);
        }
        self.list_checks().await?;
        self.resync().await?;
        while self.publish(loss_check).await? {
            backoff.reset();
            let (checks_due, resync_due) = (self.checks_due, self.schedule.due(Instant::now()));
            let stale = tokio::select! {
                biased;
                () = until(checks_due) => self.list_checks().await?,
                Some(listing) = updates.next() => self.apply(listing?),
                () = until(resync_due) => {
                    self.resync().await?;
                    continue;
                }
            };
            if stale.len() > self.builder.addresses.len().max(PARALLEL_READS) {
                self.list_checks().await?;
                self.resync().await?;
            } else {
                self.read(stale).await?;
            }
        }
        Ok(())
    }

    /// Returns the services to read again.
    fn apply(&mut self, Update { listing, cursor, is_isolated }: Update) -> BTreeSet<String> {
        self.is_filtered |= cursor.is_filtered;
        match listing {
            Listing::Failing(checks) => {
                let mut stale = self.builder.set_failing(checks);
                if stale.remove("") {
                    self.relist_checks_within(Duration::ZERO);
                } else if cursor.index != self.checks_listed && (stale.is_empty() || !is_isolated) {
                    self.relist_checks_within(RELIST_CHECKS);
                }
                stale
            }
            Listing::Services(services) => {
                let has_moved = self.schedule.listed(cursor.index, is_isolated);
                let stale = self.builder.set_listing(services);
                if has_moved && stale.is_empty() {
                    self.relist_checks_within(Duration::ZERO);
                } else if has_moved && !is_isolated {
                    self.relist_checks_within(RELIST_CHECKS);
                }
                stale
            }
            Listing::Nodes(nodes) => {
                self.builder.set_nodes(nodes);
                BTreeSet::new()
            }
        }
    }

    fn relist_checks_within(&mut self, within: Duration) {
        let due = Instant::now() + within;
        self.checks_due = Some(self.checks_due.map_or(due, |earlier| earlier.min(due)));
    }

    /// Returns the services to read again.
    async fn list_checks(&mut self) -> Result<BTreeSet<String>, ApiError> {
        let (checks, cursor) = self.consul.checks().await?;
        (self.checks_listed, self.checks_due) = (cursor.index, None);
        self.is_filtered |= cursor.is_filtered;
        Ok(self.builder.set_checks(checks))
    }

    async fn read(&mut self, services: BTreeSet<String>) -> Result<(), ApiError> {
        let consul = self.consul;
        let reads =
            stream::iter(services).map(async |name| Ok((consul.instances(&name).await?, name)));
        let mut reads = reads.buffer_unordered(PARALLEL_READS);
        while let Some(((instances, cursor), name)) = reads.try_next().await? {
            self.builder.set_service(&name, instances);
            self.schedule.explained(cursor.index);
            self.is_filtered |= cursor.is_filtered;
        }
        Ok(())
    }

    /// Reads every service, by node where that takes fewer requests.
    async fn resync(&mut self) -> Result<(), ApiError> {
        let (consul, started) = (self.consul, Instant::now());
        if self.builder.addresses.len() > self.builder.listed.len() {
            let routed = self.builder.catalog.services.keys().map(ToString::to_string);
            self.read(self.builder.listed.keys().cloned().chain(routed).collect()).await?;
        } else {
            let reads = stream::iter(self.builder.addresses.keys())
                .map(|node| consul.registrations_on(node));
            let reads = reads.buffer_unordered(PARALLEL_READS).map_ok(|(instances, cursor)| {
                self.is_filtered |= cursor.is_filtered;
                strip_tags(instances)
            });
            let instances = reads.try_concat().await?;
            self.builder.set_all(instances);
        }
        self.schedule.resynced(started.elapsed());
        Ok(())
    }

    /// Publishes the catalog. Returns false if the loss check wants it read again first.
    async fn publish(&mut self, loss_check: &mut LossCheck) -> anyhow::Result<bool> {
        self.builder.rebuild();
        let (published, catalog) = (self.published.load(), &self.builder.catalog);
        let published = Option::as_ref(&published);
        if !loss_check.accepts(self.consul, published, catalog, self.is_filtered).await? {
            return Ok(false);
        }
        if published != Some(catalog) {
            self.published.store(Some(catalog.clone()));
        }
        self.reporter.report(PART, anyhow::Ok(()));
        Ok(true)
    }
}

/// Sleeps until `due`, or forever. A past time returns at once, without waiting for a timer tick.
async fn until(due: Option<Instant>) {
    match due {
        Some(due) if due > Instant::now() => sleep_until(due).await,
        Some(_) => {}
        None => pending().await,
    }
}

/// Repeats a blocking query, and yields each answer with its cursor.
fn follow(
    query: impl AsyncFn(&mut Cursor) -> Result<Listing, ApiError> + Copy,
) -> impl Stream<Item = Result<Update, ApiError>> {
    let start = (Cursor::default(), Instant::now(), None);
    stream::try_unfold(start, move |(mut cursor, earliest, first)| async move {
        sleep_until(earliest).await;
        let asked = Instant::now();
        let listing = query(&mut cursor).await?;
        let first = first.unwrap_or(asked.elapsed());
        let is_isolated = asked.elapsed() >= first + ISOLATED;
        let next = (cursor, asked + MIN_INTERVAL, Some(first));
        Ok(Some((Update { listing, cursor, is_isolated }, next)))
    })
}
