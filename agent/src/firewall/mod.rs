//! This node's nftables table, which keeps each environment's allocations to themselves.
//!
//! Traffic between nodes is masqueraded, so only the node that sends it knows whose it is. Every
//! agent therefore follows the whole cluster's allocations and filters what leaves its own.

mod attachments;
mod gaps;
mod nft;
mod plan;
mod results;
mod ruleset;
mod settings;
mod tenure;

use std::convert::Infallible;
use std::future::pending;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use attachments::Attachment;
use gaps::{BridgeFiltering, Strangers};
use nft::{Change, Table};
use nomadpaas_daemon::watchdog;
use plan::Seen;
pub use results::share as share_cni_results;
pub use settings::{Settings, Switch};
pub use tenure::Tenure;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

use crate::Agent;
use crate::clients::ApiError;
use crate::clients::nomad::{NodeAddress, Occupant};
use crate::retry::Retry;
use crate::snapshot::Snapshot;

const PART: &str = "firewall";
const NODES: &str = "firewall nodes";
const ALLOCATIONS: &str = "firewall allocations";

/// How soon a table that someone flushed is back. Each look runs `nft` once.
const RECHECK: Duration = Duration::from_secs(3);

/// Turns a deployment's burst of changes into a few reads, and is less than a container takes to start.
const BETWEEN_READS: Duration = Duration::from_millis(200);

/// Each is `None` until Nomad has answered, and keeps its last answer while Nomad does not.
#[derive(Default)]
struct View {
    nodes: Snapshot<Option<Vec<NodeAddress>>>,
    occupants: Snapshot<Option<Vec<Occupant>>>,
}

/// Keeps the table current, and puts it back if it is lost. It stays when the agent stops.
pub async fn enforce(agent: &Agent) -> Infallible {
    agent.config.live.drive_on(|live| live.firewall.enabled, |is_on| switch(agent, is_on)).await
}

async fn switch(agent: &Agent, is_on: bool) -> Infallible {
    let table = Table::new(&agent.config.data_dir);
    if !is_on {
        agent.tenure.store(None);
        agent.board.clear(NODES);
        agent.board.clear(ALLOCATIONS);
        let retire = async || table.retire().await.context("cannot turn the firewall off");
        while agent.board.outcome(PART, retire().await).is_none() {
            sleep(RECHECK).await;
        }
        return pending().await;
    }
    let view = View::default();
    let nodes = async |index: &mut u64| agent.nomad.watch_node_addresses(index).await;
    let occupants = async |index: &mut u64| agent.nomad.watch_occupants(index).await;
    let keeper = Keeper {
        agent,
        view: &view,
        table,
        strangers: Strangers::default(),
        attachments: Vec::new(),
        is_first: true,
    };
    tokio::select! {
        never = watchdog::watch(NODES, follow(agent, NODES, &view.nodes, nodes)) => never,
        never = watchdog::watch(ALLOCATIONS, follow(agent, ALLOCATIONS, &view.occupants, occupants)) => never,
        never = watchdog::watch(PART, keeper.run()) => never,
    }
}

/// What this node lacks for the firewall that `settings` ask for.
pub async fn lacks(settings: &Settings) -> Vec<String> {
    if !settings.enabled {
        return Vec::new();
    }
    let nothing = Seen { nodes: &[], occupants: &[], attachments: &[] };
    let mut gaps = gaps::find(settings, BridgeFiltering::read(), nothing);
    gaps.extend(nft::list().await.err().map(|error| format!("{error:#}")));
    gaps
}

/// Removes the table that the stopped agent in `data_dir` left.
pub async fn remove(data_dir: &Path) -> anyhow::Result<()> {
    Table::new(data_dir).retire().await
}

async fn follow<T: PartialEq>(
    agent: &Agent,
    part: &str,
    latest: &Snapshot<Option<T>>,
    watch: impl AsyncFn(&mut u64) -> Result<T, ApiError>,
) -> Infallible {
    let (mut index, mut retry) = (0, Retry::local());
    loop {
        let answer = watch(&mut index).await.context("the firewall is not being kept up to date");
        let answer = agent.board.outcome(part, answer);
        if answer.is_none() {
            retry.pause().await;
            continue;
        }
        if *latest.load() != answer {
            latest.store(answer);
        }
        retry.reset();
        sleep(BETWEEN_READS).await;
    }
}

struct Keeper<'a> {
    agent: &'a Agent,
    view: &'a View,
    table: Table,
    strangers: Strangers,
    /// As they were last read.
    attachments: Vec<Attachment>,
    /// No table has been enforced since the agent started. One that is gone then is no drift: the
    /// node may have booted.
    is_first: bool,
}

impl Keeper<'_> {
    async fn run(mut self) -> Infallible {
        let (mut nodes, mut occupants) = (self.view.nodes.follow(), self.view.occupants.follow());
        loop {
            let outcome = self.pass().await.context("the firewall is not enforced in full");
            self.agent.board.outcome(PART, outcome);
            watchdog::progress();
            tokio::select! {
                _ = nodes.next() => {}
                _ = occupants.next() => {}
                () = sleep(RECHECK) => {}
            }
        }
    }

    async fn pass(&mut self) -> anyhow::Result<()> {
        let config = self.agent.config.live.load();
        let (nodes, occupants) = (self.view.nodes.load(), self.view.occupants.load());
        let tenure = occupants.as_deref().map(Tenure::new);
        if *self.agent.tenure.load() != tenure {
            self.agent.tenure.store(tenure);
        }
        let known = nodes.as_deref().zip(occupants.as_deref());
        // Until Nomad answers, the last run's table is the best there is. With none, all are shut in.
        if known.is_none() && self.is_first && nft::list().await?.is_some() {
            return Ok(());
        }
        let (nodes, occupants) = known.unwrap_or_default();
        // Unread, they leave each new allocation unknown, which is safer than having no table.
        let read = spawn_blocking(attachments::read).await?.map(|now| self.attachments = now);
        if read.is_err() && self.is_first && nft::list().await?.is_some() {
            return read;
        }
        let seen = Seen { nodes, occupants, attachments: &self.attachments };

        let ruleset = plan::plan(&config.firewall, config.policy.sidecar.consul_port(), seen);
        if self.table.enforce(&ruleset).await? == Change::Restored && !self.is_first {
            let node = &self.agent.identity.enrolment.node;
            let message = format!("restored the firewall of {node}, which was changed or removed");
            self.agent.journal.record("firewall.drift", None, &message).await;
        }
        self.is_first = false;

        let mut gaps = gaps::find(&config.firewall, BridgeFiltering::read(), seen);
        if known.is_some() {
            gaps.extend(self.strangers.gap(seen, Instant::now()));
        }
        gaps.extend(read.err().map(|error| format!("{error:#}")));
        ensure!(gaps.is_empty(), "{}", gaps.join(". Also, "));
        Ok(())
    }
}
