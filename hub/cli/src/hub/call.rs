//! Builds one request, sends it, and reads the response as JSON, pages, lines or a WebSocket.

use std::collections::VecDeque;
use std::io::BufRead;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use nomadpaas_shared::api::{Page, Problem};
use reqwest::header::{
    ACCEPT, CONNECTION, CONTENT_TYPE, LOCATION, RETRY_AFTER, SEC_WEBSOCKET_KEY,
    SEC_WEBSOCKET_VERSION, UPGRADE,
};
use reqwest::{RequestBuilder, Response, StatusCode, Upgraded, Version};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::Role;

use super::Address;

/// Longer than the hub waits for a cluster, so that it is the hub which says what is slow.
const TIMEOUT: Duration = Duration::from_mins(1);

/// How long a command waits, in all, for the hub's rate limit to let one request through.
const MAX_RETRY_WAIT: Duration = Duration::from_secs(30);

pub type Socket = WebSocketStream<Upgraded>;

/// An error response from the hub.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.detail)]
pub struct ApiError(pub Problem);

impl ApiError {
    pub fn is(error: &anyhow::Error, status: StatusCode) -> bool {
        error.downcast_ref().is_some_and(|Self(problem)| problem.status == status)
    }
}

/// Whether a retry may succeed, as when the hub is restarting.
pub fn is_transient(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_none_or(|ApiError(problem)| matches!(problem.status, 429 | 500..))
}

#[must_use]
pub struct Call<'a> {
    pub(super) hub: &'a Address,
    pub(super) request: RequestBuilder,
}

impl Call<'_> {
    /// Adds a query parameter, unless `value` is `None`.
    pub fn query(self, name: &str, value: impl Serialize) -> Self {
        self.with(|it| it.query(&[(name, value)]))
    }

    /// Adds `force=true` if `force` is set.
    pub fn force(self, force: bool) -> Self {
        self.query("force", force.then_some(true))
    }

    pub fn json(self, body: &impl Serialize) -> Self {
        self.with(|it| it.json(body))
    }

    pub fn yaml(self, body: &str) -> Self {
        self.with(|it| it.header(CONTENT_TYPE, "application/yaml").body(body.to_owned()))
    }

    pub async fn send(self) -> Result<()> {
        self.text().await.map(drop)
    }

    pub async fn text(self) -> Result<String> {
        let hub = self.hub;
        let response = self.with(|it| it.timeout(TIMEOUT)).open().await?;
        response.text().await.map_err(|error| unreachable(hub, error))
    }

    pub async fn read<T: DeserializeOwned>(self) -> Result<T> {
        let hub = self.hub;
        serde_json::from_str(&self.text().await?)
            .with_context(|| format!("cannot read the answer from {hub}; is it the hub?"))
    }

    /// Fetches every page of a list.
    pub async fn list<T: DeserializeOwned>(self) -> Result<Vec<T>> {
        let (mut items, mut cursor) = (Vec::new(), None);
        loop {
            let page: Page<T> = self.page(cursor).await?;
            items.extend(page.items);
            cursor = page.next;
            if cursor.is_none() {
                return Ok(items);
            }
        }
    }

    pub async fn page<P: DeserializeOwned>(&self, cursor: Option<String>) -> Result<P> {
        Self { hub: self.hub, request: self.attempt()? }.query("cursor", cursor).read().await
    }

    /// Opens a response that is read line by line, and may never end.
    pub async fn stream(self, media_type: &str) -> Result<Lines> {
        let response = self.with(|it| it.header(ACCEPT, media_type)).open().await?;
        Ok(Lines { response, unread: VecDeque::new() })
    }

    pub async fn socket(self) -> Result<Socket> {
        let call = self.with(|it| {
            it.version(Version::HTTP_11)
                .header(CONNECTION, "upgrade")
                .header(UPGRADE, "websocket")
                .header(SEC_WEBSOCKET_VERSION, "13")
                .header(SEC_WEBSOCKET_KEY, generate_key())
        });
        let response = call.open().await?;
        ensure!(
            response.status() == StatusCode::SWITCHING_PROTOCOLS,
            "{} opened no WebSocket; a proxy in front of the hub must forward WebSocket \
             connections",
            call.hub
        );
        Ok(Socket::from_raw_socket(response.upgrade().await?, Role::Client, None).await)
    }

    fn with(self, change: impl FnOnce(RequestBuilder) -> RequestBuilder) -> Self {
        Self { request: change(self.request), ..self }
    }

    fn attempt(&self) -> Result<RequestBuilder> {
        self.request.try_clone().context("cannot put the request together")
    }

    /// Sends the request, and retries after a 429 for up to [`MAX_RETRY_WAIT`] in all.
    async fn open(&self) -> Result<Response> {
        let mut wait_left = MAX_RETRY_WAIT;
        loop {
            let response = timeout(TIMEOUT, self.attempt()?.send())
                .await
                .map_err(|_| anyhow!("the hub at {} did not answer in time", self.hub))?
                .map_err(|error| unreachable(self.hub, error))?;
            if response.status().is_success() || response.status().is_informational() {
                return Ok(response);
            }
            match retry_after(&response).filter(|wait| *wait <= wait_left) {
                Some(wait) => {
                    wait_left = wait_left.saturating_sub(wait);
                    sleep(wait).await;
                }
                None => return Err(refusal(self.hub, response).await),
            }
        }
    }
}

