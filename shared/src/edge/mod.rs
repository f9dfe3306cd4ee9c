//! HTTP routes for the edge, the reverse proxy on a cluster's nodes.
//!
//! Start at [`Route`], which is the same for every proxy; [`traefik`] renders it. This module uses
//! `model` and `names`.
//!
//! An app's route comes from its intent, and only its backends come from Consul's catalog. So an
//! app with no healthy instance keeps its route, and its requests fail instead of reaching another
//! app.

pub mod traefik;

use std::sync::Arc;

use secrecy::SecretString;
use serde::Serialize;
use uuid::Uuid;

use crate::model::app::{Component, Ingress, Options, PathMatch};
use crate::model::chain::{ChainSettings, CircuitBreaker, RateLimit, SecurityHeaders, TenantChain};
use crate::model::tenant::Tenant;
use crate::names::{AppId, EnvId, HostPattern, Namespace};

#[derive(Debug, Clone, PartialEq)]
pub struct Route {
    /// Unique in the cluster, and made of letters, digits, hyphens and underscores.
    pub name: String,
    pub host: HostPattern,
    pub path: PathMatch,
    pub options: Options,
    /// Each is `host:port`.
    pub backends: Arc<[String]>,
    /// The tenant's middleware. `None` for the route of an unmanaged service.
    pub chain: Option<Arc<Chain>>,
    /// The way in through the mesh. Only Traefik uses it: Caddy cannot check a sidecar's identity.
    pub tunnel: Option<Box<Tunnel>>,
}

/// The middleware chain before every route of one environment: rate limit, headers and breaker.
///
/// It is serialized only for a job's fingerprint, with the values of
/// [`TenantChain::fingerprinted`]. Those may be outdated, so routes go by [`Self::settings`].
/// Changing the serialized names or their order would register every routed job again.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Chain {
    #[serde(rename = "rate_limit")]
    hashed_limit: RateLimit,
    /// `None` only where a job is rendered without a hub.
    pub tenant_id: Option<Uuid>,
    pub namespace: Namespace,
    #[serde(rename = "security_headers")]
    hashed_headers: SecurityHeaders,
    #[serde(rename = "circuit_breaker")]
    hashed_breaker: CircuitBreaker,
    #[serde(skip)]
    settings: ChainSettings,
}

impl Route {
    /// The route for the component's ingress at `index`. `None` if no hub has given it a host.
    pub fn of_ingress(
        (app, component, index): (&AppId, &Component, usize),
        chain: &Arc<Chain>,
        backends: Arc<[String]>,
    ) -> Option<Self> {
        let Ingress { host, path, options, .. } = component.ingresses.get(index)?.clone();
        let (name, chain) = (app.route(&component.name, index), Some(Arc::clone(chain)));
        Some(Self { name, host: host?, path, options, backends, chain, tunnel: None })
    }

    /// The backends for a proxy that can join the mesh: the tunnel's, or else the route's own.
    pub fn tunnelled_backends(&self) -> &[String] {
        self.tunnel.as_ref().map_or(&self.backends, |tunnel| &tunnel.backends)
    }

    pub fn peer(&self) -> Option<&Peer> {
        self.tunnel.as_ref()?.peer.as_ref()
    }

    /// Whether Traefik tries another backend when it cannot reach one.
    pub fn is_retried(&self) -> bool {
        self.chain.is_some() && self.tunnelled_backends().len() > 1
    }

    /// Of two routes that match a request, the one with the higher rank gets it: a named host
    /// before a wildcard, then the longer path, then the exact one. It is from 1 to below
    /// [`Self::RANKS`].
    pub fn rank(&self) -> usize {
        let half = Self::RANKS / 2;
        let path = 2 * self.path.path().as_str().len()
            + usize::from(matches!(self.path, PathMatch::Exact(_)));
        path.min(half - 1) + if matches!(self.host, HostPattern::Exact(_)) { half } else { 0 }
    }

    pub const RANKS: usize = 20_000;
}

impl Chain {
    const IDENTITY_HEADERS: [&str; 3] = ["X-Tenant-ID", "X-Tenant-Namespace", "X-Forwarded-By"];

    /// With no tenant, the chain has the defaults.
    pub fn new(env: &EnvId, tenant: Option<&Tenant>) -> Self {
        let chain = tenant.map_or_else(TenantChain::upgraded_defaults, |it| it.chain);
        let hashed = chain.fingerprinted();
        Self {
            hashed_limit: hashed.rate_limit,
            tenant_id: tenant.map(|it| it.id),
            namespace: env.namespace(),
            hashed_headers: hashed.security_headers,
            hashed_breaker: hashed.circuit_breaker,
            settings: chain.settings,
        }
    }

    /// The tenant's settings, which an ingress may [replace](Options::over).
    pub fn settings(&self) -> ChainSettings {
        self.settings
    }

    /// The request headers that the edge sets, whatever the client sent. An empty one is removed.
    pub fn identity(&self) -> impl Iterator<Item = (&'static str, String)> {
        let id = self.tenant_id.map(|id| id.to_string()).unwrap_or_default();
        Self::IDENTITY_HEADERS.into_iter().zip([
            id,
            self.namespace.to_string(),
            "nomadpaas".to_owned(),
        ])
    }

    /// Other spellings of the identity headers, which the edge removes. CGI-style servers treat
    /// `-`, `_` and `.` alike, so a client could otherwise forge `X-Tenant-ID` as `X_Tenant_ID`.
    pub fn spoofable_headers() -> impl Iterator<Item = String> {
        const SEPARATORS: [char; 3] = ['-', '_', '.'];
        Self::IDENTITY_HEADERS.into_iter().flat_map(|header| {
            let (second, third) = header["X-".len()..].split_once('-').expect("it has three words");
            let spellings =
                SEPARATORS.map(|a| SEPARATORS.map(|b| format!("X{a}{second}{b}{third}")));
            spellings.into_iter().flatten().filter(move |spelling| spelling != header)
        })
    }
}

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
