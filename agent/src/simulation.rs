//! The agent without sockets or node controllers, for the seeded simulation in `tests/simulation`.
//!
//! A seed must always play out the same, so each `select!` that runs here is `biased`.

use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;

use nomadpaas_shared::names::{AppId, ClusterName, NodeName};
use nomadpaas_shared::wire::{Credentials, Reader, Writer};
use tokio::io::DuplexStream;
use tokio::sync::{mpsc, oneshot};

pub use crate::clients::Transport;
use crate::clients::backoff::Backoff;
use crate::clients::{Consul, Nomad};
use crate::commands::config::Flags;
use crate::link::{AgentBackend, join, report, sync};
use crate::node::operator::{LocalCommand, execute};
use crate::store::cluster::operator::Operator;
use crate::store::cluster::{Lock, mirror};
use crate::store::identity::Identity;
use crate::store::status::StatusReporter;
use crate::store::{Store, data_dir};
use crate::writer;

/// One connection's streams for sync and for status.
pub struct Streams {
    pub commands: DuplexStream,
    pub replies: DuplexStream,
    pub reports: DuplexStream,
}

/// An action that an operator takes on a node, or that the hub asks of the writer.
#[derive(Debug)]
pub enum Operation {
    Hold(Option<AppId>),
    Release(Option<AppId>),
    Apply(AppId, String),
    Withdraw(AppId),
    /// Rotates the Consul token of the app's environment, and replies with the new secret.
    RotateToken(AppId),
}

pub type Operations = mpsc::UnboundedReceiver<(Operation, oneshot::Sender<anyhow::Result<String>>)>;

/// Writes to `dir` the identity that joining a hub would.
pub fn install(
    dir: &Path,
    names: (ClusterName, NodeName),
    credentials: Credentials,
) -> anyhow::Result<()> {
    Identity::install(dir, names, credentials)
}

pub async fn run(
    dir: &Path,
    (nomad, consul): (Transport, Transport),
    dial: impl AsyncFn() -> Option<Streams>,
    operations: Operations,
) -> anyhow::Result<Infallible> {
    data_dir::RUNS_INLINE.set(true);
    let config = Flags::simulated(dir)?;
    let identity = join::load_or_join(&config).await?;
    let (nomad, consul) =
        (Arc::new(Nomad::simulated(nomad)?), Arc::new(Consul::simulated(consul)?));
    let store =
        &Store::open(dir, identity, StatusReporter::new(false), nomad.clone(), consul.clone())?;
    let (clients, (catalog, certificates, orders)) = ((nomad, consul, None), &Default::default());
    let (cx, lock) = (writer::Context::new(store, &config.live, &clients), Lock::new(store));
    let views = writer::NodeViews { catalog, certificates, orders };
    tokio::select! {
        biased;
        never = stay_connected(store, dial) => Ok(never),
        never = mirror::follow(store) => Ok(never),
        never = writer::run(&cx, &lock, &views) => Ok(never),
        never = Box::pin(do_operations(&cx, operations)) => Ok(never),
    }
}

async fn do_operations(cx: &writer::Context<'_>, mut operations: Operations) -> Infallible {
    while let Some((operation, answer)) = operations.recv().await {
        drop(answer.send(do_operation(cx, operation).await));
    }
    std::future::pending().await
}

async fn do_operation(cx: &writer::Context<'_>, operation: Operation) -> anyhow::Result<String> {
    let command = match operation {
        Operation::Hold(app) => LocalCommand::Hold(app),
        Operation::Release(app) => LocalCommand::Release(app),
        Operation::Apply(app, file) => LocalCommand::Apply(app.env_id(), file.as_bytes().into()),
        Operation::Withdraw(app) => LocalCommand::Withdraw(app),
        Operation::RotateToken(app) => {
            let tenant = cx.store.intents().tenants().next().map(|it| it.id);
            let (env, tenant) = (app.env_id(), tenant.unwrap_or_default());
            return Ok(writer::tenants::token::fetch(cx, &env, tenant, true).await?.secret_id);
        }
    };
    let operator = Operator::new(cx.store, "ada".to_owned(), "a drill")?;
    execute(cx.store, &cx.settings.load().policy, &operator, command).await
}

async fn stay_connected(store: &Store, dial: impl AsyncFn() -> Option<Streams>) -> Infallible {
    let mut backoff = Backoff::remote();
    loop {
        let mut was_in_sync = false;
        if let Some(streams) = dial().await {
            let Err(error) = run_streams(store, streams, &mut was_in_sync).await;
            tracing::info!("working without the hub: {error:#}");
        }
        if was_in_sync {
            backoff.reset();
        }
        backoff.pause().await;
    }
}

async fn run_streams(
    store: &Store,
    streams: Streams,
    in_sync: &mut bool,
) -> anyhow::Result<Infallible> {
    let backend =
        &AgentBackend { store, serve_requests: async |_: &_| std::future::pending().await };
    let mut replies = Writer::new(streams.replies);
    replies.send(&sync::hello(backend)).await?;
    tokio::select! {
        biased;
        ended = sync::serve(backend, Reader::new(streams.commands), replies, in_sync) => ended,
        ended = report::stream(&store.reporter, Writer::new(streams.reports)) => ended,
    }
}
