//! Keeps a route that no running app claims, while it is on its way from one app to another.
//!
//! That happens in two ways. A node can learn of the app that gives a route up a moment before it
//! learns of the one that takes it. And the revision that takes it can fail and be reverted. In
//! both cases the route is served only by instances that were made for it, and ends with the last
//! of them.

use std::sync::Arc;
use std::time::Duration;

use nomadpaas_shared::edge::{Chain, Route, traefik};
use nomadpaas_shared::model::Hash;
use nomadpaas_shared::names::{EnvId, ServiceName};
use nomadpaas_shared::translate;
use tokio::time::Instant;

use crate::model::intents::Intents;

/// How long a dropped route stays. It covers the gap between two intents of one change.
const GRACE: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct OrphanedRoute {
    pub env: EnvId,
    pub route: Route,
    pub rule: String,
    pub reason: Reason,
}

#[derive(Clone)]
pub enum Reason {
    /// Its app has just given it up.
    Dropped { until: Instant },
    /// A revision that failed was to serve it with this service.
    Reverted(ServiceName),
}

impl OrphanedRoute {
    pub fn dropped(env: EnvId, route: &Route) -> Self {
        Self::new(env, route, Reason::Dropped { until: Instant::now() + GRACE })
    }

    /// The routes of each revision that was reverted.
    pub fn of_reverted(intents: &Intents) -> Vec<Self> {
        let mut all = Vec::new();
        for (app, tenant) in intents.reverted() {
            let chain = Arc::new(Chain::new(&app.id.env_id(), Some(tenant)));
            for component in &app.components {
                for (index, ingress) in component.ingresses.iter().enumerate() {
                    let route =
                        Route::of_ingress((&app.id, component, index), &chain, Arc::default());
                    let reason = Reason::Reverted(translate::backend(&app.id, component, ingress));
                    all.extend(route.map(|route| Self::new(app.id.env_id(), &route, reason)));
                }
            }
        }
        all
    }

    fn new(env: EnvId, route: &Route, reason: Reason) -> Self {
        // Give it a name of its own, since its app may have reused the old one for another route.
        let rule = traefik::rule(&route.host, &route.path);
        let name = format!("{}---{:.8}", route.name, Hash::of(&rule));
        Self { env, route: Route { name, ..route.clone() }, rule, reason }
    }

    pub fn is_dropped(&self) -> bool {
        matches!(self.reason, Reason::Dropped { .. })
    }

    pub fn is_expired(&self) -> bool {
        matches!(self.reason, Reason::Dropped { until } if until <= Instant::now())
    }

    pub fn is_failed_service(&self, service: &str) -> bool {
        matches!(&self.reason, Reason::Reverted(failed) if failed.as_str() == service)
    }
}
