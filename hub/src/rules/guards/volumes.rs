//! No deploy starts an app on an empty volume in place of the one that has its data.

use std::collections::{BTreeMap, BTreeSet};

use nomadpaas_shared::model::app::{AbsolutePath, Mount, Source};
use nomadpaas_shared::names::{ClusterName, ComponentName, CsiVolumeId, TaskName, VolumeName};
use nomadpaas_shared::oam::{Location, SourceMap};

use super::{Findings, Guard, Hazard, fallback};
use crate::model::{App, some_of};
use crate::rules::placement::{Part, Placement};
use crate::rules::volumes::host_volumes;

/// What a mount keeps its files in. All but `Temporary` outlive the app's instances, on one
/// cluster.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
enum Storage<'a> {
    #[display("the host volume {_0}")]
    Host(&'a VolumeName),
    #[display("the CSI volume {_0}")]
    Csi(&'a CsiVolumeId),
    #[display("the node's path {_0}")]
    HostPath(&'a AbsolutePath),
    #[display("a temporary folder")]
    Temporary,
}

impl<'a> Storage<'a> {
    /// `None` for a mount that the app only reads its input from.
    fn of(Mount { source, read_only }: &'a Mount) -> Option<Self> {
        match source {
            Source::Host { name } => Some(Self::Host(name)),
            Source::Csi { id, .. } => Some(Self::Csi(id)),
            Source::HostPath { path, .. } => (!read_only).then_some(Self::HostPath(path)),
            Source::Ephemeral { .. } | Source::Memory => Some(Self::Temporary),
            Source::Folder(_) | Source::File(_) => None,
        }
    }
}

/// One mount of one task.
#[derive(Clone, Copy)]
struct Use<'a> {
    storage: Storage<'a>,
    component: &'a ComponentName,
    variant: Option<usize>,
    task: &'a TaskName,
    path: &'a AbsolutePath,
}

impl Use<'_> {
    fn location(&self, origins: &SourceMap) -> Location {
        origins.of(self.variant).component(self.component)
    }

    fn is_at(&self, other: &Use<'_>) -> bool {
        (self.component, self.task, self.path) == (other.component, other.task, other.path)
    }
}

/// A revision's mounts on each of its clusters.
struct Layout<'a>(BTreeMap<&'a ClusterName, Vec<Use<'a>>>);

impl<'a> Layout<'a> {
    fn of(shares: impl Iterator<Item = (&'a ClusterName, Vec<Part<'a>>)>) -> Self {
        let uses = |Part { component, variant, .. }: Part<'a>| {
            component.tasks.iter().flat_map(move |task| {
                task.mounts.iter().filter_map(move |(path, mount)| {
                    let (component, task) = (&component.name, &task.name);
                    Some(Use { storage: Storage::of(mount)?, component, variant, task, path })
                })
            })
        };
        let mounts = shares.map(|(name, share)| (name, share.into_iter().flat_map(uses).collect()));
        Self(mounts.collect())
    }

    fn on(&self, cluster: &ClusterName) -> &[Use<'a>] {
        self.0.get(cluster).map_or(&[], Vec::as_slice)
    }

    fn has(&self, cluster: &ClusterName, storage: Storage<'a>) -> bool {
        self.on(cluster).iter().any(|it| it.storage == storage)
    }

    /// The mounts that outlive the app's instances, each with its cluster.
    fn persistent(&self) -> impl Iterator<Item = (&'a ClusterName, &Use<'a>)> {
        let all = self.0.iter().flat_map(|(name, uses)| uses.iter().map(move |it| (*name, it)));
        all.filter(|(_, it)| it.storage != Storage::Temporary)
    }
}

/// Compares what runs now with what is to run once the new revision has reached all its clusters.
pub(super) fn inspect(
    guard: Guard<'_>,
    (previous, app): (&App, &App),
    origins: &SourceMap,
    findings: &mut Findings,
) {
    let (was, now) = (guard.before.placement(previous), guard.after.placement(app).once_settled());
    let old = Layout::of(shares(was));
    let staying = now.clusters().into_iter().filter(|name| !app.is_leaving(name));
    let new = Layout::of(staying.map(|name| (name, now.due(name))));
    // While the previous revision is not healthy, the one before it may still run on its own data.
    let healthy = fallback(guard.before, previous).map(|it| guard.before.placement(it));
    let healthy = Layout::of(healthy.into_iter().flat_map(shares));
    let is_empty = |cluster: &ClusterName, it: &Use<'_>| {
        let mut known = old.on(cluster).iter().chain(healthy.on(cluster));
        it.storage == Storage::Temporary || known.all(|known| known.storage != it.storage)
    };
    let added: Vec<_> = new.persistent().filter(|(name, it)| is_empty(name, it)).collect();

    let mut unmounted: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (cluster, data) in old.persistent().chain(healthy.persistent()) {
        let is_dropped = !new.has(cluster, data.storage);
        // A rename may change the component, the path and the volume all at once. So a volume that
        // goes while any other comes counts as swapped.
        let in_place = (new.on(cluster).iter().filter(|it| is_empty(cluster, it)))
            .find(|it| it.is_at(data) || is_dropped && it.path == data.path);
        let elsewhere =
            added.iter().filter(|_| is_dropped).min_by_key(|(name, _)| *name != cluster);
        match in_place.map(|it| (cluster, it)).or(elsewhere.copied()) {
            Some(successor) => findings.hazards.push(swap((cluster, data), successor, origins)),
            None if is_dropped => _ = unmounted.entry(data.storage).or_default().insert(cluster),
            None => {}
        }
    }
    for (storage, clusters) in unmounted {
        let clusters = some_of(clusters, ", ");
        let warning = format!("{storage} is no longer mounted on {clusters}; its data stays there");
        findings.warnings.insert((Location::default(), warning));
    }
}

/// The name of a host volume that both apps mount.
pub(super) fn common_host_volume<'a>(old: &'a App, new: &App) -> Option<&'a VolumeName> {
    let new: Vec<_> = host_volumes(new.spec.every_component()).collect();
    host_volumes(old.spec.every_component()).find(|name| new.contains(name))
}

fn shares(placement: Placement<'_>) -> impl Iterator<Item = (&ClusterName, Vec<Part<'_>>)> {
    placement.clusters().into_iter().map(move |name| (name, placement.parts_on(name)))
}

/// The hazard of the empty mount `new` taking the place of `old`, which has the data.
fn swap(
    (home, old): (&ClusterName, &Use<'_>),
    (cluster, new): (&ClusterName, &Use<'_>),
    origins: &SourceMap,
) -> Hazard {
    let Use { component, path, storage, .. } = new;
    let (data, location) = (old.storage, new.location(origins));
    if home == cluster {
        let harm = format!("{component} gets {storage} at {path}, without the data in {data}");
        return Hazard { location, harm, remedy: format!("to keep the data, mount {data} there") };
    }
    Hazard {
        location,
        harm: format!(
            "{component} starts on the cluster {cluster} without the data in {data}, which stays \
             on {home}"
        ),
        remedy: format!(
            "to keep the data, leave {home} among its clusters until you have copied it"
        ),
    }
}
