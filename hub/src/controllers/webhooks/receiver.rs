//! One configured webhook, and a single attempt to send it an event.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use chrono::Utc;
use nomadpaas_shared::api::Event;
use nomadpaas_shared::model::Hash;
use reqwest::header::CONTENT_TYPE;
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, StatusCode, Url};
use secrecy::ExposeSecret;

use super::signature::Secrets;
use crate::model::settings::is_local;
use crate::model::settings::webhooks::{Pattern, WebhookSettings};
use crate::state::data_dir::read_text;

/// For the whole request. A receiver is meant to answer first and work afterwards.
const TIMEOUT: Duration = Duration::from_secs(10);

const MAX_NAME_CHARS: usize = 63;

pub struct Webhook {
    pub(super) name: String,
    pub(super) retry_for: Duration,
    /// A hash of its settings and of the files that they name, to tell whether a reload changed it.
    pub made_from: Hash,
    url: Url,
    events: Vec<Pattern>,
    secrets: Secrets,
    client: Client,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("the receiver answered {0}")]
    Status(StatusCode),
    #[error("{0:#}")]
    Transport(anyhow::Error),
}

impl Failure {
    /// Whether the receiver rejects this one event, so that retrying would only hold up the next.
    pub fn is_final(&self) -> bool {
        use StatusCode as S;
        matches!(
            self,
            Self::Status(S::BAD_REQUEST | S::PAYLOAD_TOO_LARGE | S::UNPROCESSABLE_ENTITY)
        )
    }
}

impl Webhook {
    pub(super) fn new(settings: WebhookSettings) -> anyhow::Result<Self> {
        let WebhookSettings { name, url, secret_file, ca_cert, events, retry_for } = settings;
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        ensure!(
            is_plain && (1..=MAX_NAME_CHARS).contains(&name.len()),
            "a name is 1 to {MAX_NAME_CHARS} letters, digits and hyphens"
        );
        ensure!(
            !events.is_empty(),
            "events is empty; name a type, or remove it for the usual ones"
        );
        let url = (url.expose_secret().parse().ok())
            .filter(|url: &Url| url.scheme() == "https" || is_local(url))
            .context("url must be an https:// address, unless it is on loopback")?;
        let files = ca_cert.iter().chain([&secret_file]).map(|path| fs::read(path).ok());
        let made_from =
            Hash::of(&(&name, url.as_str(), &events, retry_for, files.collect::<Vec<_>>()));
        let read = || Secrets::parse(&read_text(&secret_file)?);
        let secrets =
            read().with_context(|| format!("cannot use secretFile, {}", secret_file.display()))?;
        let client = client(&url, ca_cert.as_deref())?;
        Ok(Self { name, retry_for, made_from, url, events, secrets, client })
    }

    /// Never an event about a webhook: two dead receivers would keep each other busy for ever.
    pub(super) fn wants(&self, event: &Event) -> bool {
        let kind = &event.r#type;
        !kind.starts_with("webhook.") && self.events.iter().any(|it| it.matches(kind))
    }

    pub(super) async fn send(&self, event: &Event) -> Result<(), Failure> {
        let body = serde_json::to_string(event).expect("an event has string keys");
        let (id, timestamp) = (event.id.to_string(), Utc::now().timestamp());
        let request = (self.client.post(self.url.clone()))
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-signature", self.secrets.sign(&id, timestamp, &body))
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp);
        let answer = request.body(body).send().await;
        let status =
            answer.map_err(|error| Failure::Transport(error.without_url().into()))?.status();
        if status.is_success() { Ok(()) } else { Err(Failure::Status(status)) }
    }
}

/// It follows no redirect, so events go only where an admin has said.
fn client(url: &Url, ca_cert: Option<&Path>) -> anyhow::Result<Client> {
    let mut client =
        Client::builder().user_agent("nomadpaas-hub").timeout(TIMEOUT).redirect(Policy::none());
    if is_local(url) {
        // The machine need have no root certificates.
        client = client.no_proxy().tls_certs_only([]);
    } else if let Some(path) = ca_cert {
        let read = || Certificate::from_pem_bundle(read_text(path).ok()?.as_bytes()).ok();
        let roots = read().filter(|roots| !roots.is_empty());
        let unusable = || format!("caCert, {}, is not a readable PEM certificate", path.display());
        client = client.tls_certs_only(roots.with_context(unusable)?);
    }
    Ok(client.build()?)
}
