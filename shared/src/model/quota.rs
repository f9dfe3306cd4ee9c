//! A tenant's quotas across the whole fleet, and its usage.

use derive_more::Display;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::capacity::Compute;

/// Ceilings across the whole fleet. An absent one is unlimited.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Quotas {
    pub cpu_mhz: Option<u64>,
    pub memory_mb: Option<u64>,
    pub apps: Option<u64>,
}

/// The most that a tenant's apps can reserve, in every environment and on every cluster.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    #[serde(flatten)]
    pub compute: Compute,
    pub apps: u64,
}

/// A quota that a change would exceed. It displays as a phrase to follow the tenant's name.
#[derive(Debug, Clone, Copy, PartialEq, Display)]
#[display("would go from {now} to {then} {unit}, past its quota of {quota}")]
pub struct Overrun {
    unit: &'static str,
    now: u64,
    then: u64,
    quota: u64,
}

impl Quotas {
    pub fn limits_compute(self) -> bool {
        self.cpu_mhz.is_some() || self.memory_mb.is_some()
    }

    /// The quotas that going from `now` to `then` would exceed. Lowering usage is always allowed.
    pub fn overruns(self, now: Usage, then: Usage) -> impl Iterator<Item = Overrun> {
        let rows = [
            ("MHz of CPU", self.cpu_mhz, now.compute.cpu_mhz, then.compute.cpu_mhz),
            ("MiB of memory", self.memory_mb, now.compute.memory_mb, then.compute.memory_mb),
            ("apps", self.apps, now.apps, then.apps),
        ];
        rows.into_iter().filter_map(|(unit, quota, now, then)| {
            let quota = quota.filter(|quota| then > now.max(*quota))?;
            Some(Overrun { unit, now, then, quota })
        })
    }
}

impl Usage {
    #[must_use]
    pub fn plus(self, more: Compute) -> Self {
        Self { compute: self.compute + more, ..self }
    }

    #[must_use]
    pub fn minus(self, less: Compute) -> Self {
        Self { compute: self.compute.less(less), ..self }
    }
}
