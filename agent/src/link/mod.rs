//! The agent's connection to the hub, over QUIC with mutual TLS. The agent dials out, and nothing
//! else in it waits for the link.
//!
//! A connection has a stream each for intents ([`sync`]), status ([`report`]), certificates and
//! keys ([`trust`]), and events. The hub opens further streams for its requests.
//!
//! This layer may use `store`, `clients` and `model`. Start reading at [`Link`].

mod backend;
mod dial;
mod fake_agent;
pub mod join;
mod leave;
pub mod report;
pub mod sync;
mod trust;

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use arc_swap::ArcSwapOption;
pub use backend::AgentBackend;
use backend::{Backend, Handles};
use dial::{Dialler, HubConnection};
pub use fake_agent::{FakeAgent, FakeCluster};
pub use leave::leave;
use nomadpaas_shared::wire::{self, Open, Reader, Welcome, Writer};
use quinn::{Connection, ConnectionError, RecvStream, SendStream};

use crate::clients::backoff::Backoff;

type Stream = (Writer<SendStream>, Reader<RecvStream>);

/// Keeps the agent connected to the hub, and dials again whenever the connection is lost.
pub(crate) struct Link<'a, B> {
    backend: &'a B,
    agent: Handles<'a>,
    dialler: ArcSwapOption<Dialler>,
    current: ArcSwapOption<HubConnection>,
}

impl<'a, B: Backend> Link<'a, B> {
    pub fn new(backend: &'a B) -> anyhow::Result<Self> {
        let (dialler, current) = Default::default();
        let link = Self { backend, agent: backend.handles(), dialler, current };
        link.dialler()?;
        Ok(link)
    }

    /// A dialler for the agent's current certificate. It is cached, as parsing the key is costly.
    fn dialler(&self) -> anyhow::Result<Arc<Dialler>> {
        let (anchor, own) = self.agent.keyring.certificate()?;
        let is_current = |it: &Arc<Dialler>| it.certificate.as_ref() == Some(&own.certificate);
        if let Some(cached) = self.dialler.load_full().filter(is_current) {
            return Ok(cached);
        }
        let mut dialler = Dialler::new(self.agent.hubs, anchor, Some(own))
            .context("the agent's key or certificate in its data directory is damaged")?;
        dialler.shared = self.agent.socket.cloned();
        let dialler = Arc::new(dialler);
        self.dialler.store(Some(Arc::clone(&dialler)));
        Ok(dialler)
    }

    pub async fn run(&self) -> Infallible {
        tokio::select! {
            never = self.stay_connected() => never,
            never = self.agent.journal.retry_saves(self.agent.reporter) => never,
        }
    }

    async fn stay_connected(&self) -> Infallible {
        let mut backoff = Backoff::remote();
        let mut logged = String::new();
        loop {
            let mut was_in_sync = false;
            let Err(error) = self.connect(&mut was_in_sync).await;
            let message = format!("{error:#}");
            self.agent.reporter.set_link(Err(message.clone()));
            if was_in_sync {
                backoff.reset();
            }
            if was_in_sync || message != logged {
                tracing::warn!("working without the hub: {message}");
                logged = message;
            }
            backoff.pause().await;
        }
    }

    pub async fn close(&self) {
        if let Some(hub) = self.current.swap(None) {
            hub.close("the agent is stopping").await;
        }
    }

    async fn connect(&self, in_sync: &mut bool) -> anyhow::Result<Infallible> {
        let hub = Box::pin(self.dialler()?.dial()).await?;
        self.current.store(Some(hub.clone().into()));
        let Err(error) = self.run_streams(&hub.connection, in_sync).await;
        self.current.store(None);
        Err(match hub.connection.close_reason() {
            Some(ConnectionError::ApplicationClosed(close)) => {
                let is_refusal = close.error_code == wire::REFUSED.into();
                let verb = if is_refusal { "refuses this agent" } else { "closed the connection" };
                match &*String::from_utf8_lossy(&close.reason) {
                    "" => anyhow!("the hub {verb}"),
                    reason => anyhow!("the hub {verb}: {reason}"),
                }
            }
            Some(reason) => anyhow!("the connection to the hub was lost: {reason}"),
            None => {
                hub.close(&format!("{error:#}")).await;
                error
            }
        })
    }

    async fn run_streams(
        &self,
        connection: &Connection,
        in_sync: &mut bool,
    ) -> anyhow::Result<Infallible> {
        let (replies, mut commands) =
            open(connection, &Open::Sync(sync::hello(self.backend))).await?;
        let (reports, _unused) = open(connection, &Open::Status).await?;
        let trust_stream =
            open(connection, &Open::Trust(self.agent.keyring.recovery_data())).await?;
        let events = open(connection, &Open::Journal).await?;
        let welcomed = async {
            let Welcome { capability } = commands.receive().await?;
            tracing::info!(capability, "connected to the hub at {}", connection.remote_address());
            self.agent.reporter.set_link(Ok(connection.remote_address()));
            tokio::select! {
                ended = sync::serve(self.backend, commands, replies, in_sync) => ended,
                ended = self.backend.serve_requests(connection) => ended,
                ended = report::stream(self.agent.reporter, reports) => ended,
                ended = self.send_events(events) => ended,
            }
        };
        // Run the trust stream at once: an old certificate is renewed before the welcome.
        tokio::select! {
            ended = trust::serve(self.backend, trust_stream) => ended,
            ended = welcomed => ended,
        }
    }

    /// Sends events. The hub says how far it has read the journal, and gets the entries after that.
    async fn send_events(&self, (mut batches, mut asks): Stream) -> anyhow::Result<Infallible> {
        loop {
            let marks = asks.receive().await?;
            batches.send(&self.agent.journal.after(&marks).await).await?;
        }
    }
}

async fn open(connection: &Connection, first: &Open) -> anyhow::Result<Stream> {
    let (send, receive) = connection.open_bi().await?;
    let mut writer = Writer::new(send);
    writer.send(first).await?;
    Ok((writer, Reader::new(receive)))
}
