//! The hub's end of the QUIC connections with agents, and those between [`replicas`]. Agents dial
//! in; the hub never dials a cluster. It may use `state`, `rules` and `model`.
//!
//! Start with [`sync_agent`], which serves one agent. [`dispatch`] wakes it when the state changes,
//! and [`sync`] sends the intents that it lacks.

mod admission;
pub mod ask;
mod certificates;
pub mod clones;
pub mod dispatch;
mod endpoint;
mod enrol;
mod journal;
mod leave;
pub mod replicas;
pub mod signer;
mod streams;
pub mod sync;
mod throttle;
mod trust;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use admission::Admission;
use dispatch::Dispatcher;
pub use endpoint::bind;
use journal::EventLimiter;
use nomadpaas_daemon::watchdog;
use nomadpaas_shared::model::Blob;
use nomadpaas_shared::wire::trust::Rotated;
use nomadpaas_shared::wire::{self, FrameError, Hello, Welcome};
use quinn::{Connection, Endpoint, Incoming};
use rustls::pki_types::CertificateDer;
use signer::Signer;
pub use streams::Stream;
use streams::{Opening, Streams};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tracing::Instrument;
use trust::CredentialSync;

use crate::model::{Actor, AgentCert, Draft, Error};
use crate::rules::recovery::carrier::{Payload, Unreadable};
use crate::rules::recovery::cluster;
use crate::rules::recovery::recovery_data::{self, RecoveryData};
use crate::rules::{members, rekey};
use crate::state::Hub;
use crate::state::fleet::{AgentRoute, Instance};

/// The version that an agent sends is logged and kept, so its length is limited.
const MAX_VERSION_CHARS: usize = 64;
/// How often cached signatures of deleted tenants and replaced revisions are dropped.
const PRUNE_SIGNATURES: Duration = Duration::from_mins(1);

/// Why the hub ends an agent's connection.
#[derive(Debug, derive_more::Display, derive_more::From)]
pub enum LinkError {
    /// Unless this is retryable, the agent is told that it is refused.
    #[from]
    Hub(Error),
    /// The connection or the agent failed.
    #[from(anyhow::Error, FrameError, rcgen::Error)]
    Failed(anyhow::Error),
}

impl std::error::Error for LinkError {}

/// What all connections share.
struct Common {
    admission: Admission,
    dispatcher: Dispatcher,
    signer: Signer,
    limiter: EventLimiter,
}

/// Serves agents until the endpoint is closed.
pub async fn serve(hub: &Arc<Hub>, endpoint: &Endpoint) {
    let common = Arc::new(Common {
        admission: Admission::new(),
        dispatcher: Dispatcher::default(),
        signer: Signer::default(),
        limiter: EventLimiter::new(),
    });
    let mut tasks = JoinSet::new();
    tasks.spawn({
        let (hub, common) = (Arc::clone(hub), Arc::clone(&common));
        async move {
            let pruning = async {
                loop {
                    sleep(PRUNE_SIGNATURES).await;
                    common.signer.prune(&hub.state.world());
                }
            };
            tokio::join!(watchdog::watch("dispatch", common.dispatcher.run(&hub.state)), pruning);
        }
    });
    while let Some(incoming) = endpoint.accept().await {
        while tasks.try_join_next().is_some() {}
        tasks.spawn(accept(Arc::clone(hub), Arc::clone(&common), Box::new(incoming)));
    }
}

/// A task is as large as its largest step, so the steps that end early are boxed.
async fn accept(hub: Arc<Hub>, common: Arc<Common>, incoming: Box<Incoming>) {
    let from = incoming.remote_address();
    let connection = match Box::pin(common.admission.handshake(*incoming)).await {
        Ok(connection) => connection,
        Err(error) => return tracing::debug!(%from, "a handshake failed: {error:#}"),
    };
    let Some(cert) = peer_certificate(&connection).and_then(|it| AgentCert::of_certificate(&it))
    else {
        if peer_certificate(&connection).is_some_and(|it| hub.keys.authority.is_replica(&it)) {
            return Box::pin(replicas::serve(&hub, &connection)).await;
        }
        let enrolled = async {
            let _place = common.admission.enrolment()?;
            enrol::serve(&hub, &connection).await
        };
        if let Err(error) = Box::pin(enrolled).await {
            tracing::info!(%from, "an enrolment failed: {error:#}");
        }
        return;
    };
    let agent = &cert.agent;
    let span = tracing::info_span!("agent", cluster = %agent.cluster, node = %agent.node);
    serve_agent(&hub, &common, &connection, &cert).instrument(span).await;
}

