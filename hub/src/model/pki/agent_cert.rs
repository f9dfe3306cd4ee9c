//! What an agent's certificate says.

use std::time::Duration;

use chrono::{DateTime, SubsecRound, Utc};
use nomadpaas_shared::names::{ClusterName, NodeName};
use nomadpaas_shared::tls::{Epoch, Pin};
use rustls::pki_types::CertificateDer;
use uuid::Uuid;
use x509_parser::extensions::GeneralName;

const URI_PREFIX: &str = "nomadpaas://agent/";

/// Who an agent is, across all its certificates.
#[derive(Debug, Clone, PartialEq)]
pub struct AgentId {
    pub cluster: ClusterName,
    /// A cluster that is deleted and created again gets a new id, which revokes its old agents.
    pub cluster_id: Uuid,
    pub node: NodeName,
    /// The key that it first enrolled with. That remains its id after the key is replaced.
    pub key: Pin,
}

impl AgentId {
    /// How the event log names it.
    pub fn actor(&self) -> String {
        format!("agent:{}/{}", self.cluster, self.node)
    }
}

/// One certificate of an agent.
#[derive(Debug, Clone, PartialEq)]
pub struct AgentCert {
    pub agent: AgentId,
    pub key: Pin,
    pub epoch: Epoch,
    pub validity: Validity,
}

impl AgentCert {
    /// Parses a certificate. It verifies nothing, since the TLS handshake does that.
    pub fn of_certificate(der: &CertificateDer<'_>) -> Option<Self> {
        let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
        let names = certificate.subject_alternative_name().ok()??;
        let [GeneralName::URI(uri)] = names.value.general_names[..] else { return None };
        let mut parts = uri.strip_prefix(URI_PREFIX)?.split('/');
        let validity = certificate.validity();
        Some(Self {
            agent: AgentId {
                cluster: parts.next()?.parse().ok()?,
                cluster_id: parts.next()?.parse().ok()?,
                node: parts.next()?.parse().ok()?,
                key: parts.next()?.parse().ok()?,
            },
            epoch: parts.next()?.parse().ok()?,
            key: Pin::of_certificate(der).ok()?,
            validity: Validity {
                start: DateTime::from_timestamp(validity.not_before.timestamp(), 0)?,
                end: DateTime::from_timestamp(validity.not_after.timestamp(), 0)?,
            },
        })
    }

    pub(super) fn uri(&self) -> String {
        let AgentId { cluster, cluster_id, node, key } = &self.agent;
        format!("{URI_PREFIX}{cluster}/{cluster_id}/{node}/{key}/{}", self.epoch)
    }
}

/// A certificate's period of validity, by the hub's clock and in the whole seconds of X.509.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Validity {
    pub start: DateTime<Utc>,
    pub end: DateTime<Utc>,
}

impl Validity {
    pub fn starting(now: DateTime<Utc>, lifetime: Duration) -> Self {
        let start = now.trunc_subsecs(0);
        Self { start, end: (start + lifetime).trunc_subsecs(0) }
    }

    pub fn includes(self, now: DateTime<Utc>) -> bool {
        (self.start..self.end).contains(&now)
    }

    /// The time until renewal, which is due after two thirds of the period, or of `lifetime` if
    /// that is shorter. A certificate that is not valid yet was issued by a wrong clock, and is due
    /// at once.
    pub fn due_in(self, now: DateTime<Utc>, lifetime: Duration) -> Duration {
        let length = (self.end - self.start).to_std().unwrap_or_default().min(lifetime);
        let age = (now - self.start).to_std().unwrap_or(Duration::MAX);
        (length * 2 / 3).saturating_sub(age)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn renewal_is_due_at_two_thirds_and_whenever_the_clock_is_outside_the_term() {
        let (hours, start) = (Duration::from_hours, DateTime::UNIX_EPOCH);
        let validity = Validity::starting(start, hours(9));
        assert_eq!(validity.due_in(start + hours(1), hours(9)), hours(5));
        assert_eq!(validity.due_in(start + hours(1), hours(90)), hours(5));
        assert_eq!(validity.due_in(start + hours(1), hours(3)), hours(1));
        assert_eq!(validity.due_in(start + hours(1000), hours(9)), Duration::ZERO);
        assert_eq!(validity.due_in(start - hours(1), hours(9)), Duration::ZERO);
    }
}
