//! The loop that keeps the table as the cluster needs it, and reports what it leaves open.

use std::convert::Infallible;
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use anyhow::{Context as _, bail, ensure};
use nomadpaas_daemon::watchdog;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

use super::attachments::{self, Attachment};
use super::gaps::{self, BridgeFiltering, GracePeriods};
use super::iptables::ProbeChains;
use super::nft::{self, Table};
use super::plan::{self, Observed};
use super::{Context, PART, interfaces};
use crate::model::event_kind::EventKind;
use crate::model::intents::Intents;

/// How often the table is checked for changes by others. Each check runs `nft` once.
pub const RECHECK: Duration = Duration::from_secs(3);

#[derive(Default)]
struct Controller {
    probes: ProbeChains,
    lock: Option<UnixDatagram>,
    grace_periods: GracePeriods,
    /// The bridge's attachments at the last successful read.
    attachments: Vec<Attachment>,
    /// Whether this run has loaded a table yet. Until then a missing table is not drift, since the
    /// node may have rebooted.
    has_enforced: bool,
    /// Whether the warning that this node has no firewall has been logged.
    has_warned: bool,
    /// Whether the warning that probes are not confined has been logged.
    has_warned_of_probes: bool,
}

pub async fn run(cx: &Context<'_>, table: &mut Table) -> Infallible {
    let (mut controller, mut allocations) = (Controller::default(), cx.allocations.follow());
    loop {
        cx.store.reporter.report(PART, controller.pass(cx, table).await);
        watchdog::progress();
        tokio::select! {
            _ = allocations.next() => {}
            () = cx.view.changed.notified() => {}
            () = sleep(RECHECK) => {}
        }
    }
}

impl Controller {
    /// Enforces the table once. The error is the problem to show in the node's status.
    async fn pass(&mut self, cx: &Context<'_>, table: &mut Table) -> anyhow::Result<()> {
        let is_required = cx.config.live.load().firewall.is_required();
        let is_shared = has_several_tenants(&cx.store.intents());
        match self.enforce(cx, table, is_shared).await {
            Err(error) if !is_required && !table.is_ours() => {
                if is_shared {
                    bail!(
                        "tenants can reach each other, since this node has no firewall: {error:#}. \
                         If it runs no tenant's workload, use --firewall off"
                    );
                }
                if !std::mem::replace(&mut self.has_warned, true) {
                    tracing::warn!(
                        "this node has no firewall, which a second tenant needs: {error:#}"
                    );
                }
                Ok(())
            }
            outcome => outcome.context("the firewall is not enforced in full"),
        }
    }

    /// Loads the table, and fails with its gaps. Blocking an unlisted allocation is always an
    /// error. Most gaps that leave something open are errors only if the cluster `is_shared`
    /// between tenants, or the operator has asked for the firewall.
    async fn enforce(
        &mut self,
        cx: &Context<'_>,
        table: &mut Table,
        is_shared: bool,
    ) -> anyhow::Result<()> {
        let (config, mut has_table) = (cx.config.live.load(), false);
        if !self.has_enforced {
            // Try nft before taking the lock, so that an agent without the right does not hold it.
            has_table = nft::list().await?.is_some();
            if self.lock.is_none() {
                self.lock = Some(nft::lock()?);
            }
        }
        let allocations = cx.allocations.load();
        // If this read fails, new allocations stay blocked, which is safer than having no table.
        let read = spawn_blocking(attachments::read).await?.map(|now| self.attachments = now);
        // Without both allocations and attachments, a new table would block every container. So
        // keep the last run's table, or have none if the firewall is optional.
        let is_optional = !config.firewall.is_required() && !table.is_ours();
        if (allocations.is_none() || read.is_err()) && (has_table || is_optional) {
            return read;
        }

        let mut closed = cx.view.closed(allocations.as_deref(), &table.last_closed());
        closed.bridges.extend(interfaces::container_bridges());
        let observed = Observed {
            closed: &closed,
            allocations: allocations.as_deref().unwrap_or_default(),
            attachments: &self.attachments,
        };
        let ruleset = plan::plan(&config.firewall, config.policy.sidecar.consul_port(), observed);
        if table.enforce(&ruleset, &closed).await? && self.has_enforced {
            let node = &cx.store.identity.enrolment.node;
            let message = format!("restored the firewall of {node}, which was changed or removed");
            cx.store.journal.record(EventKind::FirewallDrift, None, &message).await;
        }
        self.has_enforced = true;

        let mut gaps = Vec::new();
        if is_shared || config.firewall.is_required() {
            gaps.extend(gaps::find(&config.firewall, BridgeFiltering::read(), observed));
            gaps.extend(cx.view.denials());
        }
        if let Err(error) = self.probes.enforce(&ruleset, observed).await {
            let gap = format!(
                "a probe's redirect can reach the node's own services, since iptables-nft with its \
                 string match does not work: {error:#}"
            );
            if is_shared {
                gaps.push(gap);
            } else if !std::mem::replace(&mut self.has_warned_of_probes, true) {
                tracing::warn!("{gap}");
            }
        }
        if allocations.is_some() {
            gaps.extend(self.grace_periods.unlisted_allocations(observed, Instant::now()));
        }
        let (nodes, directory) = (cx.view.nodes.load(), cx.view.directory.load());
        if let (Some(nodes), Some(directory)) = (&*nodes, &*directory) {
            let gap = self.grace_periods.agentless_nodes(
                observed,
                &directory.without_agent(nodes),
                Instant::now(),
            );
            gaps.extend(gap.filter(|_| is_shared));
        }
        gaps.extend(read.err().map(|error| format!("{error:#}")));
        ensure!(gaps.is_empty(), "{}", gaps.join(". Also, "));
        Ok(())
    }
}

fn has_several_tenants(intents: &Intents) -> bool {
    let mut tenants = intents.running_apps().map(|app| &app.id.tenant);
    tenants.next().is_some_and(|first| tenants.any(|other| other != first))
}
