//! Choosing a cluster for the components that name none.

use std::collections::{BTreeMap, BTreeSet};

use nomadpaas_shared::model::app::Strategy;
use nomadpaas_shared::model::capacity::{Capacity, Compute};
use nomadpaas_shared::names::ClusterName;

use super::demand::reservation;
use super::{Exclusion, Placement, Reason, exclusion};
use crate::model::{App, Choice, Cluster, World};

/// The strategy `primary` prefers a cluster that has this label.
const PRIMARY_LABEL: (&str, &str) = ("primary", "true");

/// The live status and the setting that a placement strategy reads, besides the stored world.
#[derive(Debug, Clone, Default)]
pub struct FleetStatus {
    /// The hub's default, for when neither the app nor its tenant names a strategy.
    pub strategy: Strategy,
    /// The clusters whose writer is connected, and their capacity once it has reported that.
    pub online: BTreeMap<ClusterName, Option<Capacity>>,
}

impl FleetStatus {
    /// How many enrolled clusters have no writer connected.
    pub fn absent(&self, world: &World) -> usize {
        let enrolled = world.clusters.values().filter(|it| it.enrolled);
        enrolled.filter(|it| !self.online.contains_key(&it.name)).count()
    }
}

/// Chooses the app's cluster. `None` if the app needs no choice. If no cluster can take it, the
/// error has each one's reason.
///
/// A `previous` choice is kept for as long as its cluster can take the app.
pub fn choose(
    world: &World,
    fleet_status: &FleetStatus,
    app: &App,
    previous: Option<&Choice>,
) -> Result<Option<Choice>, Vec<String>> {
    if !app.spec.needs_choice() {
        return Ok(None);
    }
    let placement = world.placement(app);
    let (mut able, mut objections) = (Vec::new(), Vec::new());
    for cluster in placement.open_to_tenant() {
        match placement.objection(cluster) {
            None => able.push(cluster),
            Some(objection) => objections.push(format!("{}: {objection}", cluster.name)),
        }
    }
    prefer(&mut able, |cluster| !placement.choosing(cluster).strands_any());
    let is_able = |name: &&ClusterName| able.iter().any(|cluster| cluster.name == **name);
    let choice = match previous.filter(|it| is_able(&&it.cluster)) {
        Some(kept) => kept.moved_to(&kept.cluster),
        None => pick(placement, fleet_status, able).ok_or(objections)?,
    };
    Ok(Some(choice))
}

/// A new choice of cluster for the app, among its [`Placement::failover_targets`].
pub fn choose_again(world: &World, fleet_status: &FleetStatus, app: &App) -> Option<Choice> {
    let placement = world.placement(app);
    let mut able: Vec<_> = placement.failover_targets(fleet_status).collect();
    prefer(&mut able, |cluster| app.is_leaving(&cluster.name));
    let Choice { cluster, strategy, .. } = pick(placement, fleet_status, able)?;
    Some(Choice { strategy, ..app.chosen.as_ref()?.moved_to(&cluster) })
}

fn pick<'a>(
    placement: Placement<'a>,
    fleet_status: &FleetStatus,
    mut able: Vec<&'a Cluster>,
) -> Option<Choice> {
    let Placement { world, app, .. } = placement;
    prefer(&mut able, |cluster| cluster.cordon.is_none());
    prefer(&mut able, |cluster| placement.choosing(cluster).has_labels_for_affinities(cluster));
    prefer(&mut able, |cluster| cluster.enrolled);

    let tenants = world.tenants.get(&app.id.tenant).and_then(|it| it.tenant.placement.strategy);
    let strategy = app.spec.delivery.strategy.or(tenants).unwrap_or(fleet_status.strategy);
    // `primary` picks the primary cluster even while that is offline.
    if strategy != Strategy::Primary {
        prefer(&mut able, |cluster| fleet_status.online.contains_key(&cluster.name));
    }
    let best = match strategy {
        Strategy::Primary => primary(&able),
        Strategy::RoundRobin => next_in_turn(world, &able),
        Strategy::LeastLoaded => least_loaded(placement, fleet_status, &able),
    };
    let cluster = best?.name.clone();
    Some(Choice { cluster, strategy, made: app.version.content, leaving: BTreeSet::new() })
}

/// Keeps only the clusters that pass `test`, unless none does.
fn prefer<'a>(clusters: &mut Vec<&'a Cluster>, test: impl Fn(&'a Cluster) -> bool) {
    let passed: Vec<_> = clusters.iter().copied().filter(|cluster| test(cluster)).collect();
    if !passed.is_empty() {
        *clusters = passed;
    }
}

