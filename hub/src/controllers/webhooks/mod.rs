//! Sends events to the webhooks that an admin has configured. Start with [`catch_up`].
//!
//! The event log is the queue. Each webhook has a stored cursor in it and goes at its own pace, so
//! a restart loses nothing, and a dead receiver holds up only itself.

mod receiver;
mod signature;

use std::convert::Infallible;
use std::future::{pending, ready};
use std::time::Duration;

use anyhow::{Context, ensure};
use chrono::Utc;
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::{self, BoxStream};
use nomadpaas_daemon::watchdog;
use nomadpaas_shared::api::Event;
use receiver::Failure;
pub use receiver::Webhook;
use tokio::time::{Instant, sleep, timeout};

use super::{Controller, Harness};
use crate::model::settings::WebhookSettings;
use crate::model::{About, EventKind, Result};
use crate::rules::readiness::Readiness;
use crate::state::State;

/// A pass runs at least this often, to retry after a store error and to move the cursor past events
/// that the webhook does not want.
const POLL: Duration = Duration::from_secs(30);

/// The pause between tries doubles from the first of these to the second.
const PAUSES: (Duration, Duration) = (Duration::from_secs(1), Duration::from_mins(1));

/// Even an event older than `retryFor` gets this many tries, since the hub may have been down.
const MIN_TRIES: u32 = 3;

pub fn open(settings: Vec<WebhookSettings>) -> anyhow::Result<Vec<Webhook>> {
    let mut webhooks: Vec<Webhook> = Vec::new();
    for settings in settings {
        let name = settings.name.clone();
        ensure!(webhooks.iter().all(|it| it.name != name), "two webhooks are named {name:?}");
        webhooks.push(Webhook::new(settings).with_context(|| format!("the webhook {name:?}"))?);
    }
    Ok(webhooks)
}

/// Runs a controller for each webhook.
pub async fn run(harness: Harness<'_>, state: &State, webhooks: &[Webhook]) -> Infallible {
    let sender = |webhook| Sender { state, webhook, events: stream::empty().boxed() };
    join_all(webhooks.iter().map(|webhook| harness.run(sender(webhook)))).await;
    pending().await
}

struct Sender<'a> {
    state: &'a State,
    webhook: &'a Webhook,
    /// The events since the last pass began.
    events: BoxStream<'static, Event>,
}

impl Controller for Sender<'_> {
    const NAME: &'static str = "webhook";

    async fn wait(&mut self) {
        let webhook = self.webhook;
        let _ = timeout(POLL, self.events.by_ref().any(|event| ready(webhook.wants(&event)))).await;
    }

    async fn reconcile(&mut self, _: Readiness) -> Result<()> {
        self.events = self.state.live_events().boxed();
        // A receiver that is down is tried for as long as its settings say.
        if let Err(error) = watchdog::waiting(catch_up(self.state, self.webhook)).await {
            tracing::error!(
                "the webhook {} cannot follow the event log: {error}",
                self.webhook.name
            );
        }
        Ok(())
    }
}

async fn catch_up(state: &State, webhook: &Webhook) -> Result<()> {
    let reader = format!("webhook/{}", webhook.name);
    let Some(mut stored) = state.cursor(&reader).await? else {
        // A new webhook starts at the end of the log.
        return advance(state, &reader, state.end_of_log().await?, None).await;
    };
    let (mut backlog, mut read) = (state.backlog(stored).await?, stored);
    while let Some(events) = backlog.next().await {
        for event in events? {
            read = event.id;
            if webhook.wants(&event) {
                let loss = deliver(webhook, &event).await.err().map(|failure| {
                    let (name, kind) = (&webhook.name, &event.r#type);
                    format!("the webhook {name} did not get the {kind} event {read}: {failure}")
                });
                advance(state, &reader, read, loss).await?;
                stored = read;
            }
        }
    }
    if read == stored { Ok(()) } else { advance(state, &reader, read, None).await }
}

async fn advance(state: &State, reader: &str, id: u64, loss: Option<String>) -> Result<()> {
    state
        .update(|draft| {
            draft.put_cursor(reader, id);
            if let Some(loss) = &loss {
                draft.event(EventKind::WebhookDropped, About::Hub, loss);
            }
        })
        .await
}

/// The time allowed runs from when the event was logged, so a long queue does not multiply it.
async fn deliver(webhook: &Webhook, event: &Event) -> Result<(), Failure> {
    // An id is the time of logging in microseconds, or later.
    let age = Utc::now().timestamp_micros().cast_unsigned().saturating_sub(event.id);
    let allowed = webhook.retry_for.saturating_sub(Duration::from_micros(age));
    let (start, mut pause, mut tries) = (Instant::now(), PAUSES.0, 0);
    loop {
        let Err(failure) = webhook.send(event).await else { return Ok(()) };
        tries += 1;
        tracing::warn!("the webhook {} failed on the event {}: {failure}", webhook.name, event.id);
        if failure.is_final() || (tries >= MIN_TRIES && start.elapsed() >= allowed) {
            return Err(failure);
        }
        sleep(pause).await;
        pause = PAUSES.1.min(pause * 2);
    }
}

#[cfg(test)]
mod tests;
