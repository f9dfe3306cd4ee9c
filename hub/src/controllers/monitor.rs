//! Stores the parts of live status that must survive a restart: node counts, inventories, confirmed
//! removals, the outcomes of revisions, and changes of state as events.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use nomadpaas_shared::api::{AppView, ClusterState};
use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::inventory::Inventory;
use nomadpaas_shared::model::status::Phase;
use nomadpaas_shared::names::{AppId, ClusterName};
use tokio::sync::watch;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep, timeout};

use super::Controller;
use crate::model::{App, AppKind, Cluster, Draft, EventKind, Result, RevisionOutcome};
use crate::rules::readiness::Readiness;
use crate::rules::{clusters, tombstones, volumes};
use crate::state::State;
use crate::state::fleet::worklist::Worklist;
use crate::state::fleet::{Fleet, FleetSessions, View};

/// An agent that falls silent sends no report, so the monitor also runs this often.
const TICK: Duration = Duration::from_secs(1);

/// Reports that arrive within this time share one pass.
const BATCH: Duration = Duration::from_millis(50);

/// A pass is followed by a rest this many times as long, so that status never takes more than a
/// tenth of a core, however much of it there is.
const REST: u32 = 9;

/// The limit on a rest. A pass slow enough to reach it was starved of CPU, and not busy.
const LONGEST_REST: Duration = Duration::from_secs(5);

/// Keeps commits small, so that no deploy waits long when a whole fleet reconnects at once.
const FINDINGS_PER_COMMIT: usize = 100;

/// How long a cluster must stay degraded before that is logged. A restarting agent leaves its
/// cluster without a writer for a moment.
const CLUSTER_SETTLES: Duration = Duration::from_secs(2);

enum Finding {
    Nodes(ClusterName, u32),
    Inventory(ClusterName, Option<Inventory>),
    Removed(ObjectKey, Vec<(ClusterName, Version)>),
    Cluster(ClusterName, ClusterState, String),
    App(AppId, Phase, String),
    Outcome(Arc<App>, RevisionOutcome),
}

pub struct Monitor<'a> {
    state: &'a State,
    fleet: &'a Fleet,
    reports: watch::Receiver<FleetSessions>,
    announced: Announced,
    worklist: Worklist,
    rest: Duration,
}

impl<'a> Monitor<'a> {
    pub fn new(state: &'a State, fleet: &'a Fleet) -> Self {
        let (reports, announced) = (fleet.watch(), fleet.view(&state.world(), Announced::at_start));
        Self { state, fleet, reports, announced, worklist: Worklist::default(), rest: BATCH }
    }
}

impl Controller for Monitor<'_> {
    const NAME: &'static str = "monitor";

    async fn wait(&mut self) {
        let _ = timeout(TICK, self.reports.changed()).await;
        sleep(self.rest).await;
    }

    async fn reconcile(&mut self, _: Readiness) -> Result<()> {
        let (began, world) = (Instant::now(), self.state.world());
        let presences = self.reports.borrow_and_update().clone();
        let view = self.fleet.view_of(&world, &presences);
        self.worklist.catch_up(view);
        let findings = observe(view, &mut self.worklist, &mut self.announced).await;
        self.rest = (began.elapsed() * REST).clamp(BATCH, LONGEST_REST);
        for findings in findings.chunks(FINDINGS_PER_COMMIT) {
            let stored = self.state.update(|draft| findings.iter().for_each(|it| it.record(draft)));
            stored.await.inspect_err(|_| {
                self.worklist.clusters.extend(world.clusters.keys().cloned());
                self.worklist.apps.extend(world.apps.keys().cloned());
            })?;
        }
        Ok(())
    }
}

async fn observe(
    view: View<'_>,
    worklist: &mut Worklist,
    announced: &mut Announced,
) -> Vec<Finding> {
    // Inventories first, so that a volume has left them by the time its removal is confirmed.
    let mut findings: Vec<_> =
        worklist.clusters.iter().filter_map(|it| inventory(view, it)).collect();
    findings.extend(worklist.removals.iter().filter_map(|key| confirmations(view, key)));
    for name in mem::take(&mut worklist.clusters) {
        let Some(cluster) = view.world.clusters.get(&name) else {
            announced.clusters.remove(&name);
            announced.unsettled.remove(&name);
            continue;
        };
        let nodes = view.capacity(cluster).map(|capacity| capacity.nodes);
        let nodes = nodes.filter(|nodes| cluster.nodes != Some(*nodes));
        findings.extend(nodes.map(|nodes| Finding::Nodes(name.clone(), nodes)));

        let (state, reason) = view.cluster_state(cluster);
        if !view.is_awaited(cluster) {
            findings.extend(announced.cluster(cluster, state, reason));
        }
        // Look again next time: only a degraded cluster changes state with no report.
        if state == ClusterState::Degraded {
            worklist.clusters.insert(name);
        }
    }

    for id in mem::take(&mut worklist.apps) {
        let Some(app) = view.world.apps.get(&id) else {
            announced.apps.remove(&id);
            continue;
        };
        let now = view.app(app);
        let ending = view.new_outcome(app, &now.clusters);
        findings.extend(ending.map(|ending| Finding::Outcome(Arc::clone(app), ending)));
        findings.extend(announced.app(app, &now));
        yield_now().await;
    }
    findings
}

