//! Renders this node's Traefik and Caddy configuration from the intents and Consul's catalog.
//!
//! [`managed`] makes the routes of tenants' apps, and [`unmanaged`] those of other services. Both
//! go into a [`RouteTable`], which [`traefik`] writes to a file and [`caddy`] loads by API.

mod caddy;
mod file;
mod handover;
mod managed;
mod mesh;
pub mod mesh_identity;
mod orphaned;
mod spare_files;
mod table;
mod traefik;
mod unmanaged;
mod verification;

use std::convert::Infallible;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use caddy::Caddy;
use chrono::Utc;
use futures_util::future::OptionFuture;
use managed::plain::PlainRoutes;
use managed::{ManagedRoutes, RouteRules};
use nomadpaas_daemon::snapshot::Snapshot;
use nomadpaas_daemon::watchdog;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::status::{Condition, Phase, RefusedService};
use nomadpaas_shared::names::{NodeName, TenantName};
use table::RouteTable;
use tokio::sync::Mutex;
use tokio::time::timeout;
use traefik::Traefik;
use unmanaged::{Routing, Tenants, TranslatedRoutes, UnmanagedRoutes};

use crate::clients::CaddyAdmin;
use crate::model::catalog::Catalog;
use crate::model::certificates::Certificates;
use crate::model::intents::Intents;
use crate::model::metrics;
use crate::model::settings::Config;
use crate::node::ports::PortOwners;
use crate::node::state_file::StateFile;
use crate::store::status::StatusReporter;

/// The lock of `waiting-routes.json`.
static WRITING: Mutex<()> = Mutex::const_new(());
/// The lock of `plain-routes.json`.
static WRITING_PLAIN: Mutex<()> = Mutex::const_new(());

/// How often the proxies are checked unprompted, to retry a failure or notice that Caddy restarted.
const RECHECK: Duration = Duration::from_secs(2);

/// What the edge works with. Other controllers keep each snapshot current.
pub struct Context<'a> {
    pub config: &'a Config,
    pub node: &'a NodeName,
    pub intents: &'a Snapshot<Intents>,
    pub reporter: &'a StatusReporter,
    pub caddy: Option<&'a CaddyAdmin>,
    pub catalog: &'a Snapshot<Option<Catalog>>,
    pub certificates: &'a Snapshot<Certificates>,
    pub mesh_identity: &'a Snapshot<mesh_identity::Identity>,
    pub port_owners: &'a Snapshot<Option<PortOwners>>,
}

