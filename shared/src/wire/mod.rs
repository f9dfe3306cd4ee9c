//! The protocol between an agent and the hub.
//!
//! The agent dials out over QUIC and opens one stream for each purpose, so that none blocks
//! another. A stream carries length-prefixed JSON frames, and its first frame is an [`Open`].

mod app;
mod frame;
pub mod journal;
mod request;
mod token;
pub mod trust;

use std::collections::BTreeMap;
use std::time::Duration;

pub use app::{AppRequest, Candidate, ExecRequest, Forecast, LogFrame, LogRequest, Order, Pick};
pub use frame::{FrameError, Reader, Writer};
pub use request::{Answer, Declined, Excerpt, Request};
use serde::{Deserialize, Serialize};
pub use token::{InvalidToken, JoinToken, Secret};
use uuid::Uuid;

use crate::model::intent::ObjectKey;
use crate::model::signed::{Envelope, VerifyingKey};
use crate::model::status::{Health, Status, Subject};
use crate::model::{Blob, Version};
use crate::names::NodeName;
use crate::seal::{SealingKey, Seed};

/// Raised with each addition to the protocol, so that a peer is only sent what it understands.
pub const CAPABILITY: u32 = 2;

/// The capability from which an agent takes [`trust::Order::Keys`].
pub const ROTATES_KEYS: u32 = 2;

/// How often an agent reports when it has nothing to say. This is all that an idle fleet costs the
/// hub, and leaves QUIC 9 s to send one again before [`SILENCE`].
pub const HEARTBEAT: Duration = Duration::from_secs(6);

/// After this long without a word, either side takes the other for gone.
pub const SILENCE: Duration = Duration::from_secs(15);

/// How long an agent or a replica waits for a handshake: time for QUIC to send its first packet
/// four times.
pub const DIAL_TIMEOUT: Duration = Duration::from_secs(8);

/// The QUIC close code with which the hub turns an agent away. The close reason says why.
pub const REFUSED: u32 = 1;

/// The version of each intent that one side holds.
pub type Digest = BTreeMap<ObjectKey, Version>;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Open {
    /// The only stream that needs no certificate. Answered by an [`Admission`].
    Enrol(Enrol),
    /// Answered by a [`Welcome`] and then by [`Command`]s.
    Sync(Hello),
    /// Followed by [`Report`]s.
    Status,
    /// Carries what the last [`trust::Order::Keep`] left here. Answered by [`trust::Order`]s.
    Trust(Option<Blob>),
    /// Answered by [`journal::Marks`].
    Journal,
    /// A connection's only stream, from an agent that leaves its cluster. Answered by a [`Farewell`].
    Leave,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Farewell {
    Revoked,
    /// Another machine is connected as this agent, which the hub has therefore not revoked.
    InUse,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Enrol {
    pub secret: Secret,
    pub node: NodeName,
    /// A certificate signing request, of which the hub uses only the public key.
    pub request: Blob,
    #[serde(default)]
    pub capability: u32,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Admission {
    Granted(trust::Issued, Credentials),
    /// Asking again will not help.
    Refused(String),
}

/// What an agent is given when it joins. These are the first keys, and the same for every agent of a
/// cluster. Any that have replaced them follow as [`trust::Rotated`].
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Credentials {
    pub intent_key: VerifyingKey,
    /// Seals what is secret in this cluster's ledgers and store.
    pub data_key: SealingKey,
    /// The whole fleet has one ACME account, so that any node can answer any cluster's challenge.
    pub acme_key: Seed,
    /// The cluster has had a writer, so its Nomad and Consul are marked as its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_bound: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Hello {
    pub capability: u32,
    /// The agent's release.
    pub version: String,
    pub digest: Digest,
    /// The last [`Command::Charter`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub charter: Option<Blob>,
    /// Drawn by each process at its start, which tells two copies of one data directory apart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instance: Option<Uuid>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Welcome {
    pub capability: u32,
}

/// The hub sends one command at a time, so a slow agent gets the newest state and no backlog.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Command {
    /// Asks for an intent that is newer than the hub's. Answered by an `Option<Envelope>`.
    Fetch(ObjectKey),
    /// Answered by a [`Receipt`] for each intent, once they are on disk.
    Store(Vec<Envelope>),
    /// The hub's sealed record of the cluster, to keep for it. Answered by `()` once on disk.
    Charter(Blob),
    /// The agent now holds all that the hub has for it. Not answered.
    InSync,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Receipt {
    /// The version now on disk, which is newer than the one sent if the agent was ahead.
    Held(Version),
    Refused(String),
}

/// What changed since the last report on this stream.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub health: Option<Health>,
    /// `None` withdraws a status.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub statuses: Vec<(Subject, Option<Status>)>,
}
