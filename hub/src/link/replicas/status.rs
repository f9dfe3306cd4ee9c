//! One replica's view of its own agents, streamed to another.

use std::convert::Infallible;
use std::io::ErrorKind;
use std::time::Duration;

use anyhow::Context;
use nomadpaas_shared::wire::{self, FrameError, Reader, Report, Writer};
use quinn::Connection;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, timeout, timeout_at};

use crate::state::Hub;
use crate::state::fleet::{Mirror, SessionUpdate, StatusDiffer};

const PULSE: Duration = Duration::from_secs(1);

/// How long a replica may be silent. It is an agent's idle timeout less the delays of relaying, so
/// that no cluster seems offline for being relayed.
pub const IDLE_TIMEOUT: Duration =
    wire::IDLE_TIMEOUT.saturating_sub(wire::HEARTBEAT).saturating_sub(PULSE);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Message {
    News(u64, Box<SessionUpdate>),
    /// Follows the first updates, which are the whole state, and then comes every [`PULSE`].
    Pulse {
        heard: Vec<u64>,
        /// The count in the sender's copy of the roster.
        beats: u64,
    },
}

pub async fn send(hub: &Hub, stream: impl AsyncWrite + Unpin) -> anyhow::Result<Infallible> {
    let (mut writer, mut differ, mut presences) =
        (Writer::new(stream), StatusDiffer::new(), hub.fleet.watch());
    let mut due = Instant::now();
    loop {
        let now = presences.borrow_and_update().clone();
        for (session, news) in differ.news(now) {
            match writer.send(&Message::News(session, news.into())).await {
                // Nothing of it was written, so the stream can go on for the other agents.
                Err(FrameError::Io(error)) if error.kind() == ErrorKind::InvalidInput => {
                    tracing::warn!("an agent's report is too large to pass to another replica");
                }
                sent => sent?,
            }
        }
        if Instant::now() >= due {
            let beats = hub.state.roster().borrow().beats;
            writer.send(&Message::Pulse { heard: differ.heard(), beats }).await?;
            due = Instant::now() + PULSE;
        }
        let _ = timeout_at(due, presences.changed()).await;
    }
}

/// Shows the sender's agents in this hub's fleet for as long as it runs. Requests for them go over
/// `connection`. `on_pulse` is given the sender's count of beats.
pub async fn mirror(
    hub: &Hub,
    stream: impl AsyncRead + Unpin,
    connection: Option<Connection>,
    mut on_pulse: impl FnMut(u64),
) -> anyhow::Result<Infallible> {
    let (mut reader, mut mirror) = (Reader::new(stream), Mirror::new(&hub.fleet, connection));
    loop {
        match timeout(IDLE_TIMEOUT, reader.receive()).await.context("it fell silent")?? {
            Message::News(session, news) => mirror.take(session, *news),
            Message::Pulse { heard, beats } => {
                for session in heard {
                    mirror.take(session, SessionUpdate::Reported(Report::default()));
                }
                on_pulse(beats);
            }
        }
    }
}

#[cfg(test)]
mod tests;
