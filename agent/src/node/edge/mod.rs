//! Renders this node's Traefik and Caddy configuration from the intents and Consul's catalog.
//!
//! [`managed`] makes the routes of tenants' apps, and [`unmanaged`] those of other services. Both
//! go into a [`RouteTable`], which [`traefik`] writes to a file and [`caddy`] loads by API.

mod caddy;
mod file;
mod handover;
mod managed;
pub mod mesh;
mod new_routes;
mod orphaned;
mod spare_files;
mod table;
mod traefik;
mod unmanaged;
mod verification;

use std::convert::Infallible;
use std::future::pending;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use caddy::Caddy;
use futures_util::future::OptionFuture;
use managed::ManagedRoutes;
use new_routes::{RouteRules, WaitingRoutesFile};
use nomadpaas_daemon::snapshot::Snapshot;
use nomadpaas_daemon::watchdog;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::{NodeName, TenantName};
use table::RouteTable;
use tokio::sync::Notify;
use tokio::time::timeout;
use traefik::Traefik;
use unmanaged::{Routing, Tenants, UnmanagedRoutes};

use crate::clients::CaddyAdmin;
use crate::model::catalog::Catalog;
use crate::model::certificates::Certificates;
use crate::model::intents::Intents;
use crate::model::metrics;
use crate::model::settings::Config;
use crate::node::ports::PortOwners;
use crate::store::status::StatusReporter;

/// Finds a Caddy that restarted, covers a watch that could not be set, and retries what failed.
const RECHECK: Duration = Duration::from_secs(2);

/// What the routes are rendered from. Other controllers keep each of these current.
pub struct Inputs<'a> {
    pub config: &'a Config,
    pub node: &'a NodeName,
    pub intents: &'a Snapshot<Intents>,
    pub catalog: &'a Snapshot<Option<Catalog>>,
    pub certificates: &'a Snapshot<Certificates>,
    pub mesh_identity: &'a Snapshot<mesh::Identity>,
    pub port_owners: &'a Snapshot<Option<PortOwners>>,
}

/// Keeps each proxy's configuration current, and puts it back if it is lost.
pub async fn render(
    inputs: &Inputs<'_>,
    caddy: Option<&CaddyAdmin>,
    reporter: &StatusReporter,
) -> Infallible {
    if !inputs.config.has_edge() {
        return pending().await;
    }
    reporter.set_caddy(caddy.is_some());
    watchdog::watch("edge", keep_current(inputs, caddy, reporter)).await
}

async fn keep_current(
    inputs: &Inputs<'_>,
    caddy: Option<&CaddyAdmin>,
    reporter: &StatusReporter,
) -> Infallible {
    let (mut intents, mut catalog) = (inputs.intents.follow(), inputs.catalog.follow());
    let (mut certificates, mut identity) =
        (inputs.certificates.follow(), inputs.mesh_identity.follow());
    let (mut port_owners, mut settings) =
        (inputs.port_owners.follow(), inputs.config.live.follow());
    let file_changed = Arc::new(Notify::new());
    let mut edge = Edge::new(inputs, caddy, reporter, &file_changed);
    loop {
        let started = Instant::now();
        let is_known =
            edge.render().inspect(|()| metrics::time_render(started.elapsed())).is_some();
        let mut last_failure = None;
        loop {
            if is_known {
                let failure = edge.enforce().await.err().map(|error| format!("{error:#}"));
                if last_failure.as_ref() != Some(&failure) {
                    edge.report(last_failure.insert(failure).as_deref());
                }
            }
            watchdog::progress();
            tokio::select! {
                _ = intents.next() => break,
                _ = catalog.next() => break,
                _ = certificates.next() => break,
                _ = identity.next() => break,
                _ = port_owners.next() => break,
                live = settings.next() => {
                    edge.unmanaged = UnmanagedRoutes::new(live.traefik_version);
                    break;
                }
                _ = timeout(RECHECK, file_changed.notified()) => {
                    if is_known && edge.managed.as_ref().is_some_and(ManagedRoutes::has_expired_route) {
                        break;
                    }
                }
            }
        }
    }
}

struct Edge<'a> {
    inputs: &'a Inputs<'a>,
    reporter: &'a StatusReporter,
    /// What `managed` was made from.
    intents: Weak<Intents>,
    managed: Option<ManagedRoutes>,
    unmanaged: UnmanagedRoutes,
    /// The new routes that were last left out, because something else still serves their requests.
    waiting: RouteRules,
    waiting_file: WaitingRoutesFile,
    traefik: Option<Traefik<'a>>,
    caddy: Option<Caddy<'a>>,
}

