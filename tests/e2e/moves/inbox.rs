//! A webhook's receiver, which checks signatures as the documentation says to.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use aws_lc_rs::hmac::{self, HMAC_SHA256};
use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use nomadpaas_lab::{Hub, eventually};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

const SECRET: &[u8] = b"thirty-two bytes of test secret.";

pub struct Inbox {
    requests: UnboundedReceiver<(HeaderMap, String)>,
    is_refusing: Arc<AtomicBool>,
}

impl Inbox {
    /// Restarts the hub with a webhook for the usual events.
    pub async fn attach(hub: &Hub) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let secret = hub.write("webhook.secret", &BASE64.encode(SECRET))?;
        let (address, secret) = (listener.local_addr()?, secret.display());
        let config = format!(
            "[[webhooks]]\nname = 'ops'\nurl = 'http://{address}'\nsecretFile = '{secret}'"
        );
        hub.write("hub.toml", &config)?;

        let ((sender, requests), is_refusing) = (unbounded_channel(), Arc::<AtomicBool>::default());
        let inbox = Self { requests, is_refusing: Arc::clone(&is_refusing) };
        let take = move |headers: HeaderMap, body: String| {
            let is_taken =
                !is_refusing.load(Ordering::SeqCst) && sender.send((headers, body)).is_ok();
            ready(if is_taken { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE })
        };
        tokio::spawn(axum::serve(listener, Router::new().route("/", post(take))).into_future());
        hub.stop().await?;
        hub.start().await?;
        Ok(inbox)
    }

    pub fn refuse(&self, is_refusing: bool) {
        self.is_refusing.store(is_refusing, Ordering::SeqCst);
    }

    /// Passes over events of other types, but not over a bad signature.
    pub async fn await_event(&mut self, kind: &str) -> Result<Value> {
        loop {
            let what = format!("the webhook gets {kind}");
            let (headers, body) = eventually(&what, async || Ok(self.requests.try_recv()?)).await?;
            let header = |name| anyhow::Ok(headers.get(name).context(name)?.to_str()?);
            let signed =
                format!("{}.{}.{body}", header("webhook-id")?, header("webhook-timestamp")?);
            let tag = hmac::sign(&hmac::Key::new(HMAC_SHA256, SECRET), signed.as_bytes());
            assert_eq!(header("webhook-signature")?, format!("v1,{}", BASE64.encode(tag)));
            let event: Value = serde_json::from_str(&body)?;
            if event["type"] == kind {
                return Ok(event);
            }
        }
    }
}
