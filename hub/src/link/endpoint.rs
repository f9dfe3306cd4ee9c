//! The hub's UDP socket, and what QUIC may spend on each connection.

use std::collections::BTreeMap;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use aws_lc_rs::hmac;
use chrono::Utc;
use nomadpaas_shared::tls::{self, Epoch};
use nomadpaas_shared::wire::IDLE_TIMEOUT;
use parking_lot::Mutex;
use quinn::crypto::rustls::QuicServerConfig;
use quinn::udp::UdpSocketState;
use quinn::{Endpoint, EndpointConfig, TokioRuntime, TransportConfig};
use quinn_proto::RandomConnectionIdGenerator;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::runtime::{Builder, Runtime};

use super::admission::MAX_WAITING;
use crate::model::{Authority, Keys, Validity};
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
    let (authority, state) = (keys.authority.clone(), state.clone());
    let own = Certificates { authority, state, cached: Mutex::default() };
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

/// A client may ask for any CA epoch, so the cache needs a limit. A fleet uses two or three.
const MAX_CACHED: usize = 16;

/// The hub's own certificates. Each is renewed by the first handshake that finds it due.
#[derive(derive_more::Debug)]
#[debug("Certificates(..)")]
struct Certificates {
    authority: Authority,
    state: State,
    cached: Mutex<BTreeMap<Epoch, (Validity, Arc<CertifiedKey>)>>,
}

impl ResolvesServerCert for Certificates {
    /// Issues a certificate under the CA epoch that the client names. That may be a retired one,
    /// since an agent that was away trusts no other, or an unknown one, since the hub may have been
    /// restored.
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let epoch = Epoch::of_hub_name(hello.server_name()?)?;
        let (now, lifetime) = (Utc::now(), self.state.world().trust().lifetime);
        let mut cached = self.cached.lock();
        if let Some((validity, chain)) = cached.get(&epoch)
            && !validity.due_in(now, lifetime).is_zero()
        {
            return Some(Arc::clone(chain));
        }
        let validity = Validity::starting(now, lifetime);
        let issued = self.authority.issue_to_hub(epoch, validity).inspect_err(|error| {
            tracing::error!("cannot issue the hub's certificate at {now}: {error:#}");
        });
        let chain = Arc::new(issued.ok()?);
        if cached.len() >= MAX_CACHED {
            cached.clear();
        }
        cached.insert(epoch, (validity, Arc::clone(&chain)));
        Some(chain)
    }
}
