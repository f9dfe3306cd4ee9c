//! Starts the agent's controllers, and owns them until it stops.
//!
//! This is the top layer, and may use every other. All controllers are futures in one `select!` in
//! [`run`], on one thread, so none may block.

mod reload;

use std::pin::pin;
use std::time::Duration;

use nomadpaas_daemon::{Reloader, systemd, watchdog};
use nomadpaas_shared::wire::JoinToken;
use secrecy::ExposeSecret;
use tokio::time::timeout;

use crate::clients::{self, CaddyAdmin};
use crate::commands::config::Flags;
use crate::link::{self, Link};
use crate::node::metrics::Exporter;
use crate::node::{allocations, catalog, certificates, edge, firewall, operator, tokens};
use crate::store::cluster::{Lock, binding, mirror};
use crate::store::identity::Enrolment;
use crate::store::status::StatusReporter;
use crate::store::{Store, data_dir};
use crate::writer;

/// How long releasing the lock and closing the link may delay a stop.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

/// Runs the agent until `stop` resolves. Workloads and routes stay as they are.
pub async fn run(flags: Flags, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
    let mut stop = pin!(stop);
    let mut reloader = Reloader::new()?;
    let config = flags.load(&mut reloader.sources)?;
    let _data_dir = data_dir::lock(&config.data_dir)?;
    let exporter = Exporter::bind(config.metrics_listen).await?;
    let clients = clients::connect(&config.live.load().servers, &mut reloader.sources)?;
    let (nomad, consul, vault) = &clients;
    let caddy = config.caddy_admin.as_deref().map(CaddyAdmin::new).transpose()?;
    if let Some(token) = &config.join
        && Enrolment::read(&config.data_dir)?.is_none()
    {
        let token: JoinToken = token.expose_secret().parse()?;
        binding::check_name(nomad, &token.cluster).await?;
        // Joining waits for the hub, and systemd must not time the start out meanwhile.
        systemd::ready("waiting for the hub to answer, so that this agent can join");
    }
    let identity = tokio::select! {
        identity = link::join::load_or_join(&config) => identity?,
        () = &mut stop => return Ok(()),
    };

    let reporter = StatusReporter::new(config.has_edge());
    let store = &Store::open(&config.data_dir, identity, reporter, nomad.clone(), consul.clone())?;
    let Enrolment { cluster, node, .. } = &store.identity.enrolment;
    tracing::info!(%cluster, %node, intents = store.intents().in_effect.len(), "starting");
    let (config, settings, reporter) = (&config, &config.live, &store.reporter);

    // The snapshots that controllers share. One controller updates each, and others read it.
    let (catalog, certificates, orders) = &Default::default();
    let (allocations, port_owners, mesh_identity) = &Default::default();
    let (caddy, intents) = (caddy.as_ref(), &store.ledger.intents);
    let edge = edge::Context {
        config,
        node,
        intents,
        reporter,
        caddy,
        catalog,
        certificates,
        mesh_identity,
        port_owners,
    };
    let views = writer::NodeViews { catalog, certificates, orders };
    let certificates = certificates::Controller { config, store, orders, certificates };
    let (writer, lock) = (writer::Context::new(store, settings, &clients), Lock::new(store));
    let serve_requests = async |connection: &_| writer::requests::serve(&writer, connection).await;
    let backend = link::AgentBackend { store, serve_requests };
    let link = Link::new(&backend)?;

    let status = format!("running as {node} of {cluster}");
    systemd::ready(&status);
    tokio::select! {
        () = stop => {}
        never = reload::run(&flags, config, &clients, reporter, (reloader, &status)) => match never {},
        never = link.run() => match never {},
        never = mirror::follow(store) => match never {},
        never = operator::socket::serve(store, settings) => match never {},
        never = watchdog::watch("catalog", catalog::watch(consul, reporter, catalog)) => match never {},
        never = certificates.run() => match never {},
        never = watchdog::watch("allocations", allocations::follow(config, nomad, reporter, allocations, port_owners)) => match never {},
        // In `async`, since `watch` registers with the watchdog even if it is never polled.
        never = async { watchdog::watch("edge", edge::render(&edge)).await }, if config.has_edge() => match never {},
        never = tokens::vault::renew(vault.as_ref(), settings) => match never {},
        never = tokens::revoked::delete_revoked_tokens(store, &clients, settings) => match never {},
        never = edge::mesh_identity::renew(consul, store, mesh_identity), if config.traefik_file.is_some() => match never {},
        never = firewall::enforce(config, store, nomad, consul, allocations) => match never {},
        never = exporter.serve(reporter) => match never {},
        never = writer::run(&writer, &lock, &views) => match never {},
    }
    let _ = timeout(SHUTDOWN_TIMEOUT, async { tokio::join!(link.close(), lock.release()) }).await;
    Ok(())
}