fn retry_after(response: &Response) -> Option<Duration> {
    let seconds: u64 = response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    let is_limited = response.status() == StatusCode::TOO_MANY_REQUESTS;
    is_limited.then(|| Duration::from_secs(seconds.max(1)))
}

async fn refusal(hub: &Address, response: Response) -> anyhow::Error {
    let status = response.status();
    let header = |name: &str| response.headers().get(name)?.to_str().ok();
    if let Some(location) = header(LOCATION.as_str()) {
        return anyhow!("{hub} redirects to {location}; give the hub's own address");
    }
    let id = header("x-request-id").filter(|_| status == StatusCode::INTERNAL_SERVER_ERROR);
    let suffix = id.map(|id| format!(" ({id})")).unwrap_or_default();
    match timeout(TIMEOUT, response.json::<Problem>()).await {
        Ok(Ok(problem)) => ApiError(Problem { detail: problem.detail + &suffix, ..problem }).into(),
        _ => anyhow!("{hub} answered {status}; is it the hub?"),
    }
}

fn unreachable(hub: &Address, error: reqwest::Error) -> anyhow::Error {
    let cause = anyhow::Error::from(error).root_cause().to_string();
    let remedy = if cause.contains("UnknownIssuer") || cause.contains("BadSignature") {
        "; set NOMADPAAS_CACERT, or log in with --ca-cert, to the PEM file of the CA that signed \
         its certificate"
    } else if cause.contains("invalid HTTP version") {
        "; if it serves TLS, start its address with https://"
    } else if cause.contains("InvalidContentType") {
        "; if it serves plain HTTP, start its address with http://"
    } else if cause.contains("Connection refused") {
        "; check the address and port, and that the hub is running"
    } else if cause.contains("failed to lookup address") {
        "; check the host name in the address"
    } else {
        ""
    };
    anyhow!("cannot reach the hub at {hub}: {cause}{remedy}")
}

/// Far more than the hub puts in one line.
const MAX_LINE_BYTES: usize = 4 * 1024 * 1024;

/// A response that arrives line by line.
pub struct Lines {
    response: Response,
    unread: VecDeque<u8>,
}

impl Lines {
    /// The next line that is not empty, or `None` once the hub has ended the stream.
    pub async fn next(&mut self) -> Result<Option<String>> {
        loop {
            while self.unread.contains(&b'\n') {
                let mut line = String::new();
                self.unread.read_line(&mut line)?;
                if !line.trim().is_empty() {
                    return Ok(Some(line));
                }
            }
            ensure!(self.unread.len() <= MAX_LINE_BYTES, "the stream has a line with no end");
            let chunk = self.response.chunk().await.ok().context("the hub's stream broke off")?;
            let Some(chunk) = chunk else { return Ok(None) };
            self.unread.extend(&chunk);
        }
    }
}
