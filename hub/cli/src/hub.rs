//! Calls to the hub.

use std::time::Duration;

use anyhow::{Context, anyhow};
use nomadpaas_shared::api::{Page, Problem};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::{Certificate, Client, Method, RequestBuilder, Response, Url};
use serde::de::DeserializeOwned;

const DEFAULT_ADDRESS: &str = "http://127.0.0.1:4700";

/// The hub answers once a change is on its disk, and waits for no cluster.
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Hub {
    base: Url,
    client: Client,
}

/// The hub understood the request and said no.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.detail)]
pub struct Refused(pub Problem);

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

impl Hub {
    pub fn from_env() -> anyhow::Result<Self> {
        let address = variable("NOMADPAAS_ADDR").unwrap_or_else(|| DEFAULT_ADDRESS.to_owned());
        let address = if address.contains("://") { address } else { format!("http://{address}") };
        let base = Url::parse(&address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.context("NOMADPAAS_ADDR must be an http:// or https:// address")?;

        let token = variable("NOMADPAAS_TOKEN")
            .context("set NOMADPAAS_TOKEN to an API key, such as the one in the hub's admin.key")?;
        let mut bearer = HeaderValue::try_from(format!("Bearer {token}"))
            .context("NOMADPAAS_TOKEN is not an API key")?;
        bearer.set_sensitive(true);

        let mut client = Client::builder()
            .timeout(TIMEOUT)
            .default_headers(HeaderMap::from_iter([(AUTHORIZATION, bearer)]));
        if base.scheme() == "http" {
            // A proxy would see the key, and the machine need have no root certificates.
            client = client.no_proxy().tls_certs_only([]);
        } else if let Some(path) = variable("NOMADPAAS_CACERT") {
            let pem = std::fs::read(&path).with_context(|| format!("cannot read {path}"))?;
            client = client.tls_certs_only(Certificate::from_pem_bundle(&pem)?);
        }
        Ok(Self { base, client: client.build()? })
    }

    pub fn request(&self, method: Method, segments: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        url.path_segments_mut()
            .expect("an HTTP URL has a path")
            .pop_if_empty()
            .extend(["api", "v1"])
            .extend(segments);
        self.client.request(method, url)
    }

    pub async fn send(&self, request: RequestBuilder) -> anyhow::Result<Response> {
        let response = request.send().await.map_err(|error| {
            anyhow!(
                "cannot reach the hub at {}: {}",
                self.base,
                anyhow::Error::from(error).root_cause()
            )
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        Err(match response.json().await {
            Ok(problem) => Refused(problem).into(),
            Err(_) => anyhow!("{} answered {status}; is it the hub?", self.base),
        })
    }

    pub async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> anyhow::Result<T> {
        let body = self.send(request).await?.json().await;
        body.with_context(|| format!("cannot read the answer from {}; is it the hub?", self.base))
    }

    /// Every page of a list.
    pub async fn list<T: DeserializeOwned>(
        &self,
        segments: &[&str],
        query: &[(&str, &str)],
    ) -> anyhow::Result<Vec<T>> {
        let (mut items, mut cursor) = (Vec::new(), None);
        loop {
            let request =
                self.request(Method::GET, segments).query(query).query(&[("cursor", cursor)]);
            let page: Page<T> = self.json(request).await?;
            items.extend(page.items);
            cursor = page.next;
            if cursor.is_none() {
                return Ok(items);
            }
        }
    }
}
