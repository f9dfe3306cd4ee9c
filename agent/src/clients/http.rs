//! What the clients share: requests with a deadline, and one classification of failures.

use std::error::Error;
use std::fmt::Display;
use std::io;
use std::time::{Duration, Instant};

use anyhow::Context;
use arc_swap::ArcSwap;
use nomadpaas_daemon::{Sources, watchdog};
use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder, Method, RequestBuilder, Response, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Result;
use super::call::Call;
use super::environment::{self, ConnectionInfo, ConnectionSources, EnvVars};
use crate::model::error::{ApiError, Fault, Outage};
use crate::model::metrics;
use crate::model::settings::Access;

/// A request's deadline. A server with no leader can hold a request for 7 s before it fails it.
pub const TIMEOUT: Duration = Duration::from_secs(10);

/// Short, because Nomad, Consul and Vault are on this node or near it.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Http {
    server: &'static str,
    target: ArcSwap<Target>,
    #[cfg(feature = "simulation")]
    transport: Option<Transport>,
}

struct Target {
    base: Url,
    /// Holds the token and the certificates.
    client: Client,
    /// `None` for a server that is not configured by environment variables.
    info: Option<ConnectionInfo>,
}

impl Http {
    /// A client for an API under `/v1`, configured by the same variables as the server's own CLI.
    pub fn find(vars: &EnvVars, file: &Access, sources: &mut Sources) -> anyhow::Result<Self> {
        let connection = ConnectionSources { vars, env: &environment::process, file };
        let (mut base, client) = connection.configure(sources, client_builder())?;
        base.set_path(&format!("{}/v1", base.path().trim_end_matches('/')));
        Self::new(vars.server, base, client, Some(connection.info()))
    }

    /// For an API with no TLS and no token, at `host:port` or `unix//path`.
    pub fn plain(server: &'static str, address: &str) -> anyhow::Result<Self> {
        let client = client_builder().tls_certs_only([]);
        let (host, client) = match address.strip_prefix("unix/") {
            Some(socket) => ("127.0.0.1", client.unix_socket(socket)),
            None => (address.trim_start_matches("http://").trim_end_matches('/'), client),
        };
        let base = Url::parse(&format!("http://{host}")).ok().filter(|url| url.path() == "/");
        let base = base.with_context(|| format!("{address:?} is not host:port or unix//path"))?;
        Self::new(server, base, client, None)
    }

    fn new(
        server: &'static str,
        base: Url,
        client: ClientBuilder,
        info: Option<ConnectionInfo>,
    ) -> anyhow::Result<Self> {
        let client =
            client.build().with_context(|| format!("cannot make a client for {server}"))?;
        Ok(Self {
            server,
            target: ArcSwap::from_pointee(Target { base, client, info }),
            #[cfg(feature = "simulation")]
            transport: None,
        })
    }

    #[cfg(feature = "simulation")]
    pub fn simulated(server: &'static str, transport: Transport) -> anyhow::Result<Self> {
        let http = Self::new(
            server,
            "http://simulated/v1".parse()?,
            client_builder().tls_certs_only([]),
            None,
        )?;
        Ok(Self { transport: Some(transport), ..http })
    }

    /// Takes the address, token and certificates of `other`. Requests in flight carry on.
    pub fn replace(&self, other: &Self) {
        self.target.store(other.target.load_full());
    }

    pub fn info(&self) -> Option<ConnectionInfo> {
        self.target.load().info.clone()
    }

