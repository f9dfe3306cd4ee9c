//! No app takes requests from another, and a route that moves between apps is served throughout.

use std::collections::BTreeSet;

use nomadpaas_shared::api::rollout::Outcome;
use nomadpaas_shared::hosts::{self, HostRoute};
use nomadpaas_shared::names::{AppId, ClusterName, TenantName};
use nomadpaas_shared::oam::{Location, SourceMap};

use super::{Findings, Guard, Hazard, fallback, volumes};
use crate::model::{App, Refusal, Result, World, note, some_of};
use crate::rules::placement::Part;
use crate::rules::volumes::host_volumes;

/// The routes of a tenant's apps, including those that only an unfinished rollout still has.
struct Table<'a>(Vec<(&'a App, HostRoute<'a>)>);

impl<'a> Table<'a> {
    fn of(world: &'a World, tenant: &'a TenantName) -> Self {
        let apps = world.live_apps_of(tenant).map(|app| &**app);
        let routes =
            |app: &'a App| app.variants_in_use().flat_map(hosts::routes).map(move |it| (app, it));
        Self(apps.flat_map(routes).collect())
    }

    fn has(&self, id: &AppId, route: &HostRoute<'_>) -> bool {
        self.0.iter().any(|(app, it)| app.id == *id && it.is_same_route(route))
    }

    fn of_others(&self, id: &AppId) -> impl Iterator<Item = &(&'a App, HostRoute<'a>)> {
        self.0.iter().filter(move |(app, _)| app.id != *id)
    }

    /// Whether the edge gives `request` to `route`, which matches it.
    fn prefers(&self, route: &HostRoute<'_>, request: &hosts::Request<'_>) -> bool {
        !self.0.iter().any(|(_, it)| it.outranks(route) && it.matches(request))
    }
}

/// Refuses a route that another app has, or a host that another environment has. Force does not
/// pass this, since the edge could give the requests to only one of the two.
pub(super) fn check_owners(guard: Guard<'_>, app: &App, origins: &SourceMap) -> Result<()> {
    let id = &app.id;
    let (before, after) = (Table::of(guard.before, &id.tenant), Table::of(guard.after, &id.tenant));
    let mut conflicts = BTreeSet::new();
    for (location, route) in routes_of(app, origins) {
        let is_new = !before.has(id, &route);
        let conflict = after.of_others(id).find_map(|(owner, other)| {
            // Two apps that already have `/api` and `/api/` may keep them.
            let respelled = (is_new && route.is_same_prefix(other))
                .then(|| format!("{} already serves this path as {other}", owner.id));
            let detail = route.conflict(id, &owner.id, other).or(respelled)?;
            // Of two apps in one transaction, the one that brings the conflict is blamed.
            (is_new || before.has(&owner.id, other)).then(|| detail + rollout_hint(owner, other))
        });
        conflicts.extend(conflict.map(|detail| (location, detail)));
    }
    Refusal::Conflict.if_any(conflicts.into_iter().map(|(place, detail)| note(place, detail)))
}

