//! Reaching the hub.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use nomadpaas_shared::tls::{self, HUB_NAME, KeyedCertificate, Pin};
use nomadpaas_shared::wire::SILENCE;
use quinn::crypto::rustls::QuicClientConfig;
use quinn::{ClientConfig, Connection, ConnectionError, Endpoint, TransportConfig};
use tokio::net::lookup_host;
use tokio::time::timeout;

/// Time for QUIC to send its first packet three times.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(4);

pub struct Dialler {
    hubs: Vec<String>,
    config: ClientConfig,
}

#[derive(Clone)]
pub struct Line {
    endpoint: Endpoint,
    pub connection: Connection,
}

/// Something answered, and it is not the hub.
#[derive(Debug, thiserror::Error)]
#[error("it does not have the certificate that the join token names ({0})")]
pub struct NotTheHub(String);

impl Dialler {
    pub fn new(hubs: &[String], pin: Pin, own: Option<KeyedCertificate>) -> anyhow::Result<Self> {
        let mut transport = TransportConfig::default();
        transport.max_idle_timeout(Some(SILENCE.try_into()?));
        let mut config =
            ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls::client(pin, own)?)?));
        config.transport_config(Arc::new(transport));
        Ok(Self { hubs: hubs.to_vec(), config })
    }

    /// Tries each address of each hub in turn. Names are looked up afresh, as a hub may move.
    pub async fn dial(&self) -> anyhow::Result<Line> {
        let mut failure = anyhow!("the hub has no address");
        for hub in &self.hubs {
            let unreachable =
                |error: anyhow::Error| error.context(format!("cannot reach the hub at {hub}"));
            match lookup_host(hub).await {
                Ok(addresses) => {
                    for address in addresses {
                        match self.connect(address).await {
                            Ok(line) => return Ok(line),
                            Err(error) => failure = unreachable(error),
                        }
                    }
                }
                Err(error) => failure = unreachable(error.into()),
            }
        }
        Err(failure)
    }

    async fn connect(&self, address: std::net::SocketAddr) -> anyhow::Result<Line> {
        /// QUIC's range of error codes for TLS alerts.
        const TLS_ALERTS: std::ops::Range<u64> = 0x100..0x200;

        let local: IpAddr = match address.ip() {
            ip if ip.is_loopback() => ip,
            IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
            IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
        };
        let endpoint = Endpoint::client((local, 0).into())?;
        let connecting = endpoint.connect_with(self.config.clone(), address, HUB_NAME)?;
        match timeout(HANDSHAKE_TIMEOUT, connecting).await.ok().context("no answer over UDP")? {
            Ok(connection) => Ok(Line { endpoint, connection }),
            Err(ConnectionError::TransportError(error))
                if TLS_ALERTS.contains(&error.code.into()) =>
            {
                Err(NotTheHub(error.reason).into())
            }
            Err(error) => Err(error.into()),
        }
    }
}

impl Line {
    /// Returns once the hub has been told.
    pub async fn close(&self, reason: &str) {
        self.connection.close(0u32.into(), reason.as_bytes());
        self.endpoint.wait_idle().await;
    }
}
