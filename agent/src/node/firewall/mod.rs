//! This node's nftables table, which keeps each environment's allocations to themselves.
//!
//! Traffic between nodes is masqueraded, so only the node that sends it knows whose it is. Every
//! agent therefore follows the whole cluster's allocations and filters what leaves its own.

mod addresses;
mod attachments;
mod cni_results;
mod command;
mod controller;
mod gaps;
mod interfaces;
mod iptables;
mod nft;
mod plan;
mod probes;
mod ruleset;
mod servers;
mod view;

use std::convert::Infallible;
use std::future::pending;
use std::path::Path;

use anyhow::Context as _;
pub use cni_results::share as share_cni_results;
use controller::RECHECK;
use gaps::BridgeFiltering;
use iptables::ProbeChains;
use nft::Table;
use nomadpaas_daemon::watchdog;
use plan::Observed;
use tokio::time::sleep;
use view::ClusterView;

use crate::clients::{Consul, Nomad};
use crate::model::settings::Config;
use crate::model::settings::firewall::Settings;
use crate::node::allocations::Allocations;
use crate::store::Store;

const PART: &str = "firewall";

/// What the firewall's controller works with.
struct Context<'a> {
    config: &'a Config,
    store: &'a Store,
    nomad: &'a Nomad,
    consul: &'a Consul,
    allocations: &'a Allocations,
    view: ClusterView,
}

/// Keeps the table current, and puts it back if it is lost. It stays when the agent stops.
///
/// With the firewall off, this still publishes the node's addresses, which other nodes need.
pub async fn enforce(
    config: &Config,
    store: &Store,
    nomad: &Nomad,
    consul: &Consul,
    allocations: &Allocations,
) -> Infallible {
    let cx = &Context { config, store, nomad, consul, allocations, view: ClusterView::default() };
    tokio::select! {
        never = watchdog::watch("nodes", cx.view.follow_nodes(nomad)) => never,
        never = servers::follow(cx) => never,
        never = addresses::follow(cx) => never,
        never = config.live.rerun_on(|it| it.firewall.is_off(), |is_off| switch(cx, is_off)) => never,
    }
}

async fn switch(cx: &Context<'_>, is_off: bool) -> Infallible {
    let mut table = Table::new(&cx.config.data_dir);
    if is_off {
        let mut remove = async || table.remove().await.context("cannot turn the firewall off");
        while cx.store.reporter.report(PART, remove().await).is_none() {
            sleep(RECHECK).await;
        }
        return pending().await;
    }
    watchdog::watch(PART, controller::run(cx, &mut table)).await
}

/// Loads a table that treats every container as unknown, to cover the time from boot until the
/// agent starts. A table that is loaded already is left alone.
pub async fn load_closed(data_dir: &Path, settings: &Settings) -> anyhow::Result<()> {
    let mut table = Table::new(data_dir);
    let is_wanted = settings.is_required() || !settings.is_off() && table.is_ours();
    if !is_wanted || nft::list().await?.is_some() {
        return Ok(());
    }
    let closed = table.last_closed();
    let observed = Observed { closed: &closed, allocations: &[], attachments: &[] };
    let ruleset = plan::plan(settings, None, observed);
    table.enforce(&ruleset, &closed).await?;
    // The agent reports this once it runs.
    if let Err(error) = ProbeChains::default().enforce(&ruleset, observed).await {
        tracing::warn!("cannot confine probes: {error:#}");
    }
    Ok(())
}

/// What this node lacks for the firewall, unless `settings` turn that off.
pub async fn missing_requirements(settings: &Settings) -> Vec<String> {
    if settings.is_off() {
        return Vec::new();
    }
    let nothing =
        Observed { closed: &plan::ClosedTargets::default(), allocations: &[], attachments: &[] };
    let mut gaps = gaps::find(settings, BridgeFiltering::read(), nothing);
    gaps.extend(nft::list().await.err().map(|error| format!("{error:#}")));
    gaps
}

/// Removes the table that the stopped agent in `data_dir` left.
pub async fn remove(data_dir: &Path) -> anyhow::Result<()> {
    Table::new(data_dir).remove().await
}
