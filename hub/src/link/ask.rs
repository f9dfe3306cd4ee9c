//! Sends a request to a cluster, over the connection that its writer made.

use std::io;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use nomadpaas_shared::names::ClusterName;
use nomadpaas_shared::wire::{Answer, Reader, Rejection, Request, Writer};
use quinn::{RecvStream, SendStream};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout};

use super::Stream;
use crate::link::replicas::StreamKind;
use crate::model::{Refusal, Result};
use crate::state::Hub;
use crate::state::fleet::AgentRoute;

/// An agent gives each call to its own servers 10 s, and an answer takes a few calls.
const TIMEOUT: Duration = Duration::from_secs(30);

/// How many clusters one API request waits for at a time. A read asks no more than this in all.
pub const AT_ONCE: usize = 50;

pub const NOT_CONNECTED: &str = "its writer is not connected";

pub async fn ask<T: DeserializeOwned>(hub: &Hub, cluster: &str, request: &Request) -> Result<T> {
    open(hub, cluster, request).await.map(|(answer, _)| answer)
}

/// Like [`ask`], for a request whose answer is followed by a stream of messages. Dropping the
/// stream tells the agent to stop.
pub async fn open<T: DeserializeOwned>(
    hub: &Hub,
    cluster: &str,
    request: &Request,
) -> Result<(T, Stream)> {
    let cluster = hub.state.world().cluster(cluster)?;
    let refuse = |refusal: Refusal, reason: &str| {
        refusal.because(format!("the cluster {}: {reason}", cluster.name))
    };
    let route = (hub.fleet.route_to_writer(&cluster))
        .ok_or_else(|| refuse(Refusal::Unavailable, NOT_CONNECTED))?;
    let exchange = async {
        let (send, receive) = route.open_bi().await?;
        let (mut writer, mut reader) = (Writer::new(send), Reader::new(receive));
        writer.send(request).await?;
        anyhow::Ok((reader.receive::<Answer<T>>().await?, (writer, reader)))
    };
    match timeout(TIMEOUT, exchange).await {
        Ok(Ok((Ok(answer), channel))) => Ok((answer, channel)),
        Ok(Ok((Err(declined), _))) => Err(match declined {
            Rejection::NotFound(reason) => refuse(Refusal::NotFound, &reason),
            Rejection::Conflict(reason) => refuse(Refusal::Conflict, &reason),
            Rejection::Unavailable(reason) => refuse(Refusal::Unavailable, &reason),
        }),
        Ok(Err(error)) => Err(refuse(Refusal::Unavailable, &format!("{error:#}"))),
        Err(_) => Err(refuse(Refusal::Unavailable, "its writer did not answer in time")),
    }
}

/// Asks each cluster, and returns the answers sorted by name. A cluster whose turn comes after
/// [`TIMEOUT`] gets an error without being asked.
pub async fn each<T: DeserializeOwned>(
    hub: &Hub,
    requests: Vec<(ClusterName, Request)>,
) -> Vec<(ClusterName, Result<T>)> {
    let started = Instant::now();
    let asks = stream::iter(requests).map(|(cluster, request)| async move {
        let answer = if started.elapsed() < TIMEOUT {
            ask(hub, cluster.as_str(), &request).await
        } else {
            let detail = format!(
                "the cluster {cluster}: it was not asked, because the other clusters took too \
                 long; name it with --cluster"
            );
            Err(Refusal::Unavailable.because(detail))
        };
        (cluster, answer)
    });
    let mut answers: Vec<_> = asks.buffer_unordered(AT_ONCE).collect().await;
    answers.sort_by(|a, b| a.0.cmp(&b.0));
    answers
}

pub fn is_connected(hub: &Hub, cluster: &ClusterName) -> bool {
    let world = hub.state.world();
    world.clusters.get(cluster).is_some_and(|it| hub.fleet.route_to_writer(it).is_some())
}

/// The error's text without the cluster's name, for a place that shows the name already.
pub fn reason(cluster: &ClusterName, error: &crate::model::Error) -> String {
    let text = error.to_string();
    text.strip_prefix(&format!("the cluster {cluster}: ")).unwrap_or(&text).to_owned()
}

impl AgentRoute {
    /// Opens a stream to the agent, through another replica if need be.
    pub async fn open_bi(&self) -> io::Result<(SendStream, RecvStream)> {
        match self {
            Self::Direct(agent) => Ok(agent.open_bi().await?),
            Self::Relayed { replica, cluster } => StreamKind::Forward(*cluster).open(replica).await,
        }
    }
}