/// Keeps each proxy's configuration current, and puts it back if it is lost.
pub async fn render(cx: &Context<'_>) -> Infallible {
    cx.reporter.set_caddy(cx.caddy.is_some());
    let (mut intents, mut catalog) = (cx.intents.follow(), cx.catalog.follow());
    let (mut certificates, mut identity) = (cx.certificates.follow(), cx.mesh_identity.follow());
    let (mut port_owners, mut settings) = (cx.port_owners.follow(), cx.config.live.follow());
    let mut edge = Edge {
        unmanaged: UnmanagedRoutes::new(cx.config.live.load().traefik_version),
        waiting_file: StateFile::open(cx.config.data_dir.join("waiting-routes.json"), &WRITING),
        plain_file: StateFile::open(cx.config.data_dir.join("plain-routes.json"), &WRITING_PLAIN),
        intents: Weak::new(),
        managed: None,
        waiting: RouteRules::default(),
        plain: PlainRoutes::default(),
        traefik: Traefik::default(),
        caddy: None,
    };
    loop {
        let started = Instant::now();
        let is_known =
            edge.render(cx).inspect(|()| metrics::time_render(started.elapsed())).is_some();
        let mut last_failure = None;
        loop {
            if is_known {
                let failure = edge.enforce(cx).await.err().map(|error| format!("{error:#}"));
                if last_failure.as_ref() != Some(&failure) {
                    edge.report(cx.reporter, last_failure.insert(failure).as_deref());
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
                _ = timeout(RECHECK, edge.traefik.file_changed.notified()) => {
                    if is_known && edge.managed.as_ref().is_some_and(ManagedRoutes::has_expired_route) {
                        break;
                    }
                }
            }
        }
    }
}

struct Edge {
    /// What `managed` was made from.
    intents: Weak<Intents>,
    managed: Option<ManagedRoutes>,
    unmanaged: UnmanagedRoutes,
    /// The new routes that were last left out, because something else still serves their requests.
    waiting: RouteRules,
    /// Keeps `waiting` across a restart. Without it, every route counts as already served.
    waiting_file: StateFile<RouteRules>,
    /// The routes that stay on plain HTTP until their first certificate.
    plain: PlainRoutes,
    /// Keeps `plain` across a restart. Without it, those routes redirect to HTTPS.
    plain_file: StateFile<PlainRoutes>,
    traefik: Traefik,
    caddy: Option<Caddy>,
}

impl Edge {
    /// Renders the proxies' configuration. Returns `None` until the intents, the catalog, Nomad's
    /// ports and the certificates are all known. Meanwhile the proxies keep serving what they had.
    fn render(&mut self, cx: &Context<'_>) -> Option<()> {
        let has_traefik = cx.config.traefik_file.is_some();
        let (intents, catalog) = (cx.intents.load(), cx.catalog.load());
        let catalog = Option::as_ref(&catalog).filter(|_| intents.complete)?;
        let certificates = cx.certificates.load();
        let served = certificates.served.clone()?;
        if !self.intents.ptr_eq(&Arc::downgrade(&intents)) {
            let mut managed = ManagedRoutes::new(&intents, has_traefik);
            if let Some(earlier) = &self.managed {
                managed.carry_over_from(earlier);
            } else {
                if let Some(RouteRules(waiting)) = &self.waiting_file.saved {
                    managed.mark_new(|rule| waiting.contains(rule));
                }
                if let Some(PlainRoutes(plain)) = &self.plain_file.saved {
                    managed.mark_plain(|app, rule| plain.contains(&(app.clone(), rule.to_owned())));
                }
            }
            self.managed = Some(managed);
            self.intents = Arc::downgrade(&intents);
        }
        let (identity, port_owners) = (cx.mesh_identity.load(), cx.port_owners.load());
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
        self.plain =
            managed.keep_plain(&mut table.routes, |host| certificates.covers(host, Utc::now()));
        table.routes.extend(routes.into_iter().map(Arc::new));

        if cx.caddy.is_some() {
            let TranslatedRoutes { routes, traefik_only } = self.unmanaged.translated();
            self.caddy = Some(Caddy::render(&table, &routes, cx.node));
            if !has_traefik {
                let reason = "its tags define a router that only Traefik can serve";
                refusals.extend(traefik_only.iter().map(|name| RefusedService::new(name, reason)));
            }
        }
        if has_traefik {
            self.traefik.render(table, dynamic, cx.config.live.load().traefik_version);
        }
        cx.reporter.set_refusals(refusals);
        Some(())
    }

    async fn enforce(&mut self, cx: &Context<'_>) -> anyhow::Result<()> {
        let traefik = cx.config.traefik_file.as_ref().map(|path| self.traefik.enforce(path));
        let caddy = self.caddy.as_ref().zip(cx.caddy).map(|(it, admin)| it.enforce(admin));
        let (traefik, caddy) = tokio::join!(OptionFuture::from(traefik), OptionFuture::from(caddy));
        if self.waiting_file.saved.is_some() || !self.waiting.0.is_empty() {
            self.waiting_file.save(&self.waiting).await;
        }
        if self.plain_file.saved.is_some() || !self.plain.0.is_empty() {
            self.plain_file.save_or_remove(&self.plain).await;
        }
        traefik.into_iter().chain(caddy).collect()
    }

    fn report(&self, reporter: &StatusReporter, failure: Option<&str>) {
        let mut statuses = self.managed.as_ref().map(ManagedRoutes::statuses).unwrap_or_default();
        if let Some(failure) = failure {
            for status in statuses.values_mut() {
                status.condition = Condition::new(Phase::Degraded, failure);
            }
        }
        reporter.report("edge", failure.map_or(Ok(()), Err));
        reporter.set_routes(statuses);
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
