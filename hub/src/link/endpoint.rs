//! The hub's UDP socket, and what QUIC may spend on each connection.

use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use aws_lc_rs::hmac;
use nomadpaas_shared::tls;
use nomadpaas_shared::wire::IDLE_TIMEOUT;
use quinn::crypto::rustls::QuicServerConfig;
use quinn::udp::UdpSocketState;
use quinn::{Endpoint, EndpointConfig, TokioRuntime, TransportConfig};
use quinn_proto::RandomConnectionIdGenerator;
use tokio::runtime::{Builder, Runtime};

use super::admission::MAX_WAITING;
use super::certificates::Certificates;
use crate::model::Keys;
use crate::state::State;

/// An agent has four streams open; the rest is room for later releases.
const MAX_STREAMS: u32 = 16;

/// What an agent may send on a stream that the hub is not reading: 2.5 MB/s across the world.
const STREAM_WINDOW: u32 = 512 * 1024;

/// Buffer for one queued handshake: its first packets, and a few retransmissions of them.
const WAITING_BYTES: u64 = 16 * 1024;

/// A whole fleet answers a deploy at once. Linux cuts this to `net.core.rmem_max`.
const SOCKET_BYTES: usize = 8 * 1024 * 1024;

/// After a crash, the restarted hub answers each agent's next heartbeat with a stateless reset, so
/// that it dials again at once. A reset is smaller than its cause, so it needs no rate limit.
const RESET_INTERVAL: Duration = Duration::ZERO;

/// Once the socket is empty, packets gather for this long. Waking costs more than a heartbeat does.
const IDLE_SLEEP: Duration = Duration::from_millis(2);

/// The thread that reads the socket. Dropping this stops it.
///
/// quinn reads for 50 µs and then yields to every other task. On the main runtime, a deploy to a
/// large fleet wakes so many links that it would fall behind, and the kernel would drop packets.
pub struct Receiver(Option<Runtime>);

impl Drop for Receiver {
    fn drop(&mut self) {
        if let Some(thread) = self.0.take() {
            thread.shutdown_background();
        }
    }
}

pub fn bind(
    address: SocketAddr,
    keys: &Keys,
    state: &State,
) -> anyhow::Result<(Endpoint, Receiver)> {
    let own = Certificates::new(keys.authority.clone(), state.clone());
    let tls = tls::server(Arc::new(own), Arc::new(keys.authority.clone()))?;
    let mut transport = TransportConfig::default();
    transport
        .max_idle_timeout(Some(IDLE_TIMEOUT.try_into()?))
        .max_concurrent_bidi_streams(MAX_STREAMS.into())
        .max_concurrent_uni_streams(0u32.into())
        .stream_receive_window(STREAM_WINDOW.into())
        // Its probes would cost more than larger packets save.
        .mtu_discovery_config(None)
        .datagram_receive_buffer_size(None);
    let mut config = quinn::ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(tls)?));
    config
        .transport_config(Arc::new(transport))
        .max_incoming(MAX_WAITING)
        .incoming_buffer_size(WAITING_BYTES);

    // After a restart, the default generator would reject the old connection IDs and send no reset.
    let mut endpoint =
        EndpointConfig::new(Arc::new(hmac::Key::new(hmac::HMAC_SHA256, &keys.resets)));
    endpoint
        .cid_generator(|| Box::new(RandomConnectionIdGenerator::default()))
        .min_reset_interval(RESET_INTERVAL);
    let socket =
        UdpSocket::bind(address).with_context(|| format!("cannot listen on UDP {address}"))?;
    UdpSocketState::new((&socket).into())?.set_recv_buffer_size((&socket).into(), SOCKET_BYTES)?;
    let mut thread = Builder::new_multi_thread();
    thread.worker_threads(1).thread_name("udp").on_thread_park(|| std::thread::sleep(IDLE_SLEEP));
    let thread = thread.enable_io().build()?;
    let (handle, receiver) = (thread.handle().clone(), Receiver(Some(thread)));
    // Only the endpoint's own task starts here. A connection's starts where it is accepted.
    let _context = handle.enter();
    Ok((Endpoint::new(endpoint, Some(config), socket, Arc::new(TokioRuntime))?, receiver))
}