    /// A request for the path with these segments. Each is escaped, so that a name stays one name.
    pub fn request<'a>(&self, method: Method, path: impl IntoIterator<Item = &'a str>) -> Call<'_> {
        self.without_timeout(method, path).timeout(TIMEOUT)
    }

    pub fn get<'a>(&self, path: impl IntoIterator<Item = &'a str>) -> Call<'_> {
        self.request(Method::GET, path)
    }

    pub fn without_timeout<'a>(
        &self,
        method: Method,
        path: impl IntoIterator<Item = &'a str>,
    ) -> Call<'_> {
        let target = self.target.load();
        let mut url = target.base.clone();
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(path);
        Call { http: self, request: target.client.request(method, url) }
    }

    /// A `GET` for a path that is served next to `/v1`, and not under it.
    pub fn get_outside_v1(&self, path: &[&str]) -> Call<'_> {
        let target = self.target.load();
        let mut url = target.base.clone();
        url.path_segments_mut().expect("an HTTP URL has a path").pop().extend(path);
        Call { http: self, request: target.client.get(url).timeout(TIMEOUT) }
    }

    pub(super) async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let (client, request) = request.build_split();
        let request = request.map_err(|error| self.unreachable(&error))?;
        #[cfg(feature = "simulation")]
        if let Some(transport) = &self.transport {
            return transport(request).await.map_err(|error| self.unreachable(&error));
        }
        // Time only ordinary requests. Blocking queries and streams are slow by design.
        let started = request.timeout().is_some_and(|it| *it <= TIMEOUT).then(Instant::now);
        let answer = client.execute(request).await;
        watchdog::progress();
        let status = answer.as_ref().ok().map(Response::status);
        metrics::count_call(self.server, status, started.map(|it| it.elapsed()));
        answer.map_err(|error| self.unreachable(&error))
    }

    /// Turns a response that is not a success into an error.
    pub async fn check(&self, response: Response) -> Result<Response> {
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let request = response.url().path().to_owned();
        let text = response.text().await.map_err(|error| self.unreachable(&error))?;
        let reason = reason_in(&text);
        Err(self.error(match status.as_u16() {
            401 | 403 => Fault::Denied { request, reason },
            429 | 502..=504 => Fault::Unreachable(Outage::Server, format!("{status} {reason}")),
            500 if is_outage(&reason) => Fault::Unreachable(Outage::Server, reason),
            _ => Fault::Refused { request, status, reason },
        }))
    }

    pub async fn read<T: DeserializeOwned>(&self, response: Response) -> Result<T> {
        let bytes = response.bytes().await.map_err(|error| self.unreachable(&error))?;
        serde_json::from_slice(&bytes).map_err(|error| self.unreadable(error))
    }

    /// Reads the part of the body at the JSON pointer. A missing part is an error, and never read
    /// as empty.
    pub async fn read_at<T: DeserializeOwned>(&self, response: Response, at: &str) -> Result<T> {
        let part = self.read::<Value>(response).await?.pointer_mut(at).map(Value::take);
        let part = part.ok_or_else(|| self.unreadable(format!("it has nothing at {at}")))?;
        serde_json::from_value(part).map_err(|error| self.unreadable(format!("{error} at {at}")))
    }

    /// An error for a failed connection. It has only the root cause, as the rest repeats the URL.
    pub fn unreachable(&self, error: &(dyn Error + 'static)) -> ApiError {
        let cause =
            std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
        let origin = self.target.load().base.origin().ascii_serialization();
        self.error(if is_tls_failure(error) {
            Fault::Unreachable(Outage::Tls, format!("TLS failed: {cause} ({origin})"))
        } else {
            Fault::Unreachable(Outage::Connection, format!("{cause} ({origin})"))
        })
    }

    pub fn unreadable(&self, cause: impl Display) -> ApiError {
        self.error(Fault::Unreadable(cause.to_string()))
    }

    pub fn error(&self, fault: Fault) -> ApiError {
        ApiError { server: self.server, fault }
    }
}

/// Uses no proxy and follows no redirect, so that a token reaches this server and no other.
fn client_builder() -> ClientBuilder {
    Client::builder().no_proxy().redirect(Policy::none()).connect_timeout(CONNECT_TIMEOUT)
}

/// The body of a failed request, on one line. Vault wraps its messages in JSON.
fn reason_in(body: &str) -> String {
    #[derive(Deserialize)]
    struct Wrapped {
        errors: Vec<String>,
    }
    let wrapped = serde_json::from_str::<Wrapped>(body).ok().filter(|it| !it.errors.is_empty());
    let text = wrapped.map_or_else(|| body.to_owned(), |it| it.errors.join("; "));
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Whether rustls caused the error. `source` skips the error inside an [`io::Error`], so that is
/// looked at separately.
fn is_tls_failure(error: &(dyn Error + 'static)) -> bool {
    let wrapped = error.downcast_ref::<io::Error>().and_then(io::Error::get_ref);
    error.is::<rustls::Error>()
        || wrapped
            .map_or_else(|| error.source().is_some_and(is_tls_failure), |it| is_tls_failure(it))
}

/// Whether a 500 means an outage. Nomad and Consul also answer 500 for a bad request.
fn is_outage(reason: &str) -> bool {
    let signs = [
        "no cluster leader",
        "no servers",
        "no known consul servers",
        "no path to",
        "leadership lost",
        "failed to get conn",
        "rpc error getting client",
        "not ready to serve",
        "lead thread",
        ": eof",
        ": shutdown",
        "connection refused",
        "connection reset",
        "broken pipe",
        "i/o timeout",
        "i/o deadline",
    ];
    let reason = reason.to_ascii_lowercase();
    signs.iter().any(|sign| reason.contains(sign))
}

/// Stands in for the network and the server behind it, in the simulation.
#[cfg(feature = "simulation")]
pub type Transport = std::sync::Arc<
    dyn Fn(reqwest::Request) -> futures_util::future::BoxFuture<'static, std::io::Result<Response>>
        + Send
        + Sync,
>;
