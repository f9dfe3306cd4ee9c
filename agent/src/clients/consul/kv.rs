//! The key-value store, and the sessions that lock its keys.

use std::time::Duration;

use nomadpaas_shared::model::Blob;
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{Consul, Cursor, Result};
use crate::clients::call::{Call, optional};
use crate::clients::or_default;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Pair {
    pub key: String,
    #[serde(deserialize_with = "or_default")]
    pub value: Blob,
    pub modify_index: u64,
    /// A number that Consul stores with the value, and gives no meaning.
    #[serde(default)]
    pub flags: u64,
    /// The session that has the key locked.
    pub session: Option<String>,
}

impl Consul {
    fn kv(&self, method: Method, key: &str) -> Call<'_> {
        self.0.request(method, ["kv"].into_iter().chain(key.split('/')))
    }

    pub async fn get(&self, key: &str) -> Result<Option<Pair>> {
        self.watch_key(key, &mut Cursor::default()).await
    }

    pub async fn watch_key(&self, key: &str, cursor: &mut Cursor) -> Result<Option<Pair>> {
        Ok(self.blocking_list(self.kv(Method::GET, key), cursor).await?.pop())
    }

    pub async fn watch_tree(&self, prefix: &str, cursor: &mut Cursor) -> Result<Vec<Pair>> {
        let request = self.kv(Method::GET, prefix).query(&[("recurse", true)]);
        self.blocking_list(request, cursor).await
    }

    pub async fn tree(&self, prefix: &str) -> Result<Vec<Pair>> {
        self.watch_tree(prefix, &mut Cursor::default()).await
    }

    pub async fn keys(&self, prefix: &str) -> Result<Vec<String>> {
        self.watch_keys(prefix, &mut Cursor::default()).await
    }

    pub async fn watch_keys(&self, prefix: &str, cursor: &mut Cursor) -> Result<Vec<String>> {
        let request = self.kv(Method::GET, prefix).query(&[("keys", true)]);
        self.blocking_list(request, cursor).await
    }

    pub async fn put(&self, key: &str, value: Vec<u8>) -> Result<()> {
        self.kv(Method::PUT, key).with(|it| it.body(value)).done().await
    }

    /// Sets `key` if it is still at `index`, which is 0 for none.
    pub async fn swap(&self, key: &str, index: u64, value: Vec<u8>, flags: u64) -> Result<bool> {
        let request = self.kv(Method::PUT, key).query(&[("cas", index), ("flags", flags)]);
        request.with(|it| it.body(value)).read().await
    }

    pub async fn delete(&self, key: &str) -> Result<()> {
        self.kv(Method::DELETE, key).done().await
    }

    pub async fn delete_tree(&self, prefix: &str) -> Result<()> {
        self.kv(Method::DELETE, prefix).query(&[("recurse", true)]).done().await
    }

    /// Sets `key`, or with no value deletes it, if it is still at `index` and `session` still has
    /// `lock`. Returns the key's new index, or `None` if it was not set. A key that does not exist
    /// is at 0.
    pub async fn swap_under_lock(
        &self,
        (lock, session): (&str, &str),
        key: &str,
        index: u64,
        value: Option<Blob>,
        flags: u64,
    ) -> Result<Option<u64>> {
        let check = json!({"Verb": "check-session", "Key": lock, "Index": 0, "Flags": 0, "Session": session});
        let verb = if value.is_some() { "cas" } else { "delete-cas" };
        let mut change = json!({"Verb": verb, "Key": key, "Index": index, "Flags": flags});
        if let Some(value) = value {
            change["Value"] = json!(value);
        }
        let operations = json!([{"KV": check}, {"KV": change}]);
        let response = self.0.request(Method::PUT, ["txn"]).json(&operations).send().await?;
        if response.status() == StatusCode::CONFLICT {
            return Ok(None);
        }
        let response = self.0.check(response).await?;
        if verb == "cas" {
            return self.0.read_at(response, "/Results/1/KV/ModifyIndex").await.map(Some);
        }
        // A deletion has no result of its own, only that of the lock's check.
        self.0.read_at::<Vec<IgnoredAny>>(response, "/Results").await.map(|_| Some(0))
    }

    pub async fn acquire(&self, key: &str, session: &str, value: Vec<u8>) -> Result<bool> {
        let request = self.kv(Method::PUT, key).query(&[("acquire", session)]);
        request.with(|it| it.body(value)).read().await
    }

    pub async fn release(&self, key: &str, session: &str) -> Result<()> {
        self.kv(Method::PUT, key).query(&[("release", session)]).done().await
    }

    /// Creates a session. Consul ends it between one and two `ttl`s after its last renewal, and
    /// then lets no one lock its keys for `lock_delay`.
    pub async fn create_session(
        &self,
        name: &str,
        ttl: Duration,
        lock_delay: Duration,
    ) -> Result<String> {
        let [ttl, lock_delay] = [ttl, lock_delay].map(|it| format!("{}ms", it.as_millis()));
        let body = json!({"Name": name, "TTL": ttl, "LockDelay": lock_delay});
        self.0.request(Method::PUT, ["session", "create"]).json(&body).read_at("/ID").await
    }

    /// False if the session has ended.
    pub async fn renew_session(&self, id: &str) -> Result<bool> {
        let renewed = self.0.request(Method::PUT, ["session", "renew", id]).done().await;
        Ok(optional(renewed)?.is_some())
    }

    pub async fn destroy_session(&self, id: &str) -> Result<()> {
        self.0.request(Method::PUT, ["session", "destroy", id]).done().await
    }
}
