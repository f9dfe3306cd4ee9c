//! What the writer is to do for each host, and when.

use chrono::{DateTime, TimeDelta, Utc};
use nomadpaas_shared::names::HostPattern;

use crate::model::certificates::needs::Needs;
use crate::model::certificates::orders::{Attempts, CertificateOrders, Record};
use crate::model::settings::issuers::{Issuer, Issuers};

/// This long before an uploaded certificate expires, one is ordered to follow it. That is time for
/// four ACME orders.
const UPLOAD_OVERLAP: TimeDelta = TimeDelta::hours(1);

const AT_ONCE: DateTime<Utc> = DateTime::UNIX_EPOCH;

#[derive(Debug, Clone, Copy)]
pub enum Action<'a> {
    Order(Issuer<'a>),
    Drop,
}

#[derive(Debug)]
pub struct Step<'a> {
    pub due: DateTime<Utc>,
    pub host: HostPattern,
    pub action: Action<'a>,
}

/// The next step for each host, with the soonest first.
pub fn steps<'a>(issuers: &'a Issuers, needs: &Needs, orders: &CertificateOrders) -> Vec<Step<'a>> {
    let gone = orders.keys().filter(|host| needs.is_gone(host));
    let drops = gone.map(|host| Step { due: AT_ONCE, host: host.clone(), action: Action::Drop });
    // An incomplete ledger may lack the upload that makes an order needless.
    let orders = needs.hosts.iter().filter(|_| needs.complete).filter_map(|host| {
        let issuer = issuers.for_host(host).ok()?;
        let record = orders.get(host).map(|slot| &slot.record);
        let current = record.and_then(|it| it.issued.as_ref());
        let holds = [
            current.filter(|it| it.issuer == issuer.to_string()).map(|it| it.renew_at()),
            record.and_then(|it| attempts_with(it, issuer)).map(|it| it.next_at),
            needs.upload_for(host).map(|upload| upload.summary.not_after - UPLOAD_OVERLAP),
        ];
        let due = holds.into_iter().flatten().max().unwrap_or(AT_ONCE);
        Some(Step { due, host: host.clone(), action: Action::Order(issuer) })
    });
    let mut steps: Vec<_> = drops.chain(orders).collect();
    steps.sort_by_key(|step| step.due);
    steps
}

/// The attempt to record before an order is placed. It counts as failed until it succeeds, so
/// neither a crash nor a change of writer shortens the backoff.
pub fn next_attempt(record: &Record, issuer: Issuer<'_>, now: DateTime<Utc>) -> Attempts {
    let before = attempts_with(record, issuer);
    let count = before.map_or(1, |it| it.count.saturating_add(1));
    let failure = before.and_then(|it| it.failure.clone());
    Attempts { issuer: issuer.to_string(), count, next_at: now + issuer.pause(count), failure }
}

fn attempts_with<'a>(record: &'a Record, issuer: Issuer<'_>) -> Option<&'a Attempts> {
    record.attempts.as_ref().filter(|attempts| attempts.issuer == issuer.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::certificates::fixtures::{
        ACME, SHOP, bundle, day, host, issued, issuers, needs, orders,
    };

    fn due(config: &str, needs: &Needs, record: Record) -> Vec<DateTime<Utc>> {
        steps(&issuers(config), needs, &orders(record)).iter().map(|step| step.due).collect()
    }

    fn with_certificate() -> Record {
        Record { issued: Some(issued(0, 90)), attempts: None }
    }

    #[test]
    fn a_certificate_is_ordered_at_once_and_renewed_at_two_thirds() {
        let needs = needs([SHOP], []);
        assert_eq!(due(ACME, &needs, Record::default()), [AT_ONCE]);
        assert_eq!(due(ACME, &needs, with_certificate()), [day(60)]);
        assert_eq!(due("", &needs, Record::default()), [] as [DateTime<Utc>; 0]);
    }

    #[test]
    fn no_certificate_is_ordered_until_an_upload_is_about_to_expire() {
        let needs = needs([SHOP], [bundle("*.acme.test", 200)]);
        assert_eq!(due(ACME, &needs, with_certificate()), [day(200) - UPLOAD_OVERLAP]);
    }

    #[test]
    fn unfinished_certificate_orders_hold_back_the_next_unless_the_issuer_changes() {
        let (issuers, needs, mut record) = (issuers(ACME), needs([SHOP], []), with_certificate());
        let issuer = issuers.for_host(&host(SHOP)).unwrap();
        for minutes in [1, 4, 16] {
            record.attempts = Some(next_attempt(&record, issuer, day(60)));
            assert_eq!(due(ACME, &needs, record.clone()), [day(60) + TimeDelta::minutes(minutes)]);
        }
        assert_eq!(due("acme.directory = 'https://other.test'", &needs, record), [AT_ONCE]);
    }

    #[test]
    fn an_incomplete_ledger_drops_and_orders_no_certificate() {
        let (issuers, orders) = (issuers(ACME), orders(with_certificate()));
        let mut needs = needs(["blog.acme.test"], []);
        let actions: Vec<_> = steps(&issuers, &needs, &orders).iter().map(|it| it.action).collect();
        assert!(matches!(actions[..], [Action::Drop, Action::Order(_)]), "{actions:?}");
        needs.complete = false;
        assert!(steps(&issuers, &needs, &orders).is_empty());
    }
}
