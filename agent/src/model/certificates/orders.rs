//! What the writer has ordered for each host, and how that went.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use nomadpaas_shared::certificate::Bundle;
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::names::HostPattern;
use serde::{Deserialize, Serialize};

/// The least time before a renewal. A CA that is about to expire issues ever shorter certificates,
/// which would otherwise be renewed without pause.
const SHORTEST_USE: TimeDelta = TimeDelta::seconds(5);

pub type CertificateOrders = BTreeMap<HostPattern, Slot>;

pub type Cached = BTreeMap<HostPattern, Arc<Issued>>;

/// A host's record, with the index of its key in Consul. The default is for a host with no record.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Slot {
    pub index: u64,
    pub record: Record,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub issued: Option<Arc<Issued>>,
    /// The orders placed since the last certificate was issued.
    pub attempts: Option<Attempts>,
}

impl Stored for Record {}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Issued {
    pub host: HostPattern,
    pub issuer: String,
    pub at: DateTime<Utc>,
    pub bundle: Bundle,
}

impl Stored for Issued {}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attempts {
    pub issuer: String,
    pub count: u32,
    pub next_at: DateTime<Utc>,
    /// Why the last finished order failed.
    pub failure: Option<String>,
}

impl Issued {
    /// When to renew: two thirds of the way from its arrival to its expiry. `not_before` is not
    /// used, because CAs backdate it.
    pub fn renew_at(&self) -> DateTime<Utc> {
        self.at + ((self.bundle.summary.not_after - self.at) / 3 * 2).max(SHORTEST_USE)
    }
}
