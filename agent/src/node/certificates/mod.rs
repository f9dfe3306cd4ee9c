//! The certificates that this node's proxies serve.
//!
//! Uploaded ones arrive as intents. The writer orders the others and stores them, encrypted, in
//! Consul. Every agent copies those to its own [`cache`], makes a [`selection`] from the cache and
//! the uploads, and answers ACME challenges with its [`responder`].

mod cache;
mod provided;
mod responder;
mod selection;

use std::convert::Infallible;
use std::future::pending;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use cache::Cache;
use chrono::Utc;
use nomadpaas_daemon::snapshot::Snapshot;
use nomadpaas_daemon::watchdog;
use nomadpaas_shared::names::HostPattern;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::model::certificates::Certificates;
use crate::model::certificates::needs::Needs;
use crate::model::certificates::orders::CertificateOrders;
use crate::model::settings::Config;
use crate::node::publish;
use crate::store::Store;
use crate::store::cluster::certificates;

/// How often to look again unprompted, to notice an expiry or retry a write to a full disk.
const RECHECK: Duration = Duration::from_secs(10);

/// Keeps `certificates` current.
pub struct Controller<'a> {
    pub config: &'a Config,
    pub store: &'a Store,
    /// `None` until Consul has been read. The writer reads it too.
    pub orders: &'a Snapshot<Option<CertificateOrders>>,
    pub certificates: &'a Snapshot<Certificates>,
}

impl Controller<'_> {
    pub async fn run(&self) -> Infallible {
        let start = |has_acme| self.run_with(has_acme);
        self.config.live.rerun_on(|live| live.issuers.acme.is_some(), start).await
    }

    async fn run_with(&self, has_acme: bool) -> Infallible {
        let Store { reporter, data_dir, identity, .. } = self.store;
        let listener = if has_acme {
            reporter.report("challenges", responder::bind(data_dir).await)
        } else {
            reporter.clear("challenges");
            None
        };
        let address = listener.as_ref().and_then(|it| it.local_addr().ok());
        let respond = async {
            if let Some(listener) = listener {
                reporter.report("challenges", responder::serve(listener, identity).await);
            }
            pending().await
        };
        tokio::select! {
            never = respond => never,
            never = watchdog::watch("certificate orders", certificates::follow(self.store, self.orders)) => never,
            never = watchdog::watch("certificates", self.keep_current(address)) => never,
        }
    }

    async fn keep_current(&self, responder: Option<SocketAddr>) -> Infallible {
        let (mut new_intents, mut new_orders) =
            (self.store.ledger.intents.follow(), self.orders.follow());
        let (mut cache, mut cached) = Cache::open(&self.config.data_dir, self.store.data_key());
        loop {
            let needs = Needs::new(&self.store.intents(), self.store.data_key());
            let provided = self.provided_hosts(&needs).await;
            let (orders, unread) = (self.orders.load(), CertificateOrders::default());
            let (orders, now) = (orders.as_ref().as_ref().unwrap_or(&unread), Utc::now());
            selection::refresh_cache(&mut cached, orders, &needs);

            let served = selection::served(&needs, &cached, now);
            let served = Some(served.into_iter().cloned().map(Arc::new).collect());
            let issuers = &self.config.live.load().issuers;
            let conditions =
                selection::conditions(issuers, &needs, &cached, orders, &provided, now);
            publish(self.certificates, Certificates { served, responder, conditions });
            self.store.reporter.report("certificates", cache.save(&cached).await);
            tokio::select! {
                _ = new_intents.next() => {}
                _ = new_orders.next() => {}
                () = watchdog::waiting(sleep(RECHECK)) => {}
            }
        }
    }

    /// The hosts for which Traefik has a certificate from its operator.
    async fn provided_hosts(&self, needs: &Needs) -> Vec<HostPattern> {
        let route_file = self.config.traefik_file.clone().filter(|_| !needs.hosts.is_empty());
        let Some(route_file) = route_file else { return Vec::new() };
        spawn_blocking(move || provided::hosts(&route_file, Utc::now())).await.unwrap_or_default()
    }
}