/// The cluster's inventory, if it differs from the stored one. A new writer has sent none yet.
fn inventory(view: View<'_>, name: &ClusterName) -> Option<Finding> {
    let cluster = view.world.clusters.get(name)?;
    let (health, known) = (&view.writer(cluster)?.health, view.world.inventories.get(&cluster.id));
    // A writer that has an inventory sends it before its capacity.
    let has_said = health.inventory.is_some() || health.capacity.is_some();
    let is_news = has_said && known.is_none_or(|it| it.inventory != health.inventory);
    is_news.then(|| Finding::Inventory(name.clone(), health.inventory.clone()))
}

/// The clusters that report the object's removal as done.
fn confirmations(view: View<'_>, key: &ObjectKey) -> Option<Finding> {
    let done = view.world.tombstones.get(key)?.unconfirmed().filter_map(|(name, removed)| {
        let status = view.status(view.world.clusters.get(name)?, key)?;
        status.is_healthy_at(removed.version).then(|| (name.clone(), removed.version))
    });
    let done: Vec<_> = done.collect();
    (!done.is_empty()).then(|| Finding::Removed(key.clone(), done))
}

impl Finding {
    fn record(&self, draft: &mut Draft) {
        match self {
            Self::Nodes(cluster, nodes) => clusters::count_nodes(draft, cluster, *nodes),
            Self::Inventory(cluster, inventory) => {
                volumes::report(draft, cluster, inventory.as_ref());
            }
            Self::Removed(key, clusters) => tombstones::confirm(draft, key, clusters),
            Self::Cluster(name, state, message) => {
                draft.event(EventKind::ClusterState(*state), name, message);
            }
            Self::App(id, phase, message) => {
                let kind = draft.apps.get(id).map_or(AppKind::App, |app| app.kind());
                draft.event(EventKind::Phase(kind, *phase), id, message);
            }
            Self::Outcome(app, ending) => draft.record_outcome(app, ending),
        }
    }
}

/// The last state that was logged as an event for each cluster and app.
struct Announced {
    clusters: HashMap<ClusterName, ClusterState>,
    /// Clusters that are in another state than the announced one, and since when.
    unsettled: HashMap<ClusterName, Instant>,
    apps: HashMap<AppId, (Version, Phase)>,
}

impl Announced {
    /// A hub that restarts, or a replica that takes over, does not announce everything anew.
    fn at_start(view: View<'_>) -> Self {
        let apps = view.world.apps.values();
        let state = |cluster: &Cluster| {
            if view.is_awaited(cluster) {
                ClusterState::Offline
            } else {
                view.cluster_state(cluster).0
            }
        };
        let clusters = view.world.clusters.values();
        Self {
            clusters: clusters.map(|it| (it.name.clone(), state(it))).collect(),
            unsettled: HashMap::new(),
            apps: apps.map(|app| (app.id.clone(), (app.version, Phase::Healthy))).collect(),
        }
    }

    fn cluster(&mut self, cluster: &Cluster, state: ClusterState, why: String) -> Option<Finding> {
        let (name, since) = (&cluster.name, self.unsettled.remove(&cluster.name));
        if state == self.clusters.get(name).copied().unwrap_or(ClusterState::Pending) {
            return None;
        }
        let since = since.unwrap_or_else(Instant::now);
        if state == ClusterState::Degraded && since.elapsed() < CLUSTER_SETTLES {
            self.unsettled.insert(name.clone(), since);
            return None;
        }
        self.clusters.insert(name.clone(), state);
        let message = if why.is_empty() { format!("the cluster is {state}") } else { why };
        Some(Finding::Cluster(name.clone(), state, message))
    }

    fn app(&mut self, app: &App, now: &AppView) -> Option<Finding> {
        let is_outcome = matches!(
            now.phase,
            Phase::Healthy | Phase::Degraded | Phase::RolledBack | Phase::Failed
        );
        let outcome = (app.version, now.phase);
        (is_outcome && self.apps.insert(app.id.clone(), outcome) != Some(outcome)).then(|| {
            let message = format!("revision {} is {}: {}", now.revision, now.phase, now.message);
            Finding::App(app.id.clone(), now.phase, message)
        })
    }
}
