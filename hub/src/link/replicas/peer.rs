//! QUIC between replicas. Each dials every other at the port that agents use, with a key that is
//! derived from `hub.key`, and opens a stream for each [`StreamKind`].

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, anyhow};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use nomadpaas_shared::tls;
use nomadpaas_shared::wire::DIAL_TIMEOUT;
use quinn::crypto::rustls::QuicClientConfig;
use quinn::{ClientConfig, Connection, Endpoint, RecvStream, SendStream, VarInt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::lookup_host;
use tokio::time::timeout;
use uuid::Uuid;

use super::status::{self, IDLE_TIMEOUT};
use crate::state::Hub;

/// Requests that one replica may have open through another, such as logs being followed.
const MAX_STREAMS: u32 = 1024;

/// What a stream is for. It is sent as raw bytes, since a frame reader would read ahead past it.
#[derive(Clone, Copy)]
pub enum StreamKind {
    Status,
    /// Joins the stream to a new one to this cluster's writer.
    Forward(Uuid),
}

impl StreamKind {
    const STATUS: u8 = 1;
    const FORWARD: u8 = 2;

    pub async fn open(self, replica: &Connection) -> io::Result<(SendStream, RecvStream)> {
        let (mut send, receive) = replica.open_bi().await?;
        match self {
            Self::Status => send.write_u8(Self::STATUS).await?,
            Self::Forward(cluster) => {
                send.write_u8(Self::FORWARD).await?;
                send.write_u128(cluster.as_u128()).await?;
            }
        }
        Ok((send, receive))
    }

    async fn read(stream: &mut RecvStream) -> anyhow::Result<Self> {
        match stream.read_u8().await? {
            Self::STATUS => Ok(Self::Status),
            Self::FORWARD => Ok(Self::Forward(Uuid::from_u128(stream.read_u128().await?))),
            other => Err(anyhow!("this release has no stream of kind {other}")),
        }
    }
}

/// Mirrors the agents of the replica at `address` until the connection fails.
pub async fn follow(
    hub: &Hub,
    address: &str,
    on_pulse: impl FnMut(u64),
) -> anyhow::Result<Infallible> {
    let mut dialled = Err(anyhow!("its name has no address"));
    for address in lookup_host(address).await? {
        dialled = dial(hub, address).await;
        if dialled.is_ok() {
            break;
        }
    }
    let connection = dialled?;
    let (_, news) = StreamKind::Status.open(&connection).await?;
    let Err(error) = status::mirror(hub, news, Some(connection.clone()), on_pulse).await;
    connection.close(0u32.into(), b"");
    Err(error)
}

async fn dial(hub: &Hub, address: SocketAddr) -> anyhow::Result<Connection> {
    let authority = &hub.keys.authority;
    let anchor = authority.anchor(authority.base());
    let tls = tls::client(anchor.pin, Some(authority.issue_to_replica()?))?;
    let config = ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls)?));
    let local: IpAddr = match address.ip() {
        ip if ip.is_loopback() => ip,
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let endpoint = Endpoint::client((local, 0).into())?;
    let connecting = endpoint.connect_with(config, address, &anchor.epoch.hub_name())?;
    Ok(timeout(DIAL_TIMEOUT, connecting).await.ok().context("no answer over UDP")??)
}

/// Serves another replica until it hangs up.
pub async fn serve(hub: &Hub, replica: &Connection) {
    // The endpoint's limits are meant for agents. Each stream still has its own window.
    replica.set_max_concurrent_bi_streams(MAX_STREAMS.into());
    replica.set_receive_window(VarInt::MAX);
    let mut streams = FuturesUnordered::new();
    loop {
        tokio::select! {
            stream = replica.accept_bi() => match stream {
                Ok(stream) => streams.push(answer(hub, stream)),
                Err(_) => return,
            },
            Some(ended) = streams.next() => if let Err(error) = ended {
                tracing::debug!("a stream from another replica failed: {error:#}");
            },
        }
    }
}

async fn answer(hub: &Hub, (send, mut receive): (SendStream, RecvStream)) -> anyhow::Result<()> {
    match StreamKind::read(&mut receive).await? {
        StreamKind::Status => match status::send(hub, send).await? {},
        StreamKind::Forward(cluster) => {
            let writer = hub.fleet.direct_connection(cluster).context("the writer has moved")?;
            let (to_agent, from_agent) = timeout(IDLE_TIMEOUT, writer.open_bi()).await??;
            tokio::join!(splice(receive, to_agent), splice(from_agent, send));
            Ok(())
        }
    }
}

/// Copies one stream to the other, and passes on a finish, reset or stop from either side.
async fn splice(mut from: RecvStream, mut to: SendStream) {
    let stopped = to.stopped();
    let is_whole = tokio::select! {
        copied = tokio::io::copy(&mut from, &mut to) => copied.is_ok(),
        _ = stopped => false,
    };
    // Either fails only on a stream that has already ended. Dropping `from` stops its sender.
    let _ = if is_whole { to.finish() } else { to.reset(0u32.into()) };
}
