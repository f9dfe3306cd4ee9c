//! How much a cluster can run.

use std::ops::{Add, AddAssign, Mul};

use derive_more::{Display, Sum};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What a cluster's writer sees in Nomad.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Capacity {
    /// The nodes that are ready.
    pub nodes: u32,
    /// What those of them that take new work have for workloads.
    pub total: Compute,
    /// What jobs that are not the platform's have reserved of it.
    pub unmanaged: Compute,
}

/// An amount of CPU and memory. Its arithmetic saturates.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, Sum,
)]
#[serde(rename_all = "camelCase")]
#[display("{cpu_mhz} MHz and {memory_mb} MiB")]
pub struct Compute {
    pub cpu_mhz: u64,
    pub memory_mb: u64,
}

impl Compute {
    /// The maximum of the two, for CPU and memory separately.
    #[must_use]
    pub fn larger(self, other: Self) -> Self {
        self.zip(other, u64::max)
    }

    #[must_use]
    pub fn less(self, other: Self) -> Self {
        self.zip(other, u64::saturating_sub)
    }

    /// This amount as a share of `whole`, in millionths, by CPU or by memory, whichever is greater.
    pub fn millionths_of(self, whole: Self) -> u64 {
        let share = |part: u64, whole| part.saturating_mul(1_000_000).checked_div(whole);
        let shares = self.zip(whole, |part, whole| share(part, whole).unwrap_or(u64::MAX));
        shares.cpu_mhz.max(shares.memory_mb)
    }

    fn zip(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            cpu_mhz: combine(self.cpu_mhz, other.cpu_mhz),
            memory_mb: combine(self.memory_mb, other.memory_mb),
        }
    }
}

impl Add for Compute {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, u64::saturating_add)
    }
}

impl AddAssign for Compute {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Mul<u32> for Compute {
    type Output = Self;

    fn mul(self, times: u32) -> Self {
        self.zip(Self { cpu_mhz: times.into(), memory_mb: times.into() }, u64::saturating_mul)
    }
}
