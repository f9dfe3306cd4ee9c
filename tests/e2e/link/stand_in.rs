//! An agent played by the test over real QUIC, for what the real one never does: to keep a copy of
//! its key, to speak of other clusters, or to stop halfway through an exchange.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use nomadpaas_shared::model::Blob;
use nomadpaas_shared::model::signed::Verified;
use nomadpaas_shared::tls::{self, Anchor, KeyedCertificate};
use nomadpaas_shared::wire::trust::{Installed, Issued, TrustCommand};
use nomadpaas_shared::wire::{
    self, Command, Credentials, Enrol, EnrolReply, JoinToken, LeaveReply, Open, Reader, Receipt,
    Report, Welcome, Writer,
};
use quinn::crypto::rustls::QuicClientConfig;
use quinn::{ClientConfig, Connection, ConnectionError, Endpoint, RecvStream, SendStream};
use rcgen::{CertificateParams, KeyPair};
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

type Stream = (Writer<SendStream>, Reader<RecvStream>);

/// The state that a real agent would keep in its data directory.
#[derive(Clone)]
pub struct StandIn {
    pub hub: SocketAddr,
    pub key: Arc<KeyPair>,
    pub issued: Issued,
    pub credentials: Credentials,
    pub version: &'static str,
    recovery_data: Option<Blob>,
}

pub struct Session {
    connection: Connection,
    pub sync: Stream,
    pub journal: Stream,
    reports: tokio::sync::mpsc::Sender<Report>,
    _heartbeat: JoinSet<Result<()>>,
    _trust: Stream,
}

impl StandIn {
    pub async fn join(token: &JoinToken, node: &str) -> Result<Self> {
        Self::join_with(token, node, Arc::new(KeyPair::generate()?)).await
    }

    pub async fn join_with(token: &JoinToken, node: &str, key: Arc<KeyPair>) -> Result<Self> {
        let (hub, secret) = (token.hubs[0].parse()?, token.secret.clone());
        let connection = dial(hub, token.anchor, None).await?;
        let enrol = Enrol {
            secret,
            node: node.parse()?,
            request: request(&key)?,
            capability: wire::CAPABILITY,
        };
        let (_requests, mut answers) = open(&connection, &Open::Enrol(enrol)).await?;
        match answers.receive().await? {
            EnrolReply::Granted(issued, credentials) => {
                Ok(Self { hub, key, issued, credentials, version: "stand-in", recovery_data: None })
            }
            EnrolReply::Refused(reason) => bail!(reason),
        }
    }

    async fn dial(&self) -> Result<Connection> {
        let certificate = self.issued.certificate.0.clone().into();
        let key = KeyPair::try_from(self.key.serialize_der())?.into();
        let own = KeyedCertificate { certificate, key };
        dial(self.hub, self.issued.anchor, Some(own)).await
    }

    pub async fn leave(&self) -> Result<LeaveReply> {
        let connection = self.dial().await?;
        let (_requests, mut answers) = open(&connection, &Open::Leave).await?;
        Ok(answers.receive().await?)
    }

    /// Returns once the hub has welcomed it, and has no more orders for now.
    pub async fn connect(&mut self) -> Result<Session> {
        let connection = self.dial().await?;
        let greeted = self.greet(connection.clone()).await;
        greeted.map_err(|error| match connection.close_reason() {
            Some(reason) => error.context(reason),
            None => error,
        })
    }

    /// Tries to connect, and returns the reason why the hub refuses.
    pub async fn refusal(&mut self) -> Result<String> {
        Ok(format!("{:#}", self.connect().await.err().context("the hub let it in")?))
    }

    async fn greet(&mut self, connection: Connection) -> Result<Session> {
        let hello = json!({"capability": wire::CAPABILITY, "version": self.version, "digest": {}});
        let mut sync = open(&connection, &Open::Sync(serde_json::from_value(hello)?)).await?;
        let (mut status, _) = open(&connection, &Open::Status).await?;
        let mut trust = open(&connection, &Open::Trust(self.recovery_data.clone())).await?;
        let journal = open(&connection, &Open::Journal).await?;
        self.obey(&mut trust).await?;
        let Welcome { .. } = sync.1.receive().await?;

        let (reports, mut queued) = tokio::sync::mpsc::channel(1);
        let mut heartbeat = JoinSet::new();
        heartbeat.spawn(async move {
            loop {
                let report = tokio::select! {
                    Some(report) = queued.recv() => report,
                    () = sleep(wire::HEARTBEAT) => Report::default(),
                };
                status.send(&report).await?;
            }
        });
        Ok(Session { connection, sync, journal, reports, _heartbeat: heartbeat, _trust: trust })
    }

