//! Routes, in terms that no proxy owns.
//!
//! A route comes from an intent and only its backends from the catalog. So an app with no healthy
//! instance keeps its route, and its requests fail instead of reaching some other app.

use std::collections::BTreeSet;

use nomadpaas_shared::model::app::PathMatch;
use nomadpaas_shared::model::intent::AppIntent;
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::Hostname;
use nomadpaas_shared::translate;

use super::catalog::Catalog;

#[derive(Debug, PartialEq)]
pub struct Route<'a> {
    /// Unique in the cluster.
    pub name: String,
    pub host: &'a Hostname,
    pub path: &'a PathMatch,
    pub tls: bool,
    pub sticky: bool,
    /// Each is `host:port`.
    pub backends: Option<&'a BTreeSet<String>>,
    /// Its component is scaled to nothing, so no backend is missing.
    pub idle: bool,
}

pub fn of_app<'a>(app: &'a AppIntent, catalog: &'a Catalog) -> Vec<Route<'a>> {
    let routes = app.components.iter().flat_map(|component| {
        component.ingresses.iter().enumerate().filter_map(move |(index, ingress)| {
            Some(Route {
                name: app.id.route(&component.name, index),
                host: ingress.host.as_ref()?,
                path: &ingress.path,
                tls: ingress.tls,
                sticky: ingress.sticky,
                backends: catalog.backends(&translate::backend(&app.id, component, ingress)),
                idle: component.scale.auto.map_or(component.scale.replicas, |auto| auto.min) == 0,
            })
        })
    });
    routes.collect()
}

/// How one app's routes are doing, once they are written.
pub fn condition(routes: &[Route<'_>]) -> Condition {
    match routes.iter().find(|route| route.backends.is_none() && !route.idle) {
        Some(Route { host, path, .. }) => Condition::new(
            Phase::Progressing,
            format!("{host}{} has no passing instance", path.path()),
        ),
        None => Condition::new(Phase::Healthy, "routed"),
    }
}
