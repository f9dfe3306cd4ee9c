//! How a component is reached, and how it reaches others.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{HealthCheck, Options, Probe, ProbeAction, UrlPath, is_default};
use crate::names::{AppId, AppName, ComponentName, EnvName, HostPattern, PortName, TenantName};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Port {
    pub name: PortName,
    /// What a container listens on. A plain process is given a free port instead.
    pub number: u16,
    #[serde(default, skip_serializing_if = "is_default")]
    pub protocol: Protocol,
    /// If set, the port gets no Consul service unless an ingress needs one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unlisted: bool,
    /// The port to take on the node, instead of any free one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_port: Option<u16>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
}

/// One route from the edge.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ingress {
    /// `None` until the hub chooses one, if the file named none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub host: Option<HostPattern>,
    pub path: PathMatch,
    /// The number of one of the component's TCP ports.
    pub port: u16,
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: Options,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum PathMatch {
    Prefix(UrlPath),
    Exact(UrlPath),
}

/// Membership of the service mesh, for the component's main port.
#[serde_with::apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Mesh {
    pub upstreams: Vec<Upstream>,
    /// Who may call it from outside its own environment.
    pub allow: Vec<Grant>,
}

/// A component to call through a local port. Tenant, environment and app default to the caller's.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Upstream {
    pub tenant: Option<TenantName>,
    pub env: Option<EnvName>,
    pub app: Option<AppName>,
    pub component: ComponentName,
    pub port: u16,
}

/// Permission for another environment's apps to call a component through the mesh.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    pub tenant: TenantName,
    /// Defaults to the environment with the same name as the component's own.
    pub env: Option<EnvName>,
    /// Every app, unless given.
    pub app: Option<AppName>,
}

impl Port {
    /// A listed port with the default name.
    pub fn new(number: u16, protocol: Protocol) -> Self {
        let name = PortName::numbered(number, protocol == Protocol::Udp);
        Self { name, number, protocol, unlisted: false, node_port: None }
    }
}

impl Ingress {
    /// The proxy's health check as a probe for Consul to repeat, with the check's path.
    pub fn probe(&self) -> Option<(&UrlPath, Probe)> {
        let HealthCheck { path, interval, timeout } = self.options.health_check.as_ref()?;
        let seconds = |it: &Duration| u32::try_from(it.as_secs()).unwrap_or(u32::MAX).max(1);
        let port = self.port;
        let action = if self.options.grpc {
            ProbeAction::Grpc { port, service: None }
        } else {
            let (path, headers) = (path.as_str().to_owned(), BTreeMap::new());
            ProbeAction::Http { port, path, https: false, headers }
        };
        let probe = Probe {
            action,
            initial_delay_seconds: 0,
            period_seconds: seconds(interval),
            timeout_seconds: seconds(timeout),
            success_threshold: 1,
            failure_threshold: 1,
        };
        Some((path, probe))
    }

    /// The route's URL, or `None` until it has a host.
    pub fn url(&self) -> Option<String> {
        let scheme = if self.options.tls.is_some() { "https" } else { "http" };
        Some(format!("{scheme}://{}{}", self.host.as_ref()?, self.path.path()))
    }
}

impl Upstream {
    /// The upstream's app, with the missing parts taken from `caller`.
    pub fn app_for(&self, caller: &AppId) -> AppId {
        AppId {
            tenant: self.tenant.as_ref().unwrap_or(&caller.tenant).clone(),
            env: self.env.as_ref().unwrap_or(&caller.env).clone(),
            name: self.app.as_ref().unwrap_or(&caller.name).clone(),
        }
    }
}

impl PathMatch {
    pub fn path(&self) -> &UrlPath {
        let (Self::Prefix(path) | Self::Exact(path)) = self;
        path
    }

    /// Whether it matches every path of its host.
    pub fn is_whole_host(&self) -> bool {
        matches!(self, Self::Prefix(path) if path.as_str() == "/")
    }

    /// Whether it matches a request for `path`. A prefix matches whole segments.
    pub fn matches(&self, path: &UrlPath) -> bool {
        let Self::Prefix(prefix) = self else { return self.path() == path };
        path.as_str().strip_prefix(prefix.as_str()).is_some_and(|rest| {
            rest.is_empty() || rest.starts_with('/') || prefix.as_str().ends_with('/')
        })
    }
}