    /// Carries out the hub's orders on the trust stream, until the message with the time that ends
    /// each round.
    async fn obey(&mut self, (replies, orders): &mut Stream) -> Result<()> {
        let mut key = Arc::clone(&self.key);
        loop {
            match orders.receive().await? {
                TrustCommand::Request { rekey } => {
                    if rekey {
                        key = Arc::new(KeyPair::generate()?);
                    }
                    replies.send(&request(&key)?).await?;
                }
                TrustCommand::Install(issued) => {
                    (self.key, self.issued) = (Arc::clone(&key), issued);
                    replies.send(&Installed::Ok(())).await?;
                }
                TrustCommand::RecoveryData(recovery_data) => {
                    self.recovery_data = Some(recovery_data);
                }
                TrustCommand::Keys(keys) => {
                    self.credentials.data_key.add(keys.data_keys);
                    self.credentials.intent_key.successors = keys.intent_keys;
                    replies.send(&()).await?;
                }
                TrustCommand::Time(_) => return Ok(()),
            }
        }
    }

    /// Receives and acknowledges intents until the hub says that the agent is in sync.
    pub async fn intents(&self, session: &mut Session) -> Result<Vec<Verified>> {
        let (replies, commands) = &mut session.sync;
        let mut cached = Vec::new();
        loop {
            match commands.receive().await? {
                Command::Store(envelopes) => {
                    let mut receipts = Vec::new();
                    for envelope in envelopes {
                        let intent = self.credentials.intent_key.verify(envelope)?;
                        receipts.push(Receipt::Stored(intent.version));
                        cached.push(intent);
                    }
                    replies.send(&receipts).await?;
                }
                Command::Metadata(_) => replies.send(&()).await?,
                Command::InSync => return Ok(cached),
                Command::Fetch(key) => bail!("the hub asked for {key}"),
            }
        }
    }
}

impl Session {
    pub async fn report(&self, report: Report) -> Result<()> {
        Ok(self.reports.send(report).await?)
    }

    pub fn is_open(&self) -> bool {
        self.connection.close_reason().is_none()
    }

    /// Waits for the hub to turn it away, and returns the reason given.
    pub async fn cut_off(&self) -> Result<String> {
        let closed = timeout(Duration::from_secs(30), self.connection.closed()).await;
        let ConnectionError::ApplicationClosed(close) = closed.context("still connected")? else {
            bail!("lost rather than closed");
        };
        ensure!(close.error_code == wire::REFUSED.into(), "{close}");
        Ok(String::from_utf8_lossy(&close.reason).into_owned())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.connection.close(0u32.into(), b"");
    }
}

async fn dial(
    hub: SocketAddr,
    anchor: Anchor,
    own: Option<KeyedCertificate>,
) -> Result<Connection> {
    let config =
        ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls::client(anchor.pin, own)?)?));
    let endpoint = Endpoint::client((Ipv4Addr::UNSPECIFIED, 0).into())?;
    Ok(endpoint.connect_with(config, hub, &anchor.epoch.hub_name())?.await?)
}

/// The certificate that the hub shows to a new connection.
pub async fn hub_certificate(token: &JoinToken) -> Result<Vec<u8>> {
    let connection = dial(token.hubs[0].parse()?, token.anchor, None).await?;
    let chain = connection.peer_identity().context("no certificate")?;
    let chain = chain.downcast_ref::<Vec<quinn::rustls::pki_types::CertificateDer<'static>>>();
    Ok(chain.context("not TLS")?[0].to_vec())
}

async fn open(connection: &Connection, first: &Open) -> Result<Stream> {
    let (send, receive) = connection.open_bi().await?;
    let mut writer = Writer::new(send);
    writer.send(first).await?;
    Ok((writer, Reader::new(receive)))
}

fn request(key: &KeyPair) -> Result<Blob> {
    Ok(CertificateParams::default().serialize_request(key)?.der().as_ref().into())
}
