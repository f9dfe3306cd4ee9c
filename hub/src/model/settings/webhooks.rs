//! A `[[webhooks]]` table of the hub's config file.

use std::path::PathBuf;
use std::time::Duration;

use secrecy::SecretString;
use serde::{Deserialize, Deserializer, Serialize};

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WebhookSettings {
    /// The webhook's position in the event log is stored under this name.
    pub name: String,
    /// May hold a token, so it is never logged.
    #[serde(deserialize_with = "secret")]
    pub url: SecretString,
    pub secret_file: PathBuf,
    /// The only CAs to trust for the receiver; the system's unless given.
    pub ca_cert: Option<PathBuf>,
    #[serde(default = "usual_events")]
    pub events: Vec<Pattern>,
    #[serde(default = "an_hour", with = "humantime_serde")]
    pub retry_for: Duration,
}

fn secret<'de, D: Deserializer<'de>>(text: D) -> Result<SecretString, D::Error> {
    String::deserialize(text).map(SecretString::from)
}

fn usual_events() -> Vec<Pattern> {
    let types = ["rollout.*", "move.*", "*.drift", "cluster.offline", "cluster.online"];
    types.map(|it| Pattern(it.to_owned())).into()
}

const fn an_hour() -> Duration {
    Duration::from_hours(1)
}

/// An event's type, in which one `*` may stand for any text.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(String);

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || ".*".contains(c));
        match text.matches('*').count() {
            0 if is_plain && text.contains('.') => Ok(Self(text)),
            1 if is_plain => Ok(Self(text)),
            _ => Err(format!("{text:?} is no event type like app.deploy, rollout.* or *.drift")),
        }
    }
}

impl Pattern {
    pub fn matches(&self, kind: &str) -> bool {
        match self.0.split_once('*') {
            Some((start, end)) => kind.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
            None => self.0 == kind,
        }
    }
}
