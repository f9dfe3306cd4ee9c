//! Which hosts need a certificate, what has been ordered for them, and what a node serves.

#[cfg(test)]
pub mod fixtures;
pub mod needs;
pub mod orders;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use nomadpaas_shared::certificate::Bundle;
use nomadpaas_shared::model::intent::AppIntent;
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::HostPattern;

/// The certificates that this node's proxy serves, and the status of each host.
#[derive(Debug, Default, PartialEq)]
pub struct Certificates {
    /// `None` until the ledger and the certificate cache have been read from this node's disk.
    pub served: Option<Vec<Arc<Bundle>>>,
    /// The server on loopback that answers `/.well-known/acme-challenge/`.
    pub responder: Option<SocketAddr>,
    /// The status of each host that needs a certificate.
    pub conditions: BTreeMap<HostPattern, Condition>,
}

impl Certificates {
    /// Whether the proxy has a valid certificate for `host`, from the agent or from its operator.
    pub fn covers(&self, host: &HostPattern, now: DateTime<Utc>) -> bool {
        let mut valid = self.served.iter().flatten().filter(|it| it.summary.not_after > now);
        valid.any(|it| it.summary.hosts.iter().any(|name| name.covers(host)))
            || self.conditions.get(host).is_some_and(|it| it.phase == Phase::Healthy)
    }

    /// The worst status among the app's hosts. `None` if none needs a certificate.
    pub fn condition(&self, app: &AppIntent) -> Option<Condition> {
        Condition::worst(needs::hosts_of(app).into_iter().map(|host| {
            let unseen = || Condition::new(Phase::Progressing, "looking for a certificate");
            let condition = self.conditions.get(&host).cloned().unwrap_or_else(unseen);
            (host, condition)
        }))
    }

    /// Combines the status of an app's `jobs` with that of its certificates, which counts only once
    /// the jobs are healthy.
    pub fn annotate(&self, app: &AppIntent, jobs: Condition) -> Condition {
        match self.condition(app) {
            Some(Condition { phase, message }) if jobs.phase == Phase::Healthy => {
                Condition::new(phase, format!("{}; {message}", jobs.message))
            }
            _ => jobs,
        }
    }
}
