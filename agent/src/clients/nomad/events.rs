//! Nomad's event stream, read only for which jobs it mentions.

use std::io;
use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use reqwest::Method;
use serde::Deserialize;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use super::{Nomad, Result};
use crate::clients::http::TIMEOUT;
use crate::clients::or_default;
use crate::model::error::Fault;

/// Nomad sends a heartbeat every 30 s.
const IDLE_TIMEOUT: Duration = Duration::from_secs(75);

/// The limit on one line of events. A longer line ends the stream, and periodic passes catch up.
const MAX_LINE_BYTES: usize = 16 * 1024 * 1024;

/// An index in the future starts the stream at its tail.
const TAIL: u64 = u64::MAX / 2;

/// The pause between writing a namespace and reopening the stream. The stream may come from a Raft
/// follower, which learns of the namespace a little later.
const REOPEN_DELAY: Duration = Duration::from_secs(1);

type Lines = BoxStream<'static, io::Result<String>>;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Batch {
    /// 0 in a heartbeat.
    #[serde(default)]
    index: u64,
    #[serde(default, deserialize_with = "or_default")]
    events: Vec<Event>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Event {
    pub namespace: String,
    key: String,
    #[serde(default, deserialize_with = "or_default")]
    filter_keys: Vec<String>,
}

impl Event {
    /// The IDs of the objects that the event is about, including its job's.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.filter_keys.iter().chain([&self.key]).map(String::as_str)
    }
}

/// Nomad expands `namespace=*` once, when a stream opens. So this opens a new one after the agent
/// has written a namespace, and goes on from the last event that it read.
pub struct Events<'a> {
    nomad: &'a Nomad,
    lines: Lines,
    /// The Raft index of the last batch. It starts at 1, from which Nomad replays all that it has.
    index: u64,
    reopen_at: Option<Instant>,
}

impl Nomad {
    /// Changes to jobs and to what runs them, in every namespace, from now on.
    pub async fn events(&self) -> Result<Events<'_>> {
        Ok(Events { nomad: self, lines: self.subscribe(TAIL).await?, index: 1, reopen_at: None })
    }

    async fn subscribe(&self, index: u64) -> Result<Lines> {
        let topics = ["Job", "Allocation", "Deployment", "Evaluation"].map(|it| ("topic", it));
        let request = self.http.without_timeout(Method::GET, ["event", "stream"]).query(&topics);
        let request = request.query(&[("namespace", "*")]).query(&[("index", index)]);
        let open = async {
            let response = request.query(&[("region", &self.region)]).success().await?;
            let bytes = StreamReader::new(response.bytes_stream().map_err(io::Error::other));
            let lines = FramedRead::new(bytes, LinesCodec::new_with_max_length(MAX_LINE_BYTES));
            let mut lines = lines.map_err(io::Error::other).boxed();
            self.read_batch(&mut lines).await.map(|_heartbeat| lines)
        };
        // An open stream starts with a heartbeat. A denied one is a 200 with nothing in it.
        timeout(TIMEOUT, open).await.unwrap_or_else(|_| {
            let (request, reason) = ("/v1/event/stream".into(), "it sent nothing".into());
            Err(self.http.error(Fault::Denied { request, reason }))
        })
    }

    async fn read_batch(&self, lines: &mut Lines) -> Result<Batch> {
        let line = timeout(IDLE_TIMEOUT, lines.next()).await.ok().flatten();
        let line = line.unwrap_or_else(|| Err(io::Error::other("the event stream ended")));
        serde_json::from_str(&line.map_err(|error| self.http.unreachable(&error))?)
            .map_err(|error| self.http.unreadable(error))
    }
}

impl Events<'_> {
    pub async fn next(&mut self) -> Result<Vec<Event>> {
        loop {
            let due = self.reopen_at;
            tokio::select! {
                biased;
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                    (self.lines, self.reopen_at) = (self.nomad.subscribe(self.index).await?, None);
                }
                () = self.nomad.namespace_written.notified(), if due.is_none() => {
                    self.reopen_at = Some(Instant::now() + REOPEN_DELAY);
                }
                batch = self.nomad.read_batch(&mut self.lines) => {
                    let Batch { index, events } = batch?;
                    self.index = self.index.max(index);
                    return Ok(events);
                }
            }
        }
    }
}
