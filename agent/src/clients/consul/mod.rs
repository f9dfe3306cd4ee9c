//! Consul's HTTP API, from 1.8 on.

mod acl;
mod acl_login;
mod catalog;
mod connect;
mod health;
mod kv;
mod namespaces;

use std::time::Duration;

pub use acl::{Grants, Login, Permission, Policy, Role, Token};
pub use acl_login::{AuthMethod, BindingRule, JwtConfig};
pub use catalog::{Instance, Node, Registration};
pub use connect::{Action, ConfigEntry, Intention, Intentions, Leaf, ServiceIntentions, Source};
pub use health::{Check, CheckState, ServiceEntry};
pub use kv::Pair;
pub use namespaces::Namespace;
use nomadpaas_daemon::Sources;
use reqwest::{Response, StatusCode};
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::Result;
use super::call::Call;
use super::environment::EnvVars;
use super::http::{Http, TIMEOUT};
use super::json_stream::JsonStream;
use crate::model::settings::Access;

pub(super) const ENV_VARS: EnvVars = EnvVars {
    server: "Consul",
    prefix: "CONSUL",
    address: "CONSUL_HTTP_ADDR",
    default_address: "127.0.0.1:8500",
    token: "CONSUL_HTTP_TOKEN",
    token_header: "x-consul-token",
    use_tls: Some("CONSUL_HTTP_SSL"),
    skip_verify: ("CONSUL_HTTP_SSL_VERIFY", false),
};

/// How long a blocking query waits. A hung query or a missed change is noticed within this time.
const WAIT: Duration = Duration::from_secs(20);

pub struct Consul(Http);

/// The position of a series of blocking queries. With the default, a query answers at once.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Cursor {
    pub index: u64,
    /// Consul said that it left out what the token may not read. It does so from 1.11 on.
    pub is_filtered: bool,
}

impl Cursor {
    /// Moves to `index`, or starts over after a snapshot restore. A restore shows as a lower index,
    /// or as an early answer with the same one. An index of 0 would never block, so it becomes 1.
    fn advance(&mut self, index: u64, waited: Duration) {
        let index = index.max(1);
        let was_restored = index < self.index || index == self.index && waited < WAIT;
        self.index = if was_restored { 0 } else { index };
    }
}

impl Consul {
    pub fn new(file: &Access, sources: &mut Sources) -> anyhow::Result<Self> {
        Http::find(&ENV_VARS, file, sources).map(Self)
    }

    pub fn connection_info(&self) -> Option<super::ConnectionInfo> {
        self.0.info()
    }

    pub fn replace(&self, other: &Self) {
        self.0.replace(&other.0);
    }

    #[cfg(feature = "simulation")]
    pub fn simulated(transport: super::Transport) -> anyhow::Result<Self> {
        Http::simulated(ENV_VARS.server, transport).map(Self)
    }

    /// Consul's address, in the form that `CONSUL_HTTP_ADDR` takes.
    pub fn address(&self) -> Option<String> {
        Some(self.0.get([]).request.build().ok()?.url().origin().ascii_serialization())
    }

    /// The `address:port` of each server.
    pub async fn peers(&self) -> Result<Vec<String>> {
        self.0.get(["status", "peers"]).read().await
    }

    /// Waits until the answer may differ from that at `cursor`. `None` is a 404.
    async fn blocking(&self, request: Call<'_>, cursor: &mut Cursor) -> Result<Option<Response>> {
        // Reset the cursor, so that if this query fails the next one does not block.
        let mut from = std::mem::take(cursor);
        let request = request
            .query(&[("index", from.index.to_string()), ("wait", format!("{}s", WAIT.as_secs()))]);
        let asked = Instant::now();
        let response = request.timeout(WAIT + TIMEOUT).send().await?;
        let index =
            response.headers().get("x-consul-index").and_then(|it| it.to_str().ok()?.parse().ok());
        from.is_filtered = response.headers().contains_key("x-consul-results-filtered-by-acls");
        let answer = match response.status() {
            StatusCode::NOT_FOUND => None,
            _ => Some(self.0.check(response).await?),
        };
        from.advance(index.unwrap_or(0), asked.elapsed());
        *cursor = from;
        Ok(answer)
    }

    /// [`Self::blocking`] for one JSON value.
    async fn blocking_json<T: DeserializeOwned>(
        &self,
        request: Call<'_>,
        cursor: &mut Cursor,
    ) -> Result<Option<T>> {
        let Some(response) = self.blocking(request, cursor).await? else { return Ok(None) };
        self.0.read(response).await.map(Some)
    }

    /// [`Self::blocking`] for a list, which is empty on a 404.
    async fn blocking_list<T: DeserializeOwned>(
        &self,
        request: Call<'_>,
        cursor: &mut Cursor,
    ) -> Result<Vec<T>> {
        let Some(response) = self.blocking(request, cursor).await? else { return Ok(Vec::new()) };
        JsonStream::new(&self.0, response).collect().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cursor_starts_over_when_the_index_falls_and_never_rests_at_zero() {
        let mut cursor = Cursor::default();
        for (index, expected) in [(0, 1), (0, 1), (40, 40), (7, 0), (7, 7)] {
            cursor.advance(index, WAIT);
            assert_eq!(cursor.index, expected);
        }
        cursor.advance(7, WAIT / 2);
        assert_eq!(cursor.index, 0);
    }
}
