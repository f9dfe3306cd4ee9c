//! Enrolled agents, and the hub's certificate authority (CA).

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::names::NodeName;
use crate::tls::Epoch;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct EnrolledAgent {
    /// Tells apart agents that joined under one node name.
    pub id: String,
    pub node: NodeName,
    /// The CA that its key was issued under.
    pub epoch: Epoch,
    pub enrolled_at: DateTime<Utc>,
    pub connected: bool,
    /// Known while it is connected.
    pub certificate_expires_at: Option<DateTime<Utc>>,
    pub revoked_at: Option<DateTime<Utc>>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RevokedAgent {
    #[serde(flatten)]
    pub agent: EnrolledAgent,
    /// The join token that it used was still good, and no longer is.
    pub token_voided: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AuthorityView {
    /// The CA that issues certificates now.
    pub epoch: Epoch,
    /// The SHA-256 hash of its public key.
    pub pin: String,
    /// The oldest CA that is not retired.
    pub oldest: Epoch,
    #[serde(with = "humantime_serde")]
    #[schema(value_type = String, example = "7days")]
    pub lifetime: Duration,
    /// How many agents have a key from the current CA.
    pub agents_current: usize,
    /// How many have not been connected since it was rotated.
    pub agents_behind: usize,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AuthorityPatch {
    /// How long the certificates of the hub and its agents last.
    #[serde(with = "humantime_serde")]
    #[schema(value_type = String, example = "24h")]
    pub lifetime: Duration,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rotation {}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Retirement {
    /// Also revoke the agents that are behind, which could otherwise still come back.
    pub revoke_behind: bool,
}