async fn serve_agent(hub: &Hub, common: &Common, connection: &Connection, cert: &AgentCert) {
    let greeted = async {
        common.admission.connection(&cert.agent)?;
        Streams::accept(connection).await
    };
    match Box::pin(greeted).await {
        // Close the connection before dropping the streams, or the agent may not learn why.
        Ok(Opening::Stay(stay)) => {
            let (hello, kept, mut streams) = *stay;
            let Err(error) =
                sync_agent(hub, common, connection, cert, hello, kept, &mut streams).await;
            hang_up(connection, &error);
        }
        Ok(Opening::Leave(mut stream)) => {
            if let Err(error) = Box::pin(leave::serve(hub, connection, cert, &mut stream)).await {
                hang_up(connection, &error);
            }
        }
        Err(error) => hang_up(connection, &error.into()),
    }
}

fn hang_up(connection: &Connection, error: &LinkError) {
    tracing::info!("disconnected: {error:#}");
    let is_refusal = matches!(error, LinkError::Hub(it) if !it.is_retryable());
    let code = if is_refusal { wire::REFUSED } else { 0 };
    connection.close(code.into(), error.to_string().as_bytes());
}

/// The certificate that the peer has shown, if any.
fn peer_certificate(connection: &Connection) -> Option<CertificateDer<'static>> {
    connection.peer_identity()?.downcast::<Vec<CertificateDer>>().ok()?.into_iter().next()
}

async fn sync_agent(
    hub: &Hub,
    Common { dispatcher, signer, limiter, .. }: &Common,
    connection: &Connection,
    cert: &AgentCert,
    hello: Hello,
    recovery_data: Option<Blob>,
    Streams { sync: (commands, replies), reports, trust: stream, events }: &mut Streams,
) -> Result<Infallible, LinkError> {
    let agent = &cert.agent;
    let recovery_data = recovery_data
        .map(|encrypted| RecoveryData::decrypt(&hub.keys, RecoveryData::OWNER, &encrypted));
    let has_newer_data = recovery_data == Some(Err(Unreadable::Newer));
    let recovery_data = recovery_data.and_then(Result::ok);
    Box::pin(admit(hub, cert, &hello, recovery_data.as_ref())).await?;
    let subscription = &dispatcher.subscribe(&hub.state, cert);
    let served = async {
        let sent = (hello.capability >= wire::ROTATES_KEYS).then(Rotated::default);
        let mut credentials = CredentialSync { hub, subscription, stream, has_newer_data, sent };
        Box::pin(credentials.replace_outdated(limiter)).await?;
        // Before any intent, since one may be signed or encrypted with a new key.
        Box::pin(credentials.send_keys()).await?;
        let version: String = hello.version.chars().take(MAX_VERSION_CHARS).collect();
        let address = connection.remote_address().ip().to_canonical().to_string();
        let instance = hello.instance.map(|id| Instance { id, address });
        let refuse = |error: &LinkError| hang_up(connection, error);
        let session =
            Box::pin(clones::start_session(hub, agent, &version, instance, refuse)).await?;
        commands.send(&Welcome { capability: wire::CAPABILITY }).await?;
        tracing::info!(version, "connected");

        session.attach(AgentRoute::Direct(connection.clone()));
        let sync =
            sync::Sync { hub, signer, subscription, agent, session: &session, commands, replies };
        tokio::select! {
            ended = sync.run(hello.digest, hello.metadata, reports) => ended,
            ended = credentials.run(&session, recovery_data) => ended,
            ended = journal::pull(hub, limiter, agent, events) => Ok(ended?),
        }
    };
    tokio::select! {
        biased;
        ended = subscription.guard() => Ok(ended?),
        ended = served => ended,
    }
}

/// Checks that the agent may connect, after recovering from it what a restored hub may have lost:
/// revocations and its cluster's metadata.
pub async fn admit(
    hub: &Hub,
    cert: &AgentCert,
    hello: &Hello,
    recovery_data: Option<&RecoveryData>,
) -> Result<(), Error> {
    let admit = |draft: &mut Draft| {
        members::check_issuer(draft, hub.keys.authority.base(), cert)?;
        if let Some(recovery_data) = recovery_data {
            recovery_data::recover(draft, recovery_data);
        }
        cluster::recover(draft, &hub.keys, &cert.agent, hello.metadata.as_ref());
        members::admit_on_connection(draft, cert)?;
        rekey::note_release(draft, &cert.agent, hello.capability)
    };
    // Most reconnections change nothing, and need not queue behind the store.
    if hub.state.preview(|draft| admit(draft).is_ok() && draft.is_empty()) {
        return Ok(());
    }
    hub.state.change(Actor::hub(), admit).await
}
