//! An app's logs, merged from its clusters.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::HeaderName;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::{self, FuturesUnordered};
use nomadpaas_shared::api::instances::InstanceId;
use nomadpaas_shared::api::logs::{LogEntry, LogLine, LogNotice, LogStream, MEDIA_TYPE};
use nomadpaas_shared::names::{AppName, ClusterName, ComponentName, EnvName};
use nomadpaas_shared::wire::{AppRequest, LogFrame, LogRequest, Selector};
use serde::Deserialize;
use tokio::sync::mpsc;
use tokio::sync::mpsc::error::SendTimeoutError;
use tokio::time::{sleep, timeout};
use utoipa::IntoParams;

use super::locate;
use crate::api::call::Call;
use crate::api::extract::{Path, Query};
use crate::link::Stream;
use crate::link::ask::{self, AT_ONCE};
use crate::model::{Error, Refusal, Result};
use crate::rules::scope::Scope;
use crate::state::Hub;

const MAX_TAIL: u32 = 1000;

/// The queue to a reader holds this many pieces, each of about [`PIECE_BYTES`].
const QUEUE: usize = 4;
const PIECE_BYTES: usize = 16 * 1024;

/// A reader that takes nothing for this long is given up on.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// How often an empty line is sent while the logs are quiet, to beat a proxy's idle timeout.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// How soon a cluster that is new to the app, or that was lost, is asked.
const RETRY: Duration = Duration::from_secs(2);

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
pub struct LogQuery {
    #[param(inline)]
    env: EnvName,
    #[param(inline)]
    cluster: Option<ClusterName>,
    #[param(inline)]
    component: Option<ComponentName>,
    /// Read only this instance, even if it has since been replaced.
    #[param(inline)]
    instance: Option<InstanceId>,
    /// Read only the container of this name.
    task: Option<String>,
    /// Read only `stdout`, or only `stderr`.
    #[param(inline)]
    stream: Option<LogStream>,
    /// How many of the most recent lines to read from each container's stdout and stderr. Defaults
    /// to 100.
    #[param(maximum = 1000)]
    tail: Option<u32>,
    /// Keep the response open and send new lines, including those of instances that start later.
    follow: bool,
}

/// Read an app's logs
///
/// Each line of the answer is one entry. An empty line only keeps the connection open.
#[utoipa::path(get, path = "/tenants/{tenant}/apps/{app}/logs", params(LogQuery), responses((status = OK, body = LogEntry, content_type = "application/x-ndjson")))]
pub async fn read_logs(
    call: Call,
    Path((tenant, app)): Path<(String, AppName)>,
    Query(query): Query<LogQuery>,
) -> Result<Response> {
    let LogQuery { env, cluster, component, instance, task, stream, tail, follow } = query;
    let tail = tail.unwrap_or(100);
    if tail > MAX_TAIL {
        return Err(Refusal::Invalid.because(format!("`tail` must be at most {MAX_TAIL}")));
    }
    let mut scope =
        Scope::new(call.hub.state.world(), (&tenant, env, app), cluster, component.clone())?;
    if instance.is_some() {
        let cluster = locate(&call.hub, &scope, instance.clone()).await?.cluster;
        scope = scope.only(cluster);
    }
    let request = LogRequest { pick: Selector { component, instance }, task, stream, tail, follow };
    let (reader, queue) = mpsc::channel(QUEUE);
    let merger = Merger { hub: call.hub, scope, request, reader };
    let opened = merger.open_all().await?;

    let merging = tokio::spawn(async move {
        let lapsed = call.caller.revoked_or_expired(merger.hub.state.watch());
        tokio::select! {
            ended = merger.run(opened) => ended.err(),
            () = lapsed => Some(StopReason::Unauthenticated),
            () = merger.reader.closed() => None,
        }
    });
    let pieces = stream::unfold(queue, |mut queue| async move {
        let piece = timeout(KEEP_ALIVE, queue.recv()).await;
        Some((piece.unwrap_or_else(|_| Some(b"\n".to_vec()))?, queue))
    });
    let last = stream::once(async {
        let reason = merging.await.ok().flatten();
        reason.map(|reason| notice(None, reason.to_string())).unwrap_or_default()
    });
    // Some proxies hold the headers back until there is a body.
    let body = stream::iter([b"\n".to_vec()]).chain(pieces).chain(last).map(Ok::<_, Infallible>);
    let unbuffered = (HeaderName::from_static("x-accel-buffering"), "no");
    let headers = [(CONTENT_TYPE, MEDIA_TYPE), (CACHE_CONTROL, "no-store"), unbuffered];
    Ok((headers, Body::from_stream(body)).into_response())
}

/// Why the logs were cut off.
#[derive(Debug, thiserror::Error)]
enum StopReason {
    #[error("the logs were cut off, because the client read none for {STALL_TIMEOUT:?}")]
    Stalled,
    #[error("the key has expired or was revoked")]
    Unauthenticated,
    #[error("the app has been deleted")]
    Deleted,
}

type Opened = (ClusterName, Result<Stream>);

struct Merger {
    hub: Arc<Hub>,
    scope: Scope,
    request: LogRequest,
    reader: mpsc::Sender<Vec<u8>>,
}