fn primary<'a>(able: &[&'a Cluster]) -> Option<&'a Cluster> {
    let (key, value) = PRIMARY_LABEL;
    let is_marked = |cluster: &Cluster| cluster.labels.get(key).is_some_and(|it| it == value);
    able.iter().copied().min_by_key(|cluster| (!is_marked(cluster), cluster.created_at))
}

/// The cluster that round-robin chose longest ago, going by the apps' records.
fn next_in_turn<'a>(world: &World, able: &[&'a Cluster]) -> Option<&'a Cluster> {
    let mut turns = BTreeMap::new();
    let choices = world.apps.values().filter_map(|app| app.chosen.as_ref());
    for Choice { cluster, made, .. } in choices.filter(|it| it.strategy == Strategy::RoundRobin) {
        let last = turns.entry(cluster).or_insert(*made);
        *last = (*last).max(*made);
    }
    able.iter().copied().min_by_key(|cluster| turns.get(&cluster.name))
}

/// The cluster that would be least full with the app. Apps that the hub manages are counted from
/// their records and not from reports, so that a burst of deploys does not all go to one cluster.
fn least_loaded<'a>(
    placement: Placement<'a>,
    fleet_status: &FleetStatus,
    able: &[&'a Cluster],
) -> Option<&'a Cluster> {
    let Placement { world, app, .. } = placement;
    let mut placed: BTreeMap<&ClusterName, Compute> = BTreeMap::new();
    for other in world.apps.values().filter(|other| !other.deleting && other.id != app.id) {
        let other = world.placement(other);
        for cluster in other.candidates() {
            *placed.entry(&cluster.name).or_default() +=
                reservation(&other.parts_on(&cluster.name), cluster);
        }
    }
    able.iter().copied().min_by_key(|&cluster| {
        let own = reservation(&placement.choosing(cluster).due(&cluster.name), cluster);
        let managed = placed.get(&cluster.name).copied().unwrap_or_default() + own;
        let capacity = fleet_status.online.get(&cluster.name).copied().flatten();
        let load = capacity.map(|it| (it.unmanaged + managed).millionths_of(it.total));
        (load.is_none(), load, managed.memory_mb, cluster.created_at)
    })
}

impl<'a> Placement<'a> {
    /// The placement as it would be if the strategy chose `cluster`.
    pub(super) fn choosing(self, cluster: &'a Cluster) -> Self {
        Self { chosen: Some(&cluster.name), ..self }
    }

    /// Why a strategy cannot choose `cluster`.
    pub(super) fn objection(self, cluster: &Cluster) -> Option<String> {
        let asked = Placement::choosing(self, cluster).asked(cluster);
        let mut parts = asked.iter().filter(|part| part.reason == Reason::Chosen);
        let exclusion = (self.app_exclusion(cluster))
            .or_else(|| parts.find_map(|it| self.exclusion(it, cluster)))
            .or_else(|| self.is_refused_by_cordon(cluster).then_some(Exclusion::Cordon));
        exclusion.map(|it| it.to_string()).or_else(|| self.claim_obstacle(&cluster.name))
    }

    /// The clusters that could take over from the chosen one right now.
    pub fn failover_targets(self, fleet_status: &FleetStatus) -> impl Iterator<Item = &'a Cluster> {
        let online = fleet_status.online.keys().filter(move |name| self.chosen != Some(name));
        let online = online.filter_map(move |name| self.world.clusters.get(name));
        online.map(|cluster| &**cluster).filter(move |cluster| {
            cluster.cordon.is_none()
                && self.objection(cluster).is_none()
                && !self.choosing(cluster).strands_any()
        })
    }

    /// Whether choosing `cluster` again would have it run just what its old copy has.
    pub fn could_return_to(self, cluster: &'a Cluster) -> bool {
        let Some(copy) = self.old_copy(&cluster.name) else { return false };
        let due = self.choosing(cluster).due(&cluster.name);
        let mut kept = copy.share.intent.components.iter();
        self.objection(cluster).is_none()
            && kept.all(|old| due.iter().any(|it| it.component == old))
    }

    fn strands_any(self) -> bool {
        let mut clusters = self.named().into_iter().filter_map(|it| self.world.clusters.get(it));
        clusters.any(|cluster| self.stranded(cluster).is_some())
    }

    fn has_labels_for_affinities(self, cluster: &Cluster) -> bool {
        let mut wishes =
            self.asked(cluster).into_iter().flat_map(|it| exclusion::affinities(it.component));
        wishes.all(|(key, _)| cluster.labels.contains_key(key))
    }
}
