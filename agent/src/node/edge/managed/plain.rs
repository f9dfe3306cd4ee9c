//! Keeps a route on plain HTTP between the deploy that turns on its TLS and its first certificate.
//!
//! Redirecting at once would send a live site's visitors to a certificate error, for good if the
//! order fails. Only a route that this node has served in plain text is kept that way. A route
//! that starts with TLS, or loses its certificate later, is never served without it.

use std::collections::{BTreeSet, HashSet};
use std::iter::repeat;
use std::sync::Arc;

use nomadpaas_shared::edge::Route;
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::names::{AppId, HostPattern};
use serde::{Deserialize, Serialize};

use super::ManagedRoutes;

/// The routes that are kept on plain HTTP, each by its app and its Traefik rule.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PlainRoutes(pub BTreeSet<(AppId, String)>);

impl Stored for PlainRoutes {}

impl ManagedRoutes {
    /// Marks the routes that `earlier` served in plain text for the same app.
    pub(super) fn carry_over_plain(&mut self, earlier: &Self) {
        let plain = earlier.apps.iter().flat_map(|app| {
            let served = app.bindings.iter().filter(|it| !it.is_new);
            let plain = served.filter(|it| it.was_plain || it.route.options.tls.is_none());
            plain.map(|it| (&app.id, it.rule.as_str()))
        });
        let plain: HashSet<_> = plain.collect();
        self.mark_plain(|app, rule| plain.contains(&(app, rule)));
    }

    /// Marks the TLS routes for which `was_plain` holds. Traefik's own resolvers are left out, since
    /// the agent cannot see when they have a certificate.
    pub fn mark_plain(&mut self, was_plain: impl Fn(&AppId, &str) -> bool) {
        for app in &mut self.apps {
            for binding in &mut app.bindings {
                let tls = binding.route.options.tls.as_ref();
                binding.was_plain = tls.is_some_and(|tls| tls.cert_resolver.is_none())
                    && was_plain(&app.id, &binding.rule);
            }
        }
    }

    /// Replaces the redirect of each marked route in `routes` with the app itself, until its host
    /// `has_certificate`. Returns those routes.
    pub fn keep_plain(
        &mut self,
        routes: &mut Vec<Arc<Route>>,
        has_certificate: impl Fn(&HostPattern) -> bool,
    ) -> PlainRoutes {
        let mut kept = PlainRoutes::default();
        let bindings = self.apps.iter_mut().flat_map(|app| repeat(&app.id).zip(&mut app.bindings));
        for (app, binding) in bindings {
            binding.was_plain = binding.was_plain && !has_certificate(&binding.route.host);
            if !binding.was_plain {
                continue;
            }
            kept.0.insert((app.clone(), binding.rule.clone()));
            let Some(route) = routes.iter_mut().find(|it| it.name == binding.route.name) else {
                continue;
            };
            let mut plain = Route { name: format!("{}---http", route.name), ..Route::clone(route) };
            plain.options.tls = None;
            if let Some(tls) = &mut Arc::make_mut(route).options.tls {
                tls.redirect = false;
            }
            routes.push(Arc::new(plain));
        }
        kept
    }
}
