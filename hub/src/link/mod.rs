//! The hub's end of the QUIC link. Agents dial in; the hub never dials out.

mod admission;
pub mod ask;
mod certificates;
pub mod clones;
pub mod dispatch;
mod endpoint;
mod enrol;
mod journal;
mod leave;
mod pace;
pub mod replicas;
pub mod signer;
mod streams;
pub mod sync;
mod trust;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use nomadpaas_daemon::watchdog;
use nomadpaas_shared::wire::trust::Rotated;
use nomadpaas_shared::wire::{self, Hello, Welcome};
use quinn::{Connection, Endpoint, Incoming};
use rustls::pki_types::CertificateDer;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tracing::Instrument;

use crate::model::{Actor, Draft, Error, Pass};
use crate::rules::recovery::carrier::{Payload, Unreadable};
use crate::rules::recovery::memento::{self, Memento};
use crate::rules::recovery::readmit;
use crate::rules::{members, rekey};
use crate::state::Hub;
use crate::state::fleet::Instance;
use crate::state::fleet::line::Line;
use admission::Admission;
use dispatch::Dispatcher;
use journal::Allowance;
use signer::Signer;
use streams::{Greeting, Stream, Streams, Visit};
use trust::Keeper;

pub use endpoint::bind;

/// An agent's release is logged and kept, and the agent may say anything.
const MAX_VERSION_CHARS: usize = 64;
/// How often cached signatures of deleted tenants and replaced revisions are dropped.
const PRUNE_SIGNATURES: Duration = Duration::from_mins(1);

/// What all connections share.
struct Common {
    admission: Admission,
    dispatcher: Dispatcher,
    signer: Signer,
    allowance: Allowance,
}

/// Serves agents until the endpoint is closed.
pub async fn serve(hub: &Arc<Hub>, endpoint: &Endpoint) {
    let common = Arc::new(Common {
        admission: Admission::new(),
        dispatcher: Dispatcher::default(),
        signer: Signer::default(),
        allowance: Allowance::new(),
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
    let connection = match Box::pin(common.admission.shake_hands(*incoming)).await {
        Ok(connection) => connection,
        Err(error) => return tracing::debug!(%from, "a handshake failed: {error:#}"),
    };
    let Some(pass) = identify(&connection) else {
        if replicas::is_peer(&hub, &connection) {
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
    let agent = &pass.agent;
    let span = tracing::info_span!("agent", cluster = %agent.cluster, node = %agent.node);
    attend(&hub, &common, &connection, &pass).instrument(span).await;
}

async fn attend(hub: &Hub, common: &Common, connection: &Connection, pass: &Pass) {
    let greeted = async {
        common.admission.connection(&pass.agent)?;
        Streams::accept(connection).await
    };
    match Box::pin(greeted).await {
        // The streams outlive the connection, or the agent might see them end and never learn why.
        Ok(Visit::Stay(stay)) => {
            let (greeting, mut streams) = *stay;
            let Err(error) = converse(hub, common, connection, pass, greeting, &mut streams).await;
            hang_up(connection, &error);
        }
        Ok(Visit::Leave(mut stream)) => {
            if let Err(error) = Box::pin(leave::serve(hub, connection, pass, &mut stream)).await {
                hang_up(connection, &error);
            }
        }
        Err(error) => hang_up(connection, &error),
    }
}

fn hang_up(connection: &Connection, error: &anyhow::Error) {
    tracing::info!("disconnected: {error:#}");
    let is_refusal = error.downcast_ref().is_some_and(|it: &Error| !it.is_retryable());
    let code = if is_refusal { wire::REFUSED } else { 0 };
    connection.close(code.into(), error.to_string().as_bytes());
}

fn identify(connection: &Connection) -> Option<Pass> {
    let chain = connection.peer_identity()?.downcast::<Vec<CertificateDer<'static>>>().ok()?;
    Pass::of_certificate(chain.first()?)
}

async fn converse(
    hub: &Hub,
    Common { dispatcher, signer, allowance, .. }: &Common,
    connection: &Connection,
    pass: &Pass,
    Greeting { hello, memento }: Greeting,
    Streams { sync: (commands, replies), reports, trust: stream, events }: &mut Streams,
) -> anyhow::Result<Infallible> {
    let agent = &pass.agent;
    let memento = memento.map(|sealed| Memento::open(&hub.keys, Memento::OWNER, &sealed));
    let keeps_newer = memento == Some(Err(Unreadable::Newer));
    let memento = memento.and_then(Result::ok);
    Box::pin(admit(hub, pass, &hello, memento.as_ref())).await?;
    let subscription = &dispatcher.subscribe(&hub.state, pass);
    let served = async {
        let sent = (hello.capability >= wire::ROTATES_KEYS).then(Rotated::default);
        let mut keeper = Keeper { hub, subscription, stream, keeps_newer, sent };
        Box::pin(keeper.replace_lapsed(allowance)).await?;
        // Before any intent, which may be signed or sealed with one of them.
        Box::pin(keeper.send_keys()).await?;
        let version: String = hello.version.chars().take(MAX_VERSION_CHARS).collect();
        let address = connection.remote_address().ip().to_canonical().to_string();
        let instance = hello.instance.map(|id| Instance { id, address });
        let refuse = |error: &anyhow::Error| hang_up(connection, error);
        let session = Box::pin(clones::enter(hub, agent, &version, instance, refuse)).await?;
        commands.send(&Welcome { capability: wire::CAPABILITY }).await?;
        tracing::info!(version, "connected");

        session.attach(Line::Direct(connection.clone()));
        let sync =
            sync::Sync { hub, signer, subscription, agent, session: &session, commands, replies };
        tokio::select! {
            ended = sync.run(hello.digest, hello.charter, reports) => ended,
            ended = keeper.run(&session, memento) => ended,
            ended = journal::draw(hub, allowance, agent, events) => ended,
        }
    };
    tokio::select! {
        biased;
        ended = subscription.guard() => Ok(ended?),
        ended = served => ended,
    }
}

/// Takes back what the agent knows of its own cluster, which a restored hub may have lost.
pub async fn admit(
    hub: &Hub,
    pass: &Pass,
    hello: &Hello,
    memento: Option<&Memento>,
) -> Result<(), Error> {
    let admit = |draft: &mut Draft| {
        members::check_issuer(draft, hub.keys.authority.base(), pass)?;
        if let Some(memento) = memento {
            memento::recall(draft, memento);
        }
        readmit::readmit(draft, &hub.keys, &pass.agent, hello.charter.as_ref());
        members::admit_on_connection(draft, pass)?;
        rekey::note_release(draft, &pass.agent, hello.capability)
    };
    // A fleet that merely comes back does not queue behind the store.
    if hub.state.preview(|draft| admit(draft).is_ok() && draft.is_empty()) {
        return Ok(());
    }
    hub.state.change(Actor::hub(), admit).await
}
