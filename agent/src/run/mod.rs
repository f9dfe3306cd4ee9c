//! Starts the agent's loops and owns them until it stops.

pub mod reload;

use std::pin::pin;
use std::time::Duration;

use nomadpaas_daemon::{Reloader, systemd, watchdog};
use nomadpaas_shared::wire::JoinToken;
use secrecy::ExposeSecret;
use tokio::time::timeout;

use crate::Agent;
use crate::clients::Clients;
use crate::commands::config::Flags;
use crate::link::Link;
use crate::model::settings::Config;
use crate::node::metrics::Exporter;
use crate::node::{edge, firewall};
use crate::store::cluster::replicas::Replicas;
use crate::store::cluster::{Lock, binding, mirror};
use crate::store::data_dir;
use crate::store::identity::{Enrolment, Identity};
use crate::store::journal::Journal;
use crate::store::ledger::Ledger;
use crate::store::status::Board;
use crate::writer::tenants::Tenancy;
use crate::writer::{self, mesh};

/// How long handing over the lock and telling the hub may hold up a stop.
const GOODBYE: Duration = Duration::from_secs(2);

/// Runs the agent until `stop` resolves. Workloads and routes stay as they are.
pub async fn run(flags: Flags, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
    let mut stop = pin!(stop);
    let mut reloader = Reloader::new()?;
    let config = flags.load(&mut reloader.sources)?;
    let _data_dir = data_dir::lock(&config.data_dir)?;
    let exporter = Exporter::bind(config.metrics_listen).await?;
    let clients = crate::clients::connect(&config.live.load().servers, &mut reloader.sources)?;
    let caddy = config.caddy_admin.as_deref().map(crate::clients::CaddyAdmin::new).transpose()?;
    if let Some(token) = &config.join
        && Enrolment::read(&config.data_dir)?.is_none()
    {
        let token: JoinToken = token.expose_secret().parse()?;
        binding::check_name(&clients.0, &token.cluster).await?;
        // Joining waits for the hub, and the unit's start must not.
        systemd::ready("waiting for the hub, to join it");
    }
    let identity = tokio::select! {
        identity = crate::link::join::establish(&config) => identity?,
        () = &mut stop => return Ok(()),
    };
    let agent = assemble(config, identity, clients)?;
    let (link, lock) = (Link::new(&agent)?, Lock::new(&agent));
    let Enrolment { cluster, node, .. } = &agent.identity.enrolment;
    let status = format!("running as {node} of {cluster}");
    systemd::ready(&status);
    tokio::select! {
        () = stop => {}
        never = reload::follow(&agent, &flags, reloader, &status) => match never {},
        never = link.maintain() => match never {},
        never = mirror::follow(&agent) => match never {},
        never = crate::node::operator::socket::serve(&agent) => match never {},
        never = watchdog::watch("catalog", crate::node::catalog::watch(&agent)) => match never {},
        never = crate::node::certificates::maintain(&agent) => match never {},
        never = edge::render(&agent, caddy.as_ref()) => match never {},
        never = crate::node::tokens::vault::renew(&agent) => match never {},
        never = crate::node::tokens::revoked::delete_revoked_tokens(&agent) => match never {},
        never = edge::mesh_identity::renew(&agent) => match never {},
        never = firewall::enforce(&agent) => match never {},
        never = exporter.serve(&agent) => match never {},
        never = writer::run(&agent, &lock) => match never {},
    }
    let _ = timeout(GOODBYE, async { tokio::join!(link.close(), lock.release()) }).await;
    Ok(())
}

pub(crate) fn assemble(
    config: Config,
    identity: Identity,
    (nomad, consul, vault): Clients,
) -> anyhow::Result<Agent> {
    let Enrolment { cluster, node, .. } = &identity.enrolment;
    let ledger =
        Ledger::open(&config.data_dir.join("ledger"), cluster.clone(), identity.intent_key())?;
    tracing::info!(%cluster, %node, intents = ledger.intents.load().held.len(), "starting");

    let journal = Journal::open(&config.data_dir)?;
    let replicas = Replicas::open(&config.data_dir)?;
    let board = Board::new(config.has_edge());
    let (catalog, certificates, shelf, tenure) = Default::default();
    Ok(Agent {
        config,
        identity,
        ledger,
        catalog,
        certificates,
        shelf,
        tenure,
        mesh: mesh::Mesh::default(),
        mesh_identity: Default::default(),
        board,
        journal,
        tenancy: Tenancy::default(),
        replicas,
        rewinds: tokio::sync::watch::Sender::default(),
        promises: crate::writer::jobs::Promises::new().into(),
        nomad,
        consul,
        vault,
    })
}
