//! The protocol between an agent and the hub.
//!
//! The agent dials out over QUIC and opens one stream for each purpose, so that none blocks
//! another. A stream carries length-prefixed JSON frames. Start at [`Open`], a stream's first
//! frame.
//!
//! This module uses `api`, `model`, `encryption` and `tls`. Older releases read these messages, so
//! a new field needs a default, and a new variant needs a higher [`CAPABILITY`].

mod app;
mod frame;
pub mod journal;
mod request;
mod token;
pub mod trust;

use std::collections::BTreeMap;
use std::time::Duration;

pub use app::{
    AppAction, AppRequest, ExecRequest, LogFrame, LogRequest, PlanReply, PlanRequest, Selector,
};
pub use frame::{FrameError, Reader, Writer};
pub use request::{Answer, PageRequest, Rejection, Request};
use serde::{Deserialize, Serialize};
pub use token::{InvalidToken, JoinToken, Secret};
use uuid::Uuid;

use crate::encryption::{EncryptionKey, Seed};
use crate::model::intent::ObjectKey;
use crate::model::signed::{Envelope, VerifyingKey};
use crate::model::status::{Health, Status, Subject};
use crate::model::{Blob, Version};
use crate::names::NodeName;

/// The protocol version. It rises with each addition, so a peer is only sent what it understands.
pub const CAPABILITY: u32 = 2;

/// The lowest capability with which an agent understands [`trust::TrustCommand::Keys`].
pub const ROTATES_KEYS: u32 = 2;

/// How often an idle agent reports. This is an idle fleet's only load on the hub, and it leaves
/// QUIC 9 s to retransmit before [`IDLE_TIMEOUT`].
pub const HEARTBEAT: Duration = Duration::from_secs(6);

/// After this long without a message, either side treats the connection as lost.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(15);

/// How long an agent or a replica waits for a handshake: time for QUIC to send its first packet
/// four times.
pub const DIAL_TIMEOUT: Duration = Duration::from_secs(8);

/// The QUIC close code with which the hub turns an agent away. The close reason says why.
pub const REFUSED: u32 = 1;

/// The version of each intent that one side has stored.
pub type Digest = BTreeMap<ObjectKey, Version>;

/// The first frame of each stream that an agent opens, which says what the stream is for.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Open {
    /// The only stream that needs no certificate. Answered by an [`EnrolReply`].
    Enrol(Enrol),
    /// Answered by a [`Welcome`] and then by [`Command`]s.
    Sync(Hello),
    /// Followed by [`Report`]s.
    Status,
    /// Carries the recovery data of the last [`trust::TrustCommand::RecoveryData`]. Answered by
    /// [`trust::TrustCommand`]s.
    Trust(Option<Blob>),
    /// Answered by [`journal::Positions`].
    Journal,
    /// A connection's only stream, from an agent that leaves its cluster. Answered by a
    /// [`LeaveReply`].
    Leave,
}

/// The hub's reply to [`Open::Leave`].
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum LeaveReply {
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
pub enum EnrolReply {
    Granted(trust::Issued, Credentials),
    /// The hub refuses for this reason, and a retry will not help.
    Refused(String),
}

/// The keys that an agent gets when it joins. They are the cluster's original keys, the same for
/// all its agents. Keys from later rotations follow as [`trust::Rotated`].
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Credentials {
    pub intent_key: VerifyingKey,
    /// Encrypts the secrets on the agents' disks and in the cluster's Consul.
    pub data_key: EncryptionKey,
    /// The whole fleet has one ACME account, so that any node can answer any cluster's challenge.
    pub acme_key: Seed,
    /// The cluster has had a writer, so its Nomad and Consul are marked as its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_bound: bool,
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Serialize, Deserialize)]
pub struct Hello {
    pub capability: u32,
    /// The agent's release.
    pub version: String,
    pub digest: Digest,
    /// The cluster metadata from the last [`Command::Metadata`], for a restored hub to recover.
    #[serde(rename = "charter")]
    pub metadata: Option<Blob>,
    /// Random for each process, so the hub can tell two copies of one data directory apart.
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
    /// Encrypted cluster metadata to keep for the hub. Answered by `()` once on disk.
    #[serde(rename = "charter")]
    Metadata(Blob),
    /// The agent now has every intent that the hub has for it. Not answered.
    InSync,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Receipt {
    /// The version now on disk, which is newer than the one sent if the agent was ahead.
    #[serde(rename = "held")]
    Stored(Version),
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
