//! Each app's last revisions. Like events, these stay on disk.

use std::ops::RangeInclusive;

use chrono::{DateTime, Utc};
use nomadpaas_shared::api::rollout::RolloutState;
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::Blob;
use nomadpaas_shared::names::AppId;
use serde::{Deserialize, Serialize};

/// Weeks of deploys for most apps, and at most 7 MiB for the largest.
pub const KEPT: u32 = 20;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    pub number: u32,
    /// The submitted document, sealed.
    pub source: Blob,
    pub images: Vec<String>,
    pub author: String,
    pub created_at: DateTime<Utc>,
    pub restores: Option<u32>,
    /// How its rollout ended, and why.
    #[serde(rename = "outcome")]
    pub rollout: Option<(RolloutState, String)>,
}

impl Stored for Revision {
    const FORMAT: u32 = 1;
}

pub fn prefix(app: &AppId) -> String {
    format!("revisions/{app}/")
}

/// Newer revisions sort first.
pub fn key(app: &AppId, number: u32) -> String {
    format!("{}{:08x}", prefix(app), u32::MAX - number)
}

/// The numbers that are kept while `newest` is.
pub fn window(newest: u32) -> RangeInclusive<u32> {
    newest.saturating_sub(KEPT) + 1..=newest
}
