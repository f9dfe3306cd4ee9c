//! A `[[webhooks]]` table of the hub's config file.

use std::path::PathBuf;
use std::time::Duration;

use secrecy::SecretString;
use serde::{Deserialize, Deserializer, Serialize};

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WebhookSettings {
    /// A name of letters, digits and hyphens. The hub stores the webhook's place in the event log
    /// under it, and a new name starts at the end of the log.
    pub name: String,
    /// Where to post: an `https://` URL, or `http://` on loopback. It may hold a token, so it is
    /// never logged.
    #[serde(deserialize_with = "secret")]
    pub url: SecretString,
    /// A file with the secret that signs each request: at least 24 bytes in base64, with or without
    /// `whsec_` in front. A second line adds a second signature, for replacing the secret.
    pub secret_file: PathBuf,
    /// A PEM file with the only certificate authorities to trust for the receiver. Default: the
    /// system's.
    pub ca_cert: Option<PathBuf>,
    /// The types of event to send. In each, one `*` may stand for any text.
    /// Default: `["rollout.*", "move.*", "*.drift", "cluster.offline", "cluster.online"]`.
    #[serde(default = "usual_events")]
    pub events: Vec<Pattern>,
    /// How long after an event the hub goes on trying to deliver it. Default: `"1h"`.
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
            _ => Err(format!(
                "{text:?} is not an event type such as app.deploy, rollout.* or *.drift"
            )),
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
