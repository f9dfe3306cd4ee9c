//! The certificates that this node's proxies serve.

use std::convert::Infallible;
use std::future::pending;
use std::net::SocketAddr;
use std::sync::Arc;

use nomadpaas_shared::names::HostPattern;
use secrecy::SecretString;

use crate::Agent;

#[derive(Debug, Default)]
pub struct Certificates {
    /// `None` until they are known, which takes only this node's disk.
    pub served: Option<Vec<Arc<Certificate>>>,
    /// The server on loopback that answers `/.well-known/acme-challenge/`.
    pub responder: Option<SocketAddr>,
}

#[derive(Debug)]
pub struct Certificate {
    pub hosts: Vec<HostPattern>,
    /// PEM, the host's own certificate first.
    pub chain: String,
    /// PEM.
    pub key: SecretString,
}

/// Keeps [`Agent::certificates`] current.
pub async fn maintain(agent: &Agent) -> Infallible {
    agent.certificates.store(Certificates { served: Some(Vec::new()), responder: None });
    pending().await
}
