//! The agent's end of the link. Nothing else in the agent waits for it.

mod dial;
mod enrol;
pub mod join;
mod leave;
mod node;
pub mod report;
mod stand_in;
pub mod sync;
mod trust;

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use arc_swap::ArcSwapOption;
use dial::{Dialler, Line};
pub use enrol::enrol;
pub use leave::leave;
use node::Node;
pub use node::Real;
use nomadpaas_shared::wire::{self, Open, Reader, Welcome, Writer};
use quinn::{Connection, ConnectionError, RecvStream, SendStream};
pub use stand_in::{Hollow, StandIn};

use crate::clients::backoff::Retry;

type Stream = (Writer<SendStream>, Reader<RecvStream>);

pub(crate) struct Link<'a, N> {
    node: &'a N,
    dialler: ArcSwapOption<Dialler>,
    line: ArcSwapOption<Line>,
}

impl<'a, N: Node> Link<'a, N> {
    pub fn new(node: &'a N) -> anyhow::Result<Self> {
        let link = Self { node, dialler: ArcSwapOption::empty(), line: ArcSwapOption::empty() };
        link.dialler()?;
        Ok(link)
    }

    /// For the certificate that the agent has now. Reading the key is costly, so one is kept.
    fn dialler(&self) -> anyhow::Result<Arc<Dialler>> {
        let (anchor, own) = self.node.keyring().certificate()?;
        if let Some(kept) = self.dialler.load_full().filter(|it| it.shows(&own.certificate)) {
            return Ok(kept);
        }
        let dialler = Dialler::new(self.node.hubs(), anchor, Some(own))
            .context("the agent's keyring is damaged")?;
        let dialler = Arc::new(dialler.through(self.node.socket().cloned()));
        self.dialler.store(Some(Arc::clone(&dialler)));
        Ok(dialler)
    }

    pub async fn maintain(&self) -> Infallible {
        tokio::select! {
            never = self.stay_connected() => never,
            never = self.node.journal().keep(self.node.board()) => never,
        }
    }

    async fn stay_connected(&self) -> Infallible {
        let mut retry = Retry::remote();
        let mut logged = String::new();
        loop {
            let mut was_in_sync = false;
            let Err(error) = self.connect(&mut was_in_sync).await;
            let message = format!("{error:#}");
            self.node.board().post_link(Err(message.clone()));
            if was_in_sync {
                retry.reset();
            }
            if was_in_sync || message != logged {
                tracing::warn!("working without the hub: {message}");
                logged = message;
            }
            retry.pause().await;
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
        let (replies, mut commands) = open(connection, &Open::Sync(sync::hello(self.node))).await?;
        let (reports, _unused) = open(connection, &Open::Status).await?;
        let keyring = self.node.keyring();
        let orders = open(connection, &Open::Trust(keyring.memento())).await?;
        let events = open(connection, &Open::Journal).await?;
        let welcomed = async {
            let Welcome { capability } = commands.receive().await?;
            tracing::info!(capability, "connected to the hub at {}", connection.remote_address());
            self.node.board().post_link(Ok(connection.remote_address()));
            tokio::select! {
                ended = sync::obey(self.node, commands, replies, in_sync) => ended,
                ended = self.node.answer(connection) => ended,
                ended = report::stream(self.node.board(), reports) => ended,
                ended = self.deliver(events) => ended,
            }
        };
        // A certificate that is out of date is renewed before the welcome.
        tokio::select! {
            ended = trust::obey(self.node, orders) => ended,
            ended = welcomed => ended,
        }
    }

    async fn deliver(&self, (mut batches, mut asks): Stream) -> anyhow::Result<Infallible> {
        loop {
            let marks = asks.receive().await?;
            batches.send(&self.node.journal().after(&marks).await).await?;
        }
    }
}

async fn open(connection: &Connection, first: &Open) -> anyhow::Result<Stream> {
    let (send, receive) = connection.open_bi().await?;
    let mut writer = Writer::new(send);
    writer.send(first).await?;
    Ok((writer, Reader::new(receive)))
}