impl Merger {
    /// Opens a log stream to each cluster. Fails if all fail, unless one is offline and being
    /// followed.
    async fn open_all(&self) -> Result<Vec<Opened>> {
        let clusters = self.scope.clusters().into_iter().take(AT_ONCE);
        let mut all = join_all(clusters.map(|it| self.open(it, self.request.tail))).await;
        let is_hopeless = |(cluster, opened): &Opened| {
            opened.is_err() && (!self.request.follow || ask::is_connected(&self.hub, cluster))
        };
        if !all.is_empty() && all.iter().all(is_hopeless) {
            all.swap_remove(0).1?;
        }
        if !self.request.follow {
            // No line is missing from a cluster that no agent has ever joined.
            let world = self.hub.state.world();
            all.retain(|(name, _)| world.clusters.get(name).is_some_and(|it| it.enrolled));
        }
        Ok(all)
    }

    async fn open(&self, cluster: ClusterName, tail: u32) -> Opened {
        let request =
            self.scope.request(AppRequest::Logs(LogRequest { tail, ..self.request.clone() }));
        let opened = ask::open(&self.hub, cluster.as_str(), &request).await;
        (cluster, opened.map(|((), channel)| channel))
    }

    async fn run(&self, opened: Vec<Opened>) -> Result<(), StopReason> {
        if self.scope.clusters().len() > AT_ONCE {
            let message = format!(
                "only the first {AT_ONCE} clusters are read; name another with --cluster to \
                 see its logs"
            );
            self.send(notice(None, message)).await?;
        }
        let mut known: BTreeSet<_> = opened.iter().map(|(cluster, _)| cluster.clone()).collect();
        let mut relays: FuturesUnordered<_> =
            opened.into_iter().map(|(cluster, it)| self.relay(cluster, Some(it))).collect();
        let mut ticks = tokio::time::interval(RETRY);
        while self.request.follow || !relays.is_empty() {
            tokio::select! {
                Some(left) = relays.next() => drop(known.remove(&left?)),
                _ = ticks.tick(), if self.request.follow => {
                    for cluster in self.clusters_now()? {
                        if known.len() < AT_ONCE && known.insert(cluster.clone()) {
                            relays.push(self.relay(cluster, None));
                        }
                    }
                }
            }
        }
        Ok(())
    }

    fn clusters_now(&self) -> Result<Vec<ClusterName>, StopReason> {
        Ok(self.scope.renewed(self.hub.state.world()).ok_or(StopReason::Deleted)?.clusters())
    }

    /// Passes on one cluster's logs until they end, or until it is lost and no longer has the app.
    async fn relay(
        &self,
        cluster: ClusterName,
        mut opened: Option<Result<Stream>>,
    ) -> Result<ClusterName, StopReason> {
        let (mut tail, mut is_lost) = (self.request.tail, false);
        loop {
            let channel = match opened.take() {
                Some(channel) => channel,
                None => self.open(cluster.clone(), tail).await.1,
            };
            let trouble = match channel {
                Ok(channel) => {
                    if std::mem::take(&mut is_lost) {
                        let message = "its logs are back; lines from in between may be missing";
                        self.send(notice(Some(&cluster), message.to_owned())).await?;
                    }
                    tail = 0;
                    self.copy(&cluster, channel).await?
                }
                Err(error) => Some(error),
            };
            let Some(error) = trouble else { return Ok(cluster) };
            if !std::mem::replace(&mut is_lost, true) {
                self.send(notice(Some(&cluster), ask::reason(&cluster, &error))).await?;
            }
            if !self.request.follow || !self.clusters_now()?.contains(&cluster) {
                return Ok(cluster);
            }
            sleep(RETRY).await;
        }
    }

    /// Returns what cut the logs short, if anything did.
    async fn copy(
        &self,
        cluster: &ClusterName,
        mut channel: Stream,
    ) -> Result<Option<Error>, StopReason> {
        loop {
            match channel.1.receive().await {
                Ok(LogFrame::Lines { component, instance, task, stream, texts }) => {
                    let (cluster, text) = (cluster.clone(), String::new());
                    let source = LogLine { cluster, component, instance, task, stream, text };
                    self.send_lines(&source, texts).await?;
                }
                Ok(LogFrame::Notice(message)) => self.send(notice(Some(cluster), message)).await?,
                Ok(LogFrame::End) => return Ok(None),
                Err(error) => {
                    return Ok(Some(
                        Refusal::Unavailable.because(format!("its logs broke off: {error}")),
                    ));
                }
            }
        }
    }

    async fn send_lines(&self, source: &LogLine, texts: Vec<String>) -> Result<(), StopReason> {
        let (mut texts, mut piece) = (texts.into_iter().peekable(), Vec::new());
        while let Some(text) = texts.next() {
            piece.extend(encode(&LogEntry::Line(LogLine { text, ..source.clone() })));
            if piece.len() >= PIECE_BYTES || texts.peek().is_none() {
                self.send(std::mem::take(&mut piece)).await?;
            }
        }
        Ok(())
    }

    async fn send(&self, piece: Vec<u8>) -> Result<(), StopReason> {
        match self.reader.send_timeout(piece, STALL_TIMEOUT).await {
            Err(SendTimeoutError::Timeout(_)) => Err(StopReason::Stalled),
            Ok(()) | Err(SendTimeoutError::Closed(_)) => Ok(()),
        }
    }
}

fn notice(cluster: Option<&ClusterName>, message: String) -> Vec<u8> {
    encode(&LogEntry::Notice(LogNotice { cluster: cluster.cloned(), message }))
}

fn encode(entry: &LogEntry) -> Vec<u8> {
    let mut line = serde_json::to_vec(entry).expect("an entry has string keys");
    line.push(b'\n');
    line
}
