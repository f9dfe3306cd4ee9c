//! Opens a QUIC connection to one of the hub's addresses.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use chrono::Utc;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use nomadpaas_shared::tls::{self, Anchor, KeyedCertificate};
use nomadpaas_shared::wire::{DIAL_TIMEOUT, IDLE_TIMEOUT};
use quinn::crypto::rustls::QuicClientConfig;
use quinn::{
    AckFrequencyConfig, ClientConfig, Connection, ConnectionError, Endpoint, TransportConfig,
};
use rustls::pki_types::CertificateDer;
use tokio::net::lookup_host;
use tokio::time::{sleep, timeout};
use uuid::Uuid;

/// How long an attempt on one address runs before the next address is tried in parallel.
const HEAD_START: Duration = Duration::from_millis(300);

pub struct Dialler {
    hubs: Vec<String>,
    name: String,
    config: ClientConfig,
    pub certificate: Option<CertificateDer<'static>>,
    /// A UDP socket to use, in place of a new one for each attempt.
    pub shared: Option<Endpoint>,
}

#[derive(Clone)]
pub struct HubConnection {
    /// The connection's own socket. `None` if it uses a shared one.
    endpoint: Option<Endpoint>,
    pub connection: Connection,
}

/// A server answered, but its certificate is not the hub's.
#[derive(Debug, thiserror::Error)]
#[error(
    "the server there does not have the certificate that the join token names ({0}); check that \
     the address leads to the hub that made the token"
)]
pub struct NotTheHub(String);

impl Dialler {
    pub fn new(
        hubs: &[String],
        anchor: Anchor,
        own: Option<KeyedCertificate>,
    ) -> anyhow::Result<Self> {
        // Ask the hub to acknowledge at once. Delaying that would wake it twice for each heartbeat.
        let mut at_once = AckFrequencyConfig::default();
        at_once.ack_eliciting_threshold(0u32.into());
        let mut transport = TransportConfig::default();
        transport
            .max_idle_timeout(Some(IDLE_TIMEOUT.try_into()?))
            .mtu_discovery_config(None)
            .ack_frequency_config(Some(at_once));
        let certificate = own.as_ref().map(|own| own.certificate.clone());
        let mut config =
            ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls::client(anchor.pin, own)?)?));
        config.transport_config(Arc::new(transport));
        let name = anchor.epoch.hub_name();
        Ok(Self { hubs: hubs.to_vec(), name, config, certificate, shared: None })
    }

    /// Connects to one of the hub's addresses. DNS is asked each time, since a hub may move.
    pub async fn dial(&self) -> anyhow::Result<HubConnection> {
        race(self.hubs.iter().map(async |hub| {
            let attempt = async { race(lookup_host(hub).await?.map(|it| self.connect(it))).await };
            attempt.await.with_context(|| format!("cannot reach the hub at {hub}"))
        }))
        .await
    }

    async fn connect(&self, address: std::net::SocketAddr) -> anyhow::Result<HubConnection> {
        /// QUIC's range of error codes for TLS alerts.
        const TLS_ALERTS: std::ops::Range<u64> = 0x100..0x200;
        /// `certificate_expired`, which also stands for one that is not valid yet.
        const OUT_OF_DATE: u64 = TLS_ALERTS.start + 45;

        let local: IpAddr = match address.ip() {
            ip if ip.is_loopback() => ip,
            IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
            IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
        };
        let endpoint =
            self.shared.clone().map_or_else(|| Endpoint::client((local, 0).into()), Ok)?;
        let connecting = endpoint.connect_with(self.config.clone(), address, &self.name)?;
        match timeout(DIAL_TIMEOUT, connecting).await.ok().context(
            "no answer over UDP; check that the hub is running and that no firewall blocks the \
             port",
        )? {
            Ok(connection) => Ok(HubConnection {
                endpoint: self.shared.is_none().then_some(endpoint),
                connection,
            }),
            // The hub's certificate is always valid by the hub's clock, so the clocks must differ.
            Err(ConnectionError::TransportError(error)) if u64::from(error.code) == OUT_OF_DATE => {
                let today = Utc::now().date_naive();
                bail!(
                    "the hub's clock and this node's, which says {today}, are more than a day \
                     apart; correct the one that is wrong"
                )
            }
            Err(ConnectionError::TransportError(error))
                if TLS_ALERTS.contains(&error.code.into()) =>
            {
                Err(NotTheHub(error.reason).into())
            }
            Err(error) => Err(error.into()),
        }
    }
}

