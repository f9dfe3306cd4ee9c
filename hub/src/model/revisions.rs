//! Each app's last revisions. Like events, these are in the store and not in memory.

use std::ops::RangeInclusive;

use chrono::{DateTime, Utc};
use nomadpaas_shared::api::rollout::RolloutState;
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::Blob;
use nomadpaas_shared::names::AppId;
use serde::{Deserialize, Serialize};

/// How many revisions are kept. That is weeks of deploys for most apps, and 7 MiB for the largest.
pub const KEPT: u32 = 20;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    pub number: u32,
    /// The submitted document, as an encrypted `RevisionSource`.
    pub source: Blob,
    pub images: Vec<String>,
    pub author: String,
    pub created_at: DateTime<Utc>,
    pub restores: Option<u32>,
    /// How its rollout ended, and why.
    #[serde(rename = "outcome")]
    pub rollout: Option<(RolloutState, String)>,
}

impl Stored for Revision {}

pub fn prefix(app: &AppId) -> String {
    format!("revisions/{app}/")
}

/// Newer revisions sort first.
pub fn key(app: &AppId, number: u32) -> String {
    format!("{}{:08x}", prefix(app), u32::MAX - number)
}

/// The revision numbers that are kept when `newest` is the newest.
pub fn window(newest: u32) -> RangeInclusive<u32> {
    newest.saturating_sub(KEPT) + 1..=newest
}
