//! Reviews which apps a change of clusters' labels, or of a tenant's allowed clusters, takes off
//! those clusters.
//!
//! The review comes after the change and in the same transaction, so that a Git commit which
//! changes a label and the selectors that use it is judged as a whole.

use std::collections::BTreeSet;

use nomadpaas_shared::api::{Departure, Occupant};
use nomadpaas_shared::model::app::Component;
use nomadpaas_shared::names::ClusterName;
use nomadpaas_shared::oam::Location;

use crate::model::{App, Draft, Refusal, Result, World, differences, note, some_of};
use crate::rules::placement::has;

/// A refusal names at most this many apps, so that it stays readable.
const APPS_NAMED: usize = 100;

/// Lists the apps that leave a cluster because its labels, or their tenant's clusters, differ
/// between `before` and `draft`.
///
/// Unless `force` is set, it refuses a change that leaves a component with no cluster or a volume
/// behind. With `force`, an app that has no cluster left is removed without waiting.
pub fn review(draft: &mut Draft, before: &World, force: bool) -> Result<Vec<Occupant>> {
    let after = World::clone(draft);
    let (mut leaving, mut objections, mut homeless) = (Vec::new(), Vec::new(), Vec::new());
    for (app, clusters, pointer) in affected(before, &after) {
        let Some(loss) = Loss::of((before, &after), app, &clusters) else { continue };
        let location = Location { pointer: pointer.to_owned(), line: None };
        objections.extend(loss.objection(app).map(|detail| note(location, detail)));
        leaving.push(loss.departure(app));
        homeless.extend(loss.is_total.then_some(app));
    }
    if !force {
        if let Some(more) = objections.len().checked_sub(APPS_NAMED).filter(|more| *more > 0) {
            objections.truncate(APPS_NAMED + 1);
            objections[APPS_NAMED].detail = format!("so would {more} more apps");
        }
        Refusal::Conflict.if_any(objections)?;
    }
    for app in homeless {
        // Removing one app frees quota, which may have changed the record of the next.
        let current = draft.app(&app.id)?;
        super::update::take_off(draft, &current, &after.placement(app).clusters());
    }
    Ok(leaving)
}

/// Each app that the change may move, the clusters that it may leave, and the field that changed.
fn affected<'a>(
    before: &'a World,
    after: &'a World,
) -> Vec<(&'a App, Vec<&'a ClusterName>, &'static str)> {
    let relabelled = differences(&before.clusters, &after.clusters)
        .filter(|(_, old, new)| old.zip(*new).is_some_and(|(old, new)| old.labels != new.labels));
    let relabelled: Vec<_> = relabelled.map(|(name, ..)| name).collect();
    if relabelled.is_empty() && before.tenants.ptr_eq(&after.tenants) {
        return Vec::new();
    }
    let mut affected = Vec::new();
    for (name, record) in &after.tenants {
        let Some(old) = before.tenants.get(name) else { continue };
        let (old, new) = (&old.tenant.placement, &record.tenant.placement);
        let mut clusters = relabelled.clone();
        if old.clusters != new.clusters {
            clusters.extend(after.clusters.keys().filter(|it| old.allows(it) && !new.allows(it)));
        }
        let pointer = if relabelled.is_empty() { "/placement/clusters" } else { "/labels" };
        let apps = after.apps_of(name).filter(|app| !app.deleting && !clusters.is_empty());
        affected.extend(apps.map(|app| (&**app, clusters.clone(), pointer)));
    }
    affected
}

/// What one app loses.
#[derive(Default)]
struct Loss<'a> {
    clusters: BTreeSet<&'a ClusterName>,
    /// A component with volumes, and the cluster that has their data.
    volumes: Option<(&'a Component, &'a ClusterName)>,
    /// A component that no cluster runs any more.
    homeless: Option<&'a Component>,
    /// No cluster runs any of the app.
    is_total: bool,
}

impl<'a> Loss<'a> {
    fn of(
        (before, after): (&'a World, &'a World),
        app: &'a App,
        clusters: &[&'a ClusterName],
    ) -> Option<Self> {
        let old = before.live_app(&app.id)?;
        // A rollout may end on either of its two revisions.
        let revisions: Vec<_> =
            old.baseline().zip(app.baseline()).into_iter().chain([(&**old, app)]).collect();
        let mut loss = Self::default();
        for &(old, new) in &revisions {
            let (old, new) =
                (before.placement(old).once_settled(), after.placement(new).once_settled());
            for &cluster in clusters {
                let staying = new.parts_on(cluster);
                for component in old.parts_on(cluster).into_iter().map(|part| part.component) {
                    let (name, spec) = (&component.name, &new.app.spec);
                    // The same Git commit may have dropped the component from the file.
                    if has(&staying, name) || spec.every_component().all(|it| it.name != *name) {
                        continue;
                    }
                    loss.clusters.insert(cluster);
                    if component.has_volumes() {
                        loss.volumes.get_or_insert((component, cluster));
                    }
                    // A component that only an override adds is meant to come and go with it.
                    if spec.components.iter().any(|it| it.name == *name)
                        && !new.candidates().any(|it| has(&new.parts_on(&it.name), name))
                    {
                        loss.homeless.get_or_insert(component);
                    }
                }
            }
        }
        if loss.clusters.is_empty() {
            return None;
        }
        let is_nowhere = |app: &App| after.placement(app).once_settled().clusters().is_empty();
        Some(Self { is_total: revisions.iter().all(|(_, new)| is_nowhere(new)), ..loss })
    }

    fn objection(&self, app: &App) -> Option<String> {
        let (id, clusters) = (&app.id, some_of(&self.clusters, ", "));
        let stops = match self.homeless {
            _ if self.is_total => Some(format!("lose its last cluster, {clusters}")),
            Some(it) => Some(format!("lose the last cluster of its component {}", it.name)),
            None => None,
        };
        let strands = self.volumes.map(|(component, cluster)| {
            format!("leave the volumes of its component {} behind on {cluster}", component.name)
        });
        let remedy =
            if strands.is_some() { "copy its data first" } else { "give it another cluster first" };
        let harms: Vec<_> = stops.into_iter().chain(strands).collect();
        (!harms.is_empty())
            .then(|| format!("{id} would {}; {remedy}, or use --force", harms.join(" and ")))
    }

    fn departure(&self, app: &App) -> Occupant {
        let clusters = some_of(&self.clusters, ", ");
        let (state, mut message) = if self.is_total {
            (Departure::Removing, format!("it is removed from {clusters}, and runs nowhere"))
        } else {
            (Departure::Moving, format!("it leaves {clusters} once it is healthy elsewhere"))
        };
        if self.volumes.is_some() {
            message.push_str("; its volumes stay behind");
        }
        Occupant { app: app.id.to_string(), state, message }
    }
}
