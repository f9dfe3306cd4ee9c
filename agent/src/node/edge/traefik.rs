//! Serves a [`RouteTable`] through Traefik's file provider.

use std::path::Path;
use std::sync::Arc;

use nomadpaas_shared::edge::Route;
use nomadpaas_shared::edge::traefik::{Dynamic, entry};
use notify::RecommendedWatcher;
use serde::Serialize;
use tokio::sync::Notify;
use tokio::task::spawn_blocking;

use super::file;
use super::table::RouteTable;
use crate::model::traefik::Release;

#[derive(Default)]
pub struct Traefik {
    encoded: Encoded,
    bytes: Arc<Vec<u8>>,
    has_keys: bool,
    watcher: Option<RecommendedWatcher>,
    /// Notified when someone changes or removes the file.
    pub file_changed: Arc<Notify>,
}

impl Traefik {
    /// `tagged` is what the tags of unmanaged services define.
    pub fn render(&mut self, table: RouteTable, mut tagged: Dynamic, release: Release) {
        tagged.reserve(&table.reserved);
        self.has_keys =
            !table.certificates.is_empty() || table.routes.iter().any(|it| it.peer().is_some());
        if !table.certificates.is_empty() {
            let inline = table
                .certificates
                .iter()
                .map(|it| InlineCertificate { cert_file: &it.chain, key_file: it.key.expose() });
            tagged.tls.insert("certificates".into(), entry(&inline.collect::<Vec<_>>()));
        }
        self.encoded.update(table.routes, release);
        tagged.http.extend(&self.encoded.dynamic.http);
        // Free the old bytes first, so that two copies of the file are never in memory together.
        self.bytes = Arc::default();
        self.bytes = Arc::new(tagged.to_file());
    }

    /// Writes what was last rendered to `path`, unless the file has it already.
    pub async fn enforce(&mut self, path: &Path) -> anyhow::Result<()> {
        let (target, bytes) = (path.to_owned(), Arc::clone(&self.bytes));
        let mode = if self.has_keys { 0o640 } else { 0o644 };
        spawn_blocking(move || file::replace(&target, &bytes, mode)).await??;
        if self.watcher.is_none() {
            self.watcher = file::watch(path, Arc::clone(&self.file_changed)).ok();
        }
        Ok(())
    }
}

/// Caches the routes' Traefik definitions, so that a change of backends re-encodes only its route.
#[derive(Default)]
struct Encoded {
    routes: Vec<Arc<Route>>,
    dynamic: Dynamic,
}

impl Encoded {
    fn update(&mut self, routes: Vec<Arc<Route>>, Release(minor): Release) {
        let has_passive_checks = minor >= 6;
        // Start over when the last retried route goes, or its middleware would be left unused.
        let retries = |routes: &[Arc<Route>]| routes.iter().any(|route| route.is_retried());
        let has_same_definitions = self.routes.len() == routes.len()
            && self.dynamic.has_passive_checks == has_passive_checks
            && (retries(&routes) || !retries(&self.routes))
            && self.routes.iter().zip(&routes).all(|(old, new)| {
                Arc::ptr_eq(old, new) || {
                    let (backends, tunnel) = (Arc::clone(&new.backends), new.tunnel.clone());
                    Route { backends, tunnel, ..Route::clone(old) } == **new
                }
            });
        if !has_same_definitions {
            *self = Self::default();
            self.dynamic.has_passive_checks = has_passive_checks;
        }
        for (index, route) in routes.iter().enumerate() {
            let differs =
                |old: &Arc<Route>| old.backends != route.backends || old.tunnel != route.tunnel;
            if self.routes.get(index).is_none_or(differs) {
                self.dynamic.add_route(route);
            }
        }
        self.routes = routes;
    }
}

/// Traefik takes PEM in place of a path, so a route and its certificate arrive in one rename.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct InlineCertificate<'a> {
    cert_file: &'a str,
    key_file: &'a str,
}

#[cfg(test)]
mod tests {
    use nomadpaas_shared::edge::Chain;

    use super::*;
    use crate::model::fixtures::{components, shop};

    #[test]
    fn a_file_made_step_by_step_equals_one_made_afresh() {
        let chain = Arc::new(Chain::new(&shop().env_id(), None));
        let route = |options: &str, backends: usize| {
            let web = components(&format!(
                "{{name: web, type: webservice, properties: {{image: 'web:1', port: 80}}, \
                 traits: [{{type: ingress, properties: {{host: shop.acme.test, {options}}}}}]}}"
            ));
            let backends = (0..backends).map(|n| format!("10.0.0.{n}:80")).collect();
            Route::of_ingress((&shop(), &web[0], 0), &chain, backends).map(Arc::new)
        };
        let mut running = Encoded::default();
        for step in [
            route("tls: true", 1),
            route("tls: true", 3),
            route("tls: true", 0),
            route("circuitBreaker: true, rateLimit: true", 0),
            route("", 0),
            None,
        ] {
            let mut fresh = Encoded::default();
            fresh.update(step.iter().cloned().collect(), Release::default());
            running.update(step.into_iter().collect(), Release::default());
            assert_eq!(running.dynamic.to_file(), fresh.dynamic.to_file());
        }
    }

    #[test]
    fn a_traefik_that_would_refuse_a_passive_check_is_given_none() {
        let web = components(
            "{name: web, type: webservice, properties: {image: 'web:1', port: 80}, \
             traits: [{type: ingress, properties: {host: shop.acme.test, circuitBreaker: true}}]}",
        );
        let chain = Arc::new(Chain::new(&shop().env_id(), None));
        let route = Route::of_ingress((&shop(), &web[0], 0), &chain, Arc::default()).unwrap();
        let mut encoded = Encoded::default();
        for (minor, expected) in [(5, false), (6, true), (5, false)] {
            encoded.update(vec![Arc::new(route.clone())], Release(minor));
            let file = String::from_utf8(encoded.dynamic.to_file()).unwrap();
            assert_eq!(file.contains("passiveHealthCheck"), expected, "3.{minor}");
        }
    }
}
