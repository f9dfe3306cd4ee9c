//! How many replicas run, and how they are replaced.

use serde::{Deserialize, Serialize};

use super::{Kind, is_default};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Scale {
    /// With `auto`, the count to start from.
    pub replicas: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub auto: Option<Autoscale>,
}

/// A range of replicas for Nomad Autoscaler, with targets as a percentage of what is reserved.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Autoscale {
    pub min: u32,
    pub max: u32,
    pub cpu_percent: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub memory_percent: Option<u32>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum UpdateStrategy {
    /// One at a time, with a new replica healthy before the first old one stops.
    #[default]
    #[serde(rename = "gentle")]
    OneAtATime,
    Rolling {
        surge: Amount,
        unavailable: Amount,
    },
    /// All at once.
    Recreate,
}

/// A number of things, or a share of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Amount {
    Count(u32),
    Percent(u32),
}

impl Scale {
    /// Enough for any one cluster, and low enough that a typo does not swamp it.
    pub const MAX_REPLICAS: u32 = 1000;

    /// The most replicas that can run.
    pub fn ceiling(&self) -> u32 {
        self.auto.map_or(self.replicas, |auto| auto.max)
    }
}

impl Kind {
    /// Whether it keeps a number of instances running.
    pub fn has_replicas(&self) -> bool {
        matches!(self, Self::Webservice | Self::Worker | Self::ServiceGroup)
    }
}

impl Default for Scale {
    fn default() -> Self {
        Self { replicas: 1, auto: None }
    }
}

impl Amount {
    pub fn rounded_up(self, total: u32) -> u32 {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => total.saturating_mul(percent).div_ceil(100),
        }
    }

    pub fn rounded_down(self, total: u32) -> u32 {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => total.saturating_mul(percent) / 100,
        }
    }

    pub fn is_zero(self) -> bool {
        matches!(self, Self::Count(0) | Self::Percent(0))
    }
}
