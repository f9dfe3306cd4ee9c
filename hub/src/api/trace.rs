//! Gives each request an id, finds where it came from, and logs and counts its answer.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use axum::extract::{ConnectInfo, MatchedPath, Request, State};
use axum::http::header::CACHE_CONTROL;
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use axum::middleware::Next;
use axum::response::Response;
use tracing::Instrument;
use uuid::Uuid;

use super::Middleware;
use crate::model::Origin;
use crate::model::settings::api::Network;
use crate::state::metrics;

pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

pub async fn trace(
    State(middleware): State<Arc<Middleware>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Response {
    let address = client(peer.ip(), request.headers(), &middleware.settings.load().trusted_proxies);
    let request_id = offered_id(request.headers()).unwrap_or_else(|| Uuid::new_v4().to_string());
    let header = HeaderValue::from_str(&request_id).expect("an id is plain ASCII");
    let span = tracing::error_span!("request", request_id);
    request.extensions_mut().insert(Origin { address, request_id });

    let (method, uri, started) = (request.method().clone(), request.uri().clone(), Instant::now());
    let route = request.extensions().get::<MatchedPath>().cloned();
    let mut response = next.run(request).instrument(span.clone()).await;
    let (status, took) = (response.status(), started.elapsed());
    metrics::answered(&method, route.as_ref().map(MatchedPath::as_str), status, took);
    let (path, code, seconds) = (uri.path(), status.as_u16(), took.as_secs_f64());
    // Only writes are logged at info. Anyone can cause the rest, and refusals are in the event log.
    if !method.is_safe() && (status.is_success() || status.is_server_error()) {
        tracing::info!(parent: &span, %method, path, status = code, seconds, %address, "answered");
    } else {
        tracing::debug!(parent: &span, %method, path, status = code, seconds, %address, "answered");
    }

    response.headers_mut().insert(REQUEST_ID, header);
    // A cache does not know that `X-API-Key` makes an answer private.
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

/// The caller's own id, if it is fit for a log.
fn offered_id(headers: &HeaderMap) -> Option<String> {
    let id = headers.get(REQUEST_ID)?.to_str().ok()?;
    let is_plain = id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c));
    (is_plain && (1..=64).contains(&id.len())).then(|| id.to_owned())
}

/// The client's address: the nearest hop that is not a trusted proxy. That hop could have made up
/// any earlier entry of `X-Forwarded-For`.
fn client(peer: IpAddr, headers: &HeaderMap, proxies: &[Network]) -> IpAddr {
    let lines = headers.get_all("x-forwarded-for").iter().rev();
    let mut hops = lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b',')).map(hop);
    let mut client = peer.to_canonical();
    while proxies.iter().any(|Network(network)| network.contains(&client))
        && let Some(Some(hop)) = hops.next()
    {
        client = hop.to_canonical();
    }
    client
}

fn hop(text: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(text).ok()?.trim();
    text.parse().or_else(|_| text.parse().map(|with_port: SocketAddr| with_port.ip())).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_trusted_proxy_is_believed() {
        let proxies = ["10.0.0.0/8", "::1"].map(|it| Network::try_from(it.to_owned()).unwrap());
        for (peer, lines, expected) in [
            ("192.0.2.1", &["192.0.2.9"][..], "192.0.2.1"),
            ("10.0.0.1", &[], "10.0.0.1"),
            ("10.0.0.1", &["192.0.2.66, 192.0.2.9, 10.0.0.2"], "192.0.2.9"),
            ("10.0.0.1", &["192.0.2.66", "192.0.2.9:4711"], "192.0.2.9"),
            ("10.0.0.1", &["192.0.2.66, unknown"], "10.0.0.1"),
            ("::ffff:10.0.0.1", &["é, 192.0.2.9"], "192.0.2.9"),
            ("::1", &["[2001:db8::7]:80"], "2001:db8::7"),
        ] {
            let mut headers = HeaderMap::new();
            for line in lines {
                headers
                    .append("x-forwarded-for", HeaderValue::from_bytes(line.as_bytes()).unwrap());
            }
            let found = client(peer.parse().unwrap(), &headers, &proxies);
            assert_eq!(found.to_string(), expected, "{peer} {lines:?}");
        }
    }
}
