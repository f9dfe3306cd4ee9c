//! Which of a commit's apps must share a transaction, because a host moves between them.

use nomadpaas_shared::hosts;
use nomadpaas_shared::model::app::{Component, PathMatch};
use nomadpaas_shared::names::{AppId, HostPattern};
use nomadpaas_shared::oam::Declared;

use super::layout::Tree;
use crate::model::World;
use crate::model::git::Object;
use crate::rules;

type Route = (HostPattern, PathMatch);

/// The hosts on which a commit gives one app new routes, and those on which it takes some away.
#[derive(Default)]
struct RouteChange {
    gained: Vec<HostPattern>,
    lost: Vec<HostPattern>,
}

impl RouteChange {
    /// `None` for anything but an app whose document can be read.
    fn of(world: &World, tree: &Tree, object: &Object) -> Option<Self> {
        let Object::App(id) = object else { return None };
        let Declared::App(file) = tree.wanted.get(object)?.read().ok()? else { return None };
        let mut spec = file.in_env(&id.env).app.clone();
        let domain = &world.tenants.get(&id.tenant)?.tenant.domain;
        rules::hosts::fill_in(&mut spec, id, domain).ok()?;
        let (old, new) = (served(world, id), routes(spec.variants_in_use().map(|(_, all)| all)));
        let only_in = |these: &[Route], those: &[Route]| {
            these.iter().filter(|it| !those.contains(it)).map(|(host, _)| host.clone()).collect()
        };
        Some(Self { gained: only_in(&new, &old), lost: only_in(&old, &new) })
    }

    fn takes_from(&self, other: &Self) -> bool {
        self.gained.iter().any(|host| other.lost.iter().any(|it| it.overlaps(host)))
    }
}

/// Splits `due` into transactions, and keeps its order. Most objects get one to themselves, so that
/// a bad file fails alone.
pub fn split<'a>(world: &World, tree: &Tree, due: &[&'a Object]) -> Vec<Vec<&'a Object>> {
    let has_routes = |it: &&Object| matches!(it, Object::App(id) if !served(world, id).is_empty());
    if !due.iter().any(has_routes) {
        return due.iter().map(|object| vec![*object]).collect();
    }
    let mut groups: Vec<Vec<(&Object, RouteChange)>> = Vec::new();
    for &object in due {
        let own = RouteChange::of(world, tree, object).unwrap_or_default();
        let linked = groups.extract_if(.., |group| {
            group.iter().any(|(_, other)| own.takes_from(other) || other.takes_from(&own))
        });
        let mut group: Vec<_> = linked.flatten().collect();
        group.push((object, own));
        groups.push(group);
    }
    groups.into_iter().map(|group| group.into_iter().map(|(object, _)| object).collect()).collect()
}

fn served(world: &World, id: &AppId) -> Vec<Route> {
    routes(world.live_app(id).into_iter().flat_map(|app| app.variants_in_use()))
}

fn routes<'a>(variants: impl Iterator<Item = &'a [Component]>) -> Vec<Route> {
    variants.flat_map(hosts::routes).map(|it| (it.host.clone(), it.path().clone())).collect()
}
