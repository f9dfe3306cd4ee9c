//! The edge as a client of the service mesh.

use std::sync::Arc;

use secrecy::SecretString;

/// How a proxy that can join the mesh reaches a component that is in it.
#[derive(Debug, Clone, PartialEq)]
pub struct Tunnel {
    /// Replaces the route's own backends. Each is `host:port`.
    pub backends: Arc<[String]>,
    /// `None` if the backends are not sidecars, and so take plain connections.
    pub peer: Option<Peer>,
}

/// The two ends of mutual TLS: the service whose sidecars answer, and the edge as their client.
#[derive(Debug, Clone, PartialEq)]
pub struct Peer {
    pub service: String,
    pub client: Arc<MeshClient>,
}

/// The edge's identity in the mesh. The certificates and the key are PEM.
#[derive(Debug)]
pub struct MeshClient {
    pub chain: String,
    pub key: SecretString,
    pub roots: Vec<String>,
    /// A service's SPIFFE ID is this prefix followed by the service's name.
    pub id_prefix: String,
}

/// Compares only the certificates, which determine the key and the ID.
impl PartialEq for MeshClient {
    fn eq(&self, other: &Self) -> bool {
        self.chain == other.chain && self.roots == other.roots
    }
}
