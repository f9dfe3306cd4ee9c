//! A JSON-over-HTTP client for the hub, Nomad and Consul alike.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::header::HeaderMap;
use reqwest::{Client, ClientBuilder, Method, RequestBuilder};
use serde_json::Value;

/// The lab makes no blocking queries, so a call that takes this long has been cut off.
const TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) fn client() -> ClientBuilder {
    // The lab speaks plain HTTP, and loading the system's roots would cost every client 50 ms.
    Client::builder().no_proxy().timeout(TIMEOUT).tls_certs_only([])
}

/// An API and a credential with every right on it.
#[derive(Clone)]
pub struct Api {
    pub address: SocketAddr,
    pub token: String,
    prefix: &'static str,
    client: Client,
}

impl Api {
    pub(crate) fn new(address: SocketAddr, prefix: &'static str, token: String) -> Result<Self> {
        Ok(Self { address, token, prefix, client: client().build()? })
    }

    /// The URL of the server, without the API's prefix.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// An authenticated request for a path under the API's prefix, to pass to [`Reply::to`].
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let url = format!("{}{}{path}", self.url(), self.prefix);
        self.client.request(method, url).bearer_auth(&self.token)
    }

    /// The status of a `GET`, for a test that expects an error such as 404.
    pub async fn status(&self, path: &str) -> Result<u16> {
        Ok(Reply::to(self.request(Method::GET, path)).await?.status)
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        Reply::to(self.request(Method::GET, path)).await?.success()?.json()
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Value> {
        Reply::to(self.request(Method::POST, path).json(body)).await?.success()?.json()
    }

    pub async fn put(&self, path: &str, body: &Value) -> Result<Value> {
        Reply::to(self.request(Method::PUT, path).json(body)).await?.success()?.json()
    }

    pub async fn patch(&self, path: &str, body: &Value) -> Result<Value> {
        Reply::to(self.request(Method::PATCH, path).json(body)).await?.success()?.json()
    }

    pub async fn delete(&self, path: &str) -> Result<Value> {
        Reply::to(self.request(Method::DELETE, path)).await?.success()?.json()
    }
}

/// An HTTP answer of any status.
#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
    request: String,
}

impl Reply {
    pub async fn to(request: RequestBuilder) -> Result<Self> {
        let (client, request) = request.build_split();
        let request = request?;
        let line = format!("{} {}", request.method(), request.url());
        let response = client.execute(request).await.with_context(|| line.clone())?;
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        Ok(Self { status, headers, body: response.text().await?, request: line })
    }

    pub fn success(self) -> Result<Self> {
        let Self { status, body, request, .. } = &self;
        ensure!((200..300).contains(status), "{request} answered {status}: {}", body.trim());
        Ok(self)
    }

    /// A header's text; empty if there is none.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// The body as JSON; `null` when there is none.
    pub fn json(&self) -> Result<Value> {
        if self.body.is_empty() {
            return Ok(Value::Null);
        }
        serde_json::from_str(&self.body).with_context(|| format!("not JSON: {self:?}"))
    }
}
