//! Caddy's admin API.

use reqwest::Method;
use reqwest::header::{ETAG, HeaderValue, IF_MATCH};
use serde_json::Value;

use super::Result;
use super::call::optional;
use super::http::Http;

pub struct CaddyAdmin(Http);

impl CaddyAdmin {
    /// `address` is as in Caddy's own `admin.listen`: `host:port`, or `unix//path`.
    pub fn new(address: &str) -> anyhow::Result<Self> {
        Http::plain("Caddy", address).map(Self)
    }

    pub async fn text_by_id(&self, id: &str, field: &str) -> Result<Option<String>> {
        optional(self.0.get(["id", id, field]).read().await).map(Option::flatten)
    }

    /// The whole configuration, and its version.
    pub async fn config(&self) -> Result<(Value, Option<HeaderValue>)> {
        let response = self.0.get(["config", ""]).success().await?;
        let etag = response.headers().get(ETAG).cloned();
        Ok((self.0.read(response).await?, etag))
    }

    /// Fails if the configuration is no longer at `etag`. Caddy keeps the old one if this one is
    /// bad.
    pub async fn replace_config(&self, config: &Value, etag: Option<HeaderValue>) -> Result<()> {
        let headers = etag.map(|it| (IF_MATCH, it)).into_iter().collect();
        let request = self.0.request(Method::POST, ["config", ""]).json(config);
        request.with(|it| it.headers(headers)).done().await
    }
}
