//! Mutual TLS from Traefik to a service's sidecars.

use secrecy::ExposeSecret;
use serde::Serialize;

use crate::edge::Peer;
use crate::model::app::Options;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Transport<'a> {
    server_name: &'a str,
    /// A sidecar's certificate names no host. With `peerCertURI`, Traefik still checks the chain.
    insecure_skip_verify: bool,
    #[serde(rename = "peerCertURI")]
    peer_cert_uri: String,
    #[serde(rename = "rootCAs")]
    root_cas: &'a [String],
    certificates: [KeyPair<'a>; 1],
    /// Consul's proxy offers HTTP/2 whatever the app behind it speaks.
    #[serde(rename = "disableHTTP2")]
    disable_http2: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct KeyPair<'a> {
    cert_file: &'a str,
    key_file: &'a str,
}

impl<'a> Transport<'a> {
    pub(super) fn new(Peer { service, client }: &'a Peer, options: &Options) -> Self {
        Self {
            server_name: service,
            insecure_skip_verify: true,
            peer_cert_uri: format!("{}{service}", client.id_prefix),
            root_cas: &client.roots,
            certificates: [KeyPair {
                cert_file: &client.chain,
                key_file: client.key.expose_secret(),
            }],
            disable_http2: !options.grpc,
        }
    }
}
