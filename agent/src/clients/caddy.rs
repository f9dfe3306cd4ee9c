//! Caddy's admin API.

use reqwest::Method;
use reqwest::header::{ETAG, HeaderValue, IF_MATCH};
use serde_json::Value;

use super::http::{Http, optional};
use crate::model::error::ApiError;

pub struct CaddyAdmin {
    http: Http,
}

impl CaddyAdmin {
    /// `address` is as in Caddy's own `admin.listen`: `host:port`, or `unix//path`.
    pub fn new(address: &str) -> anyhow::Result<Self> {
        Ok(Self { http: Http::plain("Caddy", address)? })
    }

    pub async fn text_by_id(&self, id: &str, field: &str) -> Result<Option<String>, ApiError> {
        Ok(optional(self.http.json(self.http.request(Method::GET, ["id", id, field])).await)?
            .flatten())
    }

    /// The whole configuration, and its version.
    pub async fn config(&self) -> Result<(Value, Option<HeaderValue>), ApiError> {
        let response = self.http.success(self.http.request(Method::GET, ["config", ""])).await?;
        let etag = response.headers().get(ETAG).cloned();
        Ok((self.http.read(response).await?, etag))
    }

    /// Fails if the configuration is no longer at `etag`. Caddy keeps the old one if this one is bad.
    pub async fn replace_config(
        &self,
        config: &Value,
        etag: Option<HeaderValue>,
    ) -> Result<(), ApiError> {
        let request = self.http.request(Method::POST, ["config", ""]).json(config);
        self.http
            .success(request.headers(etag.map(|it| (IF_MATCH, it)).into_iter().collect()))
            .await
            .map(drop)
    }
}
