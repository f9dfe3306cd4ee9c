//! A component's Connect sidecar.

use std::num::NonZeroU16;

use serde::{Deserialize, Serialize};

use super::Target;
use super::spec::{Connect, MeshUpstream, Proxy, SidecarConfig, SidecarService, SidecarTask};
use crate::model::app::{ImageName, Mesh, Port, Upstream};
use crate::names::ServiceName;

/// What Consul appends to a service's name for its sidecar.
const SIDECAR_SUFFIX: &str = "-sidecar-proxy";

/// The program that a cluster runs as sidecar.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "proxy", rename_all = "lowercase", rename_all_fields = "camelCase")]
#[serde(deny_unknown_fields)]
pub enum Sidecar {
    /// Envoy, in the image that Nomad chooses.
    // The braces make serde refuse an unknown key.
    Envoy {},
    /// `consul connect proxy`, which HashiCorp meant for development. It calls Consul's plain HTTP
    /// API at the node's address, so Consul's ACLs must be on.
    Builtin {
        /// An image that has `consul`, such as `hashicorp/consul:1.21`. Only `builtin` takes this
        /// key, and requires it.
        image: ImageName,
        /// The port of Consul's HTTP API, which the firewall opens to meshed containers. Only
        /// `builtin` takes this key. Default: `8500`.
        #[serde(default = "default_consul_port")]
        consul_port: NonZeroU16,
    },
}

fn default_consul_port() -> NonZeroU16 {
    const { NonZeroU16::new(8500).expect("it is not zero") }
}

impl Default for Sidecar {
    fn default() -> Self {
        Self::Envoy {}
    }
}

impl Sidecar {
    /// The Consul port that the sidecar must reach on its node. Envoy uses a socket file instead.
    pub fn consul_port(&self) -> Option<NonZeroU16> {
        match self {
            Self::Envoy {} => None,
            Self::Builtin { consul_port, .. } => Some(*consul_port),
        }
    }
}

/// The name of the Consul service for the sidecars of `service`.
pub fn sidecar_of(service: &str) -> String {
    format!("{service}{SIDECAR_SUFFIX}")
}

pub(super) fn connect(
    target: &Target,
    service: &ServiceName,
    mesh: &Mesh,
    port: Option<&Port>,
) -> Connect {
    let upstream = |it: &Upstream| MeshUpstream {
        destination_name: it.app_for(target.app).service(&it.component, None),
        local_bind_port: it.port,
    };
    let proxy = Proxy {
        local_service_port: port.map(|port| port.number),
        upstreams: mesh.upstreams.iter().map(upstream).collect(),
    };
    let sidecar_task = match target.sidecar {
        Sidecar::Envoy {} => None,
        Sidecar::Builtin { image, consul_port } => Some(SidecarTask {
            config: SidecarConfig {
                image: image.clone(),
                // The official image's entry point switches to a user who cannot read the token.
                entrypoint: ["consul", "connect", "proxy"],
                args: builtin_arguments(service, &proxy, *consul_port),
            },
        }),
    };
    let sidecar_service = SidecarService {
        // Without tags, the sidecar would inherit the service's, and define each route again.
        tags: ["traefik.enable=false"],
        // A component with no port only makes calls, so its proxy need not listen.
        disable_default_tcp_check: port.is_none(),
        proxy,
    };
    Connect { sidecar_service, sidecar_task }
}

/// The arguments of `consul connect proxy`. With `-sidecar-for` it would read all this from Consul,
/// but would then bind the node's address, which an allocation does not have.
fn builtin_arguments(service: &ServiceName, proxy: &Proxy, consul_port: NonZeroU16) -> Vec<String> {
    let mut arguments = vec![
        format!("-http-addr=${{attr.unique.network.ip-address}}:{consul_port}"),
        "-token-file=${NOMAD_SECRETS_DIR}/si_token".to_owned(),
        format!("-service={service}"),
    ];
    if let Some(port) = proxy.local_service_port {
        let label = service.as_str().replace('-', "_");
        arguments.push(format!("-service-addr=127.0.0.1:{port}"));
        arguments.push(format!("-listen=0.0.0.0:${{NOMAD_PORT_connect_proxy_{label}}}"));
    }
    let upstreams = proxy.upstreams.iter();
    arguments.extend(
        upstreams.map(|it| format!("-upstream={}:{}", it.destination_name, it.local_bind_port)),
    );
    arguments
}