impl<'a> Edge<'a> {
    fn new(
        inputs: &'a Inputs<'a>,
        caddy: Option<&'a CaddyAdmin>,
        reporter: &'a StatusReporter,
        file_changed: &Arc<Notify>,
    ) -> Self {
        let (config, node) = (inputs.config, inputs.node);
        Self {
            inputs,
            reporter,
            intents: Weak::new(),
            managed: None,
            unmanaged: UnmanagedRoutes::new(config.live.load().traefik_version),
            waiting: RouteRules::default(),
            waiting_file: WaitingRoutesFile::open(&config.data_dir),
            traefik: config
                .traefik_file
                .as_ref()
                .map(|it| Traefik::new(it, Arc::clone(file_changed))),
            caddy: caddy.map(|admin| Caddy::new(admin, node)),
        }
    }

    /// `None` until the intents, the catalog, Nomad's ports and the certificates are known. Unknown
    /// is not empty: meanwhile the proxy keeps serving what it had.
    fn render(&mut self) -> Option<()> {
        let inputs = self.inputs;
        let (intents, catalog) = (inputs.intents.load(), inputs.catalog.load());
        let catalog = Option::as_ref(&catalog).filter(|_| intents.complete)?;
        let certificates = inputs.certificates.load();
        let served = certificates.served.clone()?;
        if !self.intents.ptr_eq(&Arc::downgrade(&intents)) {
            let mut managed = ManagedRoutes::new(&intents, self.traefik.is_some());
            match &self.managed {
                Some(earlier) => managed.carry_over_from(earlier),
                None => managed.mark_new(&self.waiting_file.saved),
            }
            self.managed = Some(managed);
            self.intents = Arc::downgrade(&intents);
        }
        let (identity, port_owners) = (inputs.mesh_identity.load(), inputs.port_owners.load());
        let managed = self.managed.as_mut()?;
        let routes = managed.routes(catalog, &identity, Option::as_ref(&port_owners))?;
        let mut table = RouteTable { routes, certificates: served, ..RouteTable::default() };
        if let Some(responder) = certificates.responder {
            table.answer_challenges(responder);
        }
        let names = tenant_names(&intents);
        let tenants = Tenants::new(names, managed.established().map(|it| &it.host));
        let Routing { dynamic, routes, mut refusals } = self.unmanaged.update(catalog, tenants);
        let is_contested = self.unmanaged.may_serve();
        self.waiting = managed.leave_out_waiting(&mut table.routes, &is_contested);
        let whole =
            managed.established().filter(|it| it.path.is_whole_host() && is_contested(&it.host));
        table.reserved = whole.map(|it| it.host.clone()).collect();
        drop(is_contested);
        table.routes.extend(routes.into_iter().map(Arc::new));

        if let Some(caddy) = &mut self.caddy {
            let translated = self.unmanaged.translated();
            caddy.render(&table, &translated.routes);
            if self.traefik.is_none() {
                translated.refuse_traefik_only(&mut refusals);
            }
        }
        if let Some(traefik) = &mut self.traefik {
            traefik.render(table, dynamic, inputs.config.live.load().traefik_version);
        }
        self.reporter.set_refusals(refusals);
        Some(())
    }

    async fn enforce(&mut self) -> anyhow::Result<()> {
        let (traefik, caddy) = tokio::join!(
            OptionFuture::from(self.traefik.as_mut().map(Traefik::enforce)),
            OptionFuture::from(self.caddy.as_ref().map(Caddy::enforce)),
        );
        if let Err(error) = self.waiting_file.save(&self.waiting).await {
            tracing::debug!("cannot remember the routes that wait: {error:#}");
        }
        traefik.into_iter().chain(caddy).collect()
    }

    fn report(&self, failure: Option<&str>) {
        let mut statuses = self.managed.as_ref().map(ManagedRoutes::statuses).unwrap_or_default();
        if let Some(failure) = failure {
            for status in statuses.values_mut() {
                status.condition = Condition::new(Phase::Degraded, failure);
            }
        }
        self.reporter.report("edge", failure.map_or(Ok(()), Err));
        self.reporter.set_routes(statuses);
    }
}

/// The tenants whose tokens may register services. A deleted one counts too, since a restore of
/// Consul makes its token valid again.
fn tenant_names(intents: &Intents) -> impl Iterator<Item = &TenantName> {
    intents.in_effect.keys().map_while(|key| match key {
        ObjectKey::Tenant(name) => Some(name),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures::{intents, removal};

    #[test]
    fn a_deleted_tenants_services_do_not_pass_for_unmanaged_ones() {
        let key = ObjectKey::Tenant("acme".parse().unwrap());
        let intents = intents([removal(1, &key.to_string())]);
        assert!(tenant_names(&intents).map(ToString::to_string).eq(["acme"]));
    }
}
