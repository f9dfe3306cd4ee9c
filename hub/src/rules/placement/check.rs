//! Refuses placements that cannot work. Each error names the cluster and the field of the file.

use std::collections::BTreeSet;

use nomadpaas_shared::api::FieldNote;
use nomadpaas_shared::model::capacity::Compute;
use nomadpaas_shared::names::{ClusterName, TenantName};
use nomadpaas_shared::oam::SourceMap;

use crate::model::{App, Cluster, Error, Refusal, Result, World, note};
use crate::rules::placement::{Exclusion, Part, Placement, Reason, demand};
use crate::rules::{cordons, quotas};

/// How many clusters an error names. That shows the pattern, even among thousands.
const CLUSTERS_QUOTED: usize = 5;

/// Checks that the app can run on every cluster that it names, and that each selector and each
/// component finds a cluster.
pub fn app(world: &World, app: &App, origins: &SourceMap) -> Result<()> {
    let placement = world.placement(app);
    let unknown = placement.named().into_iter().filter(|name| !world.clusters.contains_key(*name));
    let unknown =
        unknown.map(|name| note(origins.cluster(name), format!("there is no cluster {name}")));

    let (foreign, excluded): (Vec<_>, Vec<_>) = (placement.candidates())
        .filter_map(|cluster| Some((cluster, excluded_pin(placement, cluster)?)))
        .partition(|(_, (_, exclusion))| *exclusion == Exclusion::Tenant);
    let refuse = |(cluster, (part, exclusion)): (&Cluster, (Part<'_>, Exclusion))| {
        let (component, name) = (&part.component.name, &cluster.name);
        note(
            origins.cluster(name),
            format!("{component} cannot run on the cluster {name}: {exclusion}"),
        )
    };
    Refusal::Forbidden.if_any(foreign.into_iter().map(refuse))?;
    cordons::check(world, app, origins)?;

    Refusal::Invalid.if_any(
        (unknown.chain(excluded.into_iter().map(refuse)))
            .chain(empty_selectors(placement, origins))
            .chain(stranded(placement, origins)),
    )
}

/// A component that is pinned to `cluster` and may not run there.
fn excluded_pin<'a>(placement: Placement<'a>, cluster: &Cluster) -> Option<(Part<'a>, Exclusion)> {
    let mut pinned = placement.asked(cluster).into_iter().filter(Part::is_pinned);
    pinned.find_map(|part| Some((part, placement.exclusion(&part, cluster)?)))
}

fn empty_selectors(placement: Placement<'_>, origins: &SourceMap) -> Vec<FieldNote> {
    let topologies = placement.app.spec.delivery.topologies().enumerate();
    let required = topologies.filter(|(_, it)| it.selector.is_some() && !it.allow_empty);
    let mut notes = Vec::new();
    for (index, topology) in required {
        let mut refuse = |detail: String| {
            notes.push(note(origins.selector(index), detail + "; change it, or set `allowEmpty`"));
        };
        let what = topology.describe();
        let selected: Vec<_> =
            placement.open_to_tenant().filter(|it| topology.selects(&it.labels)).collect();
        let Some(first) = selected.first() else {
            refuse(format!("this selects {what}, and there are none that the tenant may use"));
            continue;
        };
        let is_left_out = |part: &Part<'_>| {
            part.reason == Reason::Selected(topology)
                && selected.iter().all(|cluster| placement.exclusion(part, cluster).is_some())
        };
        if let Some(part) = placement.asked(first).into_iter().find(is_left_out) {
            let exclusions = selected.iter().filter_map(|cluster| {
                Some(format!("{}: {}", cluster.name, placement.exclusion(&part, cluster)?))
            });
            refuse(format!(
                "{} can run on none of {what} ({})",
                part.component.name,
                quote(exclusions)
            ));
        }
    }
    notes
}

fn stranded(placement: Placement<'_>, origins: &SourceMap) -> Vec<FieldNote> {
    let mut blamed = BTreeSet::new();
    let notes = placement.candidates().filter_map(|cluster| {
        let (part, dependency) = placement.stranded(cluster)?;
        let (component, cluster) = (&part.component.name, &cluster.name);
        let detail = format!(
            "{component} depends on {dependency}, which would not run on the cluster {cluster}; \
             give both the same targetClusters"
        );
        blamed
            .insert(component)
            .then(|| note(origins.of(part.variant).depends_on(component), detail))
    });
    notes.collect()
}

/// The refusal of an app for which a strategy found nothing, given each cluster's objection.
pub fn no_choice(objections: Vec<String>) -> Error {
    Refusal::Conflict.because(if objections.is_empty() {
        "there is no cluster that the tenant may use; an admin has to add one with `nomadpaas \
         cluster create`, or allow one with `nomadpaas tenant update --clusters`"
            .to_owned()
    } else {
        format!("no cluster can take the app ({})", quote(objections))
    })
}

fn quote(remarks: impl IntoIterator<Item = String>) -> String {
    let mut remarks = remarks.into_iter();
    let mut quoted: Vec<_> = remarks.by_ref().take(CLUSTERS_QUOTED).collect();
    quoted.extend(remarks.next().map(|_| "and more".to_owned()));
    quoted.join("; ")
}

/// Checks a change to `clusters` or to the tenant. It may move what selectors placed. It may not
/// take an app off a cluster that it is pinned to, or apply overrides that take the tenant past its
/// quota.
pub fn change(
    (before, after): (&World, &World),
    tenant: &TenantName,
    clusters: &[&ClusterName],
) -> Result<(), String> {
    let (mut freed, mut taken) = (Compute::default(), Compute::default());
    let apps = after.live_apps_of(tenant);
    // A rollout may end on either of its two revisions.
    for app in apps.flat_map(|app| app.baseline().into_iter().chain([&**app])) {
        let (old, new) =
            (before.placement(app).once_settled(), after.placement(app).once_settled());
        for cluster in clusters.iter().filter_map(|name| after.clusters.get(*name)) {
            let (name, had) = (&cluster.name, old.parts_on(&cluster.name));
            if had.is_empty() {
                continue;
            }
            if let Some((_, exclusion)) = excluded_pin(new, cluster) {
                return Err(format!(
                    "{} is bound to the cluster {name} and could not stay ({exclusion}); deploy it \
                     elsewhere first",
                    app.id
                ));
            }
            freed += demand(&had, cluster);
            taken += demand(&new.parts_on(name), cluster);
        }
    }
    if freed == taken {
        return Ok(());
    }
    let used = quotas::usage(before, tenant);
    let overrun =
        quotas::limits(after, tenant).overruns(used, used.minus(freed).plus(taken)).next();
    overrun.map_or(Ok(()), |it| {
        Err(format!("other `override` policies would apply, and {tenant} {it}"))
    })
}
