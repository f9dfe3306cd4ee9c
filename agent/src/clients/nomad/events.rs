//! Nomad's event stream, read only for which jobs it mentions.

use std::io;
use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use reqwest::Method;
use serde::Deserialize;
use tokio::time::timeout;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use super::{Nomad, Result};
use crate::clients::http::{Fault, TIMEOUT};
use crate::clients::or_default;

/// Nomad sends a heartbeat every 30 s.
const QUIET: Duration = Duration::from_secs(75);

/// A line holds whole jobs and allocations. A longer one ends the stream, and a timer catches up.
const MAX_LINE_BYTES: usize = 16 * 1024 * 1024;

/// An index in the future starts the stream at its tail.
const TAIL: &str = "9223372036854775807";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Batch {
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
    /// The IDs that the event is filed under, its job's among them.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.filter_keys.iter().chain([&self.key]).map(String::as_str)
    }
}

pub struct Events<'a> {
    nomad: &'a Nomad,
    lines: BoxStream<'static, io::Result<String>>,
}

impl Nomad {
    /// Changes to jobs and to what runs them, in every namespace, from now on.
    pub async fn events(&self) -> Result<Events<'_>> {
        let topics =
            ["Job", "Allocation", "Deployment", "Evaluation"].map(|topic| ("topic", topic));
        let request = self.http.endless(Method::GET, ["event", "stream"]).query(&topics);
        let request = request
            .query(&[("namespace", "*"), ("index", TAIL)])
            .query(&[("region", &self.region)]);
        let open = async {
            let bytes = self.http.success(request).await?.bytes_stream().map_err(io::Error::other);
            let lines = FramedRead::new(
                StreamReader::new(bytes),
                LinesCodec::new_with_max_length(MAX_LINE_BYTES),
            );
            let mut events = Events { nomad: self, lines: lines.map_err(io::Error::other).boxed() };
            events.next().await.map(|_heartbeat| events)
        };
        // An open stream starts with a heartbeat. A denied one is a 200 with nothing in it.
        timeout(TIMEOUT, open).await.unwrap_or_else(|_| {
            let (request, reason) = ("/v1/event/stream".into(), "it sent nothing".into());
            Err(self.http.error(Fault::Denied { request, reason }))
        })
    }
}

impl Events<'_> {
    pub async fn next(&mut self) -> Result<Vec<Event>> {
        let http = &self.nomad.http;
        let line = timeout(QUIET, self.lines.next()).await.ok().flatten();
        let line = line.unwrap_or_else(|| Err(io::Error::other("the event stream ended")));
        let batch = serde_json::from_str::<Batch>(&line.map_err(|error| http.unreachable(&error))?);
        batch.map(|it| it.events).map_err(|error| http.error(Fault::Unreadable(error.to_string())))
    }
}