fn rollout_hint(owner: &App, route: &HostRoute<'_>) -> &'static str {
    let mut newest =
        owner.spec.variants_in_use().flat_map(|(_, components)| hosts::routes(components));
    if newest.any(|it| it.is_same_route(route)) {
        return "; to move a route, deploy both apps in one command";
    } else if owner.active_rollout().is_none() {
        return ", until its move to another cluster is complete";
    }
    ", until its rollout is complete; to move the route in one step, deploy both apps together \
     with no rollout policy or workflow gate"
}

/// Adds a hazard for each new route of `app` that takes requests from another app unsafely.
pub(super) fn inspect(guard: Guard<'_>, app: &App, origins: &SourceMap, findings: &mut Findings) {
    let id = &app.id;
    let (before, after) = (Table::of(guard.before, &id.tenant), Table::of(guard.after, &id.tenant));
    for (location, route) in routes_of(app, origins).filter(|(_, it)| !before.has(id, it)) {
        for (owner, other) in before.of_others(id) {
            let changes_hands = (route.shared_requests(other).iter())
                .any(|request| before.prefers(other, request) && after.prefers(&route, request));
            if changes_hands && after.has(&owner.id, other) {
                let owner = &owner.id;
                findings.hazards.push(Hazard {
                    location: location.clone(),
                    harm: format!("{route} takes requests from {owner}, which serves {other}"),
                    remedy: "choose another host or path".to_owned(),
                });
            } else if changes_hands {
                inspect_move(guard, (owner, other), (app, &route), &location, findings);
            }
        }
    }
}

/// Adds a hazard for each route that `old` was taking over from another app, and that no app has
/// any more. While `old` is not healthy, the other app still serves the route, and would stop.
pub(super) fn inspect_abandoned_move(guard: Guard<'_>, old: &App, findings: &mut Findings) {
    if guard.before.outcome(old) == Some(Outcome::Healthy) {
        return;
    }
    let after = Table::of(guard.after, &old.id.tenant);
    let is_dropped = |route: &HostRoute<'_>| after.0.iter().all(|(_, it)| !it.is_same_route(route));
    for route in old.variants_in_use().flat_map(hosts::routes).filter(is_dropped) {
        let others = guard.before.apps_of(&old.id.tenant).filter(|it| it.id != old.id);
        let mut running = others.filter_map(|it| fallback(guard.before, it));
        let has_route = |app: &&App| {
            app.variants_in_use().flat_map(hosts::routes).any(|it| it.is_same_route(&route))
        };
        findings.hazards.extend(running.find(has_route).map(|giver| Hazard {
            location: Location::default(),
            harm: format!("{} serves {route} until this app can, and would stop", giver.id),
            remedy: "to give the route back, deploy both apps in one command".to_owned(),
        }));
    }
}

/// Checks a route that moves between apps. A cluster keeps the old app on the route until the new
/// one is healthy, but only if it gets both revisions at the same time.
fn inspect_move(
    guard: Guard<'_>,
    (from, old_route): (&App, &HostRoute<'_>),
    (to, route): (&App, &HostRoute<'_>),
    location: &Location,
    findings: &mut Findings,
) {
    let had = guard.previous(&to.id).into_iter().flat_map(|it| it.spec.every_component());
    let had: Vec<_> = host_volumes(had).collect();
    if let Some(volume) = volumes::common_host_volume(from, to).filter(|name| !had.contains(name)) {
        let from = &from.id;
        findings.hazards.push(Hazard {
            location: location.clone(),
            harm: format!(
                "this app serves {route} without the data in {from}'s host volume {volume}"
            ),
            remedy: format!("to keep the data, leave the route with {from}"),
        });
    }
    let (old, new) = (guard.before.placement(from), guard.after.placement(to));
    let served = old.clusters().into_iter().filter(|name| serves(&old.parts_on(name), old_route));
    let (followed, left): (Vec<&ClusterName>, Vec<_>) =
        served.partition(|name| serves(&new.due(name), route));
    // A rollout that fails would go back to a revision without the route.
    let may_go_back = to.baseline().is_some();
    let late =
        followed.into_iter().filter(|name| may_go_back || !serves(&new.parts_on(name), route));
    let (late, left, from) = (some_of(late, ", "), some_of(left, ", "), &from.id);
    if !late.is_empty() {
        findings.hazards.push(Hazard {
            location: location.clone(),
            harm: format!(
                "{from} gives up {route} at once, and nothing serves it on {late} if this app's \
                 rollout is late there or fails"
            ),
            remedy: "move the route in a deploy with no rollout policy or workflow gate".to_owned(),
        });
    }
    if !left.is_empty() {
        findings.hazards.push(Hazard {
            location: location.clone(),
            harm: format!(
                "{from} gives up {route} at once on {left}, where this app does not serve it"
            ),
            remedy: format!("run this app on {left} too, and move it away in a later deploy"),
        });
    }
}

fn serves(share: &[Part<'_>], route: &HostRoute<'_>) -> bool {
    let components = share.iter().map(|part| std::slice::from_ref(part.component));
    components.flat_map(hosts::routes).any(|it| it.is_same_route(route))
}

/// The routes of the app's newest revision, each with its place in the file.
fn routes_of<'a>(
    app: &'a App,
    origins: &'a SourceMap,
) -> impl Iterator<Item = (Location, HostRoute<'a>)> {
    app.spec.variants_in_use().flat_map(move |(variant, components)| {
        hosts::routes(components).map(move |it| (it.location(origins.of(variant)), it))
    })
}