/// Returns the first attempt that succeeds, or the last failure. Attempts start in a random order,
/// [`HEAD_START`] apart, so that a fleet spreads over the hub's replicas and no agent waits long
/// for a dead one.
async fn race<T>(
    attempts: impl Iterator<Item = impl Future<Output = anyhow::Result<T>>>,
) -> anyhow::Result<T> {
    let mut attempts: Vec<_> = attempts.collect();
    attempts.sort_by_cached_key(|_| Uuid::new_v4());
    let (mut running, mut failure) = (FuturesUnordered::new(), anyhow!("the hub has no address"));
    loop {
        running.extend(attempts.pop());
        tokio::select! {
            outcome = running.next() => match outcome {
                Some(Ok(winner)) => return Ok(winner),
                Some(Err(error)) => failure = error,
                None => return Err(failure),
            },
            () = sleep(HEAD_START), if !attempts.is_empty() => {}
        }
    }
}

impl HubConnection {
    /// Closes the connection, and waits until the hub has been told.
    pub async fn close(&self, reason: &str) {
        self.connection.close(0u32.into(), reason.as_bytes());
        if let Some(endpoint) = &self.endpoint {
            endpoint.wait_idle().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use nomadpaas_shared::tls::{Epoch, Issuers, Pin};
    use quinn::crypto::rustls::QuicServerConfig;
    use rcgen::{CertificateParams, CertifiedIssuer, KeyPair};
    use rustls::pki_types::UnixTime;
    use rustls::sign::SingleCertAndKey;

    use super::*;

    #[derive(Debug)]
    struct NoAgents;

    impl Issuers for NoAgents {
        fn claimed_by(
            &self,
            _: &CertificateDer<'_>,
        ) -> Option<(CertificateDer<'static>, UnixTime)> {
            None
        }
    }

    /// Dials a hub whose clock says `now`, and whose certificate lasts for seconds.
    async fn dial_hub_at(now: SystemTime) -> anyhow::Result<()> {
        let ca = CertifiedIssuer::self_signed(CertificateParams::default(), KeyPair::generate()?)?;
        let key = KeyPair::generate()?;
        let mut params = CertificateParams::new([Epoch::FIRST.hub_name()])?;
        params.not_before = (now - tls::CLOCK_SKEW).into();
        params.not_after = (now + Duration::from_secs(3)).into();
        let certificate = params.signed_by(&key, &ca)?.into();
        let own = KeyedCertificate { certificate, key: key.into() }.under(ca.der().clone())?;
        let server = tls::server(Arc::new(SingleCertAndKey::from(own)), Arc::new(NoAgents))?;
        let server =
            quinn::ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(server)?));
        let hub = Endpoint::server(server, (Ipv4Addr::LOCALHOST, 0).into())?;

        let anchor = Anchor { epoch: Epoch::FIRST, pin: Pin::of_certificate(ca.der())? };
        let dialler = Dialler::new(&[hub.local_addr()?.to_string()], anchor, None)?;
        let accepting = async { Some(hub.accept().await?.await) };
        tokio::join!(dialler.dial(), accepting).0.map(drop)
    }

    #[tokio::test]
    async fn each_live_address_gets_its_share_and_a_dead_one_is_not_waited_for() {
        let attempt = async |address| {
            if address == "dead" {
                std::future::pending::<()>().await;
            }
            Ok(address)
        };
        let races = (0..64).map(|_| race(["dead", "a", "b"].into_iter().map(attempt)));
        let winners = futures_util::future::try_join_all(races).await.unwrap();
        assert!(winners.contains(&"a") && winners.contains(&"b"), "{winners:?}");
    }

    #[tokio::test]
    async fn clocks_may_be_hours_apart_and_past_that_the_agent_says_so_and_keeps_trying() {
        let (now, hours) = (SystemTime::now(), Duration::from_hours);
        for hub in [now - hours(23), now + hours(23)] {
            dial_hub_at(hub).await.unwrap();
        }
        for hub in [now - hours(25), now + hours(25)] {
            let error = dial_hub_at(hub).await.unwrap_err();
            assert!(format!("{error:#}").contains("more than a day apart"), "{error:#}");
            assert!(!error.is::<NotTheHub>());
        }
    }
}
