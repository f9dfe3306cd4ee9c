//! The agent's end of the link. Nothing else in the agent waits for it.

mod backend;
mod dial;
mod enrol;
pub mod join;
mod leave;
pub mod report;
mod stand_in;
pub mod sync;
mod trust;

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use arc_swap::ArcSwapOption;
use backend::Backend;
pub use backend::StoreBackend;
use dial::{Dialler, HubConnection};
pub use enrol::enrol;
pub use leave::leave;
use nomadpaas_shared::wire::{self, Open, Reader, Welcome, Writer};
use quinn::{Connection, ConnectionError, RecvStream, SendStream};
pub use stand_in::{Hollow, StandIn};

use crate::clients::backoff::Backoff;

type Stream = (Writer<SendStream>, Reader<RecvStream>);

pub(crate) struct Link<'a, N> {
    backend: &'a N,
    dialler: ArcSwapOption<Dialler>,
    line: ArcSwapOption<HubConnection>,
}

impl<'a, N: Backend> Link<'a, N> {
    pub fn new(backend: &'a N) -> anyhow::Result<Self> {
        let link = Self { backend, dialler: ArcSwapOption::empty(), line: ArcSwapOption::empty() };
        link.dialler()?;
        Ok(link)
    }

    /// For the certificate that the agent has now. Reading the key is costly, so one is kept.
    fn dialler(&self) -> anyhow::Result<Arc<Dialler>> {
        let (anchor, own) = self.backend.keyring().certificate()?;
        if let Some(kept) = self.dialler.load_full().filter(|it| it.shows(&own.certificate)) {
            return Ok(kept);
        }
        let dialler = Dialler::new(self.backend.hubs(), anchor, Some(own))
            .context("the agent's keyring is damaged")?;
        let dialler = Arc::new(dialler.through(self.backend.socket().cloned()));
        self.dialler.store(Some(Arc::clone(&dialler)));
        Ok(dialler)
    }

    pub async fn maintain(&self) -> Infallible {
        tokio::select! {
            never = self.stay_connected() => never,
            never = self.backend.journal().keep(self.backend.reporter()) => never,
        }
    }

    async fn stay_connected(&self) -> Infallible {
        let mut backoff = Backoff::remote();
        let mut logged = String::new();
        loop {
            let mut was_in_sync = false;
            let Err(error) = self.connect(&mut was_in_sync).await;
            let message = format!("{error:#}");
            self.backend.reporter().set_link(Err(message.clone()));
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
        if let Some(line) = self.line.swap(None) {
            line.close("the agent is stopping").await;
        }
    }

    async fn connect(&self, in_sync: &mut bool) -> anyhow::Result<Infallible> {
        let line = Box::pin(self.dialler()?.dial()).await?;
        self.line.store(Some(line.clone().into()));
        let Err(error) = self.converse(&line.connection, in_sync).await;
        self.line.store(None);
        Err(match line.connection.close_reason() {
            Some(ConnectionError::ApplicationClosed(close)) => {
                let is_refusal = close.error_code == wire::REFUSED.into();
                let verb = if is_refusal { "refuses this agent" } else { "hung up" };
                anyhow!("the hub {verb}: {}", String::from_utf8_lossy(&close.reason))
            }
            Some(reason) => anyhow!("the link was lost: {reason}"),
            None => {
                line.close(&format!("{error:#}")).await;
                error
            }
        })
    }

    async fn converse(
        &self,
        connection: &Connection,
        in_sync: &mut bool,
    ) -> anyhow::Result<Infallible> {
        let (replies, mut commands) =
            open(connection, &Open::Sync(sync::hello(self.backend))).await?;
        let (reports, _unused) = open(connection, &Open::Status).await?;
        let keyring = self.backend.keyring();
        let orders = open(connection, &Open::Trust(keyring.recovery_data())).await?;
        let events = open(connection, &Open::Journal).await?;
        let welcomed = async {
            let Welcome { capability } = commands.receive().await?;
            tracing::info!(capability, "connected to the hub at {}", connection.remote_address());
            self.backend.reporter().set_link(Ok(connection.remote_address()));
            tokio::select! {
                ended = sync::obey(self.backend, commands, replies, in_sync) => ended,
                ended = self.backend.answer(connection) => ended,
                ended = report::stream(self.backend.reporter(), reports) => ended,
                ended = self.deliver(events) => ended,
            }
        };
        // A certificate that is out of date is renewed before the welcome.
        tokio::select! {
            ended = trust::obey(self.backend, orders) => ended,
            ended = welcomed => ended,
        }
    }

    async fn deliver(&self, (mut batches, mut asks): Stream) -> anyhow::Result<Infallible> {
        loop {
            let marks = asks.receive().await?;
            batches.send(&self.backend.journal().after(&marks).await).await?;
        }
    }
}

async fn open(connection: &Connection, first: &Open) -> anyhow::Result<Stream> {
    let (send, receive) = connection.open_bi().await?;
    let mut writer = Writer::new(send);
    writer.send(first).await?;
    Ok((writer, Reader::new(receive)))
}
