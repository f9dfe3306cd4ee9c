//! Consul's policies, roles, tokens and auth methods, kept as the JSON that they were sent in.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::{Value, json};

use crate::network::{Call, Reply, json, refuse};

/// By kind and ID.
#[derive(Clone, Default)]
pub struct Acl(BTreeMap<(String, String), Value>);

impl Acl {
    /// `made` counts what has ever been made, which no restore takes back.
    pub fn serve(&mut self, call: &Call, path: &[&str], made: &AtomicU32) -> Reply {
        let key = |kind: &str, id: &str| (kind.to_owned(), id.to_owned());
        let found = |it: Option<&Value>| it.map_or_else(|| refuse(404, "ACL not found"), json);
        match (call.method(), path) {
            ("GET", ["token", "self"]) => json(&json!({})),
            ("GET", ["policies"]) => json(&self.all("policy").collect::<Vec<_>>()),
            ("GET", ["binding-rules"]) => json(&self.all("binding-rule").collect::<Vec<_>>()),
            // Workloads' own tokens are not modelled, so this one stands for them all.
            ("GET", ["tokens"]) => json(&json!([
                {"AccessorID": "workloads", "Description": "", "CreateTime": Utc::now()}
            ])),
            ("GET", [kind, "name", name]) => found(self.all(kind).find(|it| it["Name"] == *name)),
            ("GET", [kind, id]) => found(self.0.get(&key(kind, id))),
            ("DELETE", [kind, id]) => json(&self.0.remove(&key(kind, id)).is_some()),
            ("PUT", [kind, id @ ..]) => {
                let mut new: Value = serde_json::from_slice(call.body()).unwrap();
                let number = made.fetch_add(1, Ordering::Relaxed);
                let fresh = match *kind {
                    "token" => new["AccessorID"].as_str().unwrap().to_owned(),
                    "auth-method" => new["Name"].as_str().unwrap().to_owned(),
                    _ => format!("{kind}-{number}"),
                };
                let key = key(kind, id.first().unwrap_or(&&*fresh));
                let is_taken =
                    self.all(kind).any(|it| it["Name"].is_string() && it["Name"] == new["Name"]);
                let old = self.0.get(&key).cloned();
                if id.is_empty() && (is_taken || old.is_some()) || !id.is_empty() && old.is_none() {
                    return refuse(500, "it exists already, or not at all");
                }
                let created = DateTime::UNIX_EPOCH + TimeDelta::seconds(number.into());
                let kept = old.unwrap_or_else(
                    || json!({"SecretID": number.to_string(), "CreateTime": created}),
                );
                (new["SecretID"], new["CreateTime"]) =
                    (kept["SecretID"].clone(), kept["CreateTime"].clone());
                new["ID"] = json!(key.1);
                self.0.insert(key, new);
                json(&json!({}))
            }
            _ => call.unmodelled(),
        }
    }

    /// The secrets of the tokens that work.
    pub fn secrets(&self) -> Vec<String> {
        self.all("token").map(|it| it["SecretID"].as_str().unwrap().to_owned()).collect()
    }

    fn all(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |(key, _)| key.0 == kind).map(|(_, value)| value)
    }
}
