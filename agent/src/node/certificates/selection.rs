//! Which certificate a node serves for each host, and what it tells people about that.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, SubsecRound, Utc};
use nomadpaas_shared::certificate::Bundle;
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::HostPattern;

use crate::model::certificates::needs::Needs;
use crate::model::certificates::orders::{Attempts, Cached, CertificateOrders};
use crate::model::settings::issuers::Issuers;

/// How many renewals in a row must fail before a host that still has a certificate is degraded.
const FAILURES_TO_DEGRADE: u32 = 3;

/// Copies newer certificates from `orders`. Only the intents remove one, because `orders` is also
/// empty when Consul has lost its data or hides it from this agent's token.
pub fn refresh_cache(cached: &mut Cached, orders: &CertificateOrders, needs: &Needs) {
    for issued in orders.values().filter_map(|slot| slot.record.issued.as_ref()) {
        if cached.get(&issued.host).is_none_or(|old| old.at < issued.at) {
            cached.insert(issued.host.clone(), Arc::clone(issued));
        }
    }
    cached.retain(|host, _| !needs.is_gone(host));
}

/// The certificates that the proxy is to serve, each once and in a stable order.
pub fn served<'a>(needs: &'a Needs, cached: &'a Cached, now: DateTime<Utc>) -> Vec<&'a Bundle> {
    // Under a wildcard route, single hosts may have uploads of their own.
    let uploaded = needs.uploads.iter().flat_map(|upload| &upload.summary.hosts);
    let routed = uploaded.filter(|name| needs.hosts.iter().any(|host| host.covers(name)));
    let upload_for = |name| needs.upload_for(name).filter(|it| it.summary.not_after > now);

    let chosen = needs.hosts.iter().filter_map(|host| choose(host, needs, cached, now));
    let chosen = chosen.chain(routed.filter_map(upload_for));
    chosen.map(|bundle| (&bundle.chain, bundle)).collect::<BTreeMap<_, _>>().into_values().collect()
}

/// Picks a valid upload, or else whichever expires last. Even an expired certificate is better than
/// the proxy's self-signed default.
fn choose<'a>(
    host: &HostPattern,
    needs: &'a Needs,
    cached: &'a Cached,
    now: DateTime<Utc>,
) -> Option<&'a Bundle> {
    let (upload, issued) = (needs.upload_for(host), cached.get(host).map(|issued| &issued.bundle));
    let lasting = || upload.into_iter().chain(issued).max_by_key(|it| it.summary.not_after);
    upload.filter(|upload| upload.summary.not_after > now).or_else(lasting)
}

/// Each host's status. `provided` are the hosts for which the operator gave Traefik a certificate.
pub fn conditions(
    issuers: &Issuers,
    needs: &Needs,
    cached: &Cached,
    orders: &CertificateOrders,
    provided: &[HostPattern],
    now: DateTime<Utc>,
) -> BTreeMap<HostPattern, Condition> {
    let condition = |host| {
        let expiry = choose(host, needs, cached, now).map(|bundle| bundle.summary.not_after);
        let attempts = orders.get(host).and_then(|slot| slot.record.attempts.as_ref());
        // Failed orders do not matter while a valid upload covers the host.
        let is_uploaded = needs.upload_for(host).is_some_and(|it| it.summary.not_after > now);
        let failures = attempts.filter(|_| !is_uploaded).and_then(failures);
        let (phase, message) = match (expiry, issuers.for_host(host), failures) {
            (Some(until), Ok(_), Some((count, why))) if until > now => {
                let phase =
                    if count < FAILURES_TO_DEGRADE { Phase::Healthy } else { Phase::Degraded };
                (phase, format!("its certificate is valid until {until}, but {why}"))
            }
            (Some(until), ..) if until > now => {
                (Phase::Healthy, format!("its certificate is valid until {until}"))
            }
            (_, Ok(_), Some((_, why))) => (Phase::Degraded, format!("no valid certificate: {why}")),
            (_, Ok(issuer), None) => {
                (Phase::Progressing, format!("waiting for a certificate from {issuer}"))
            }
            (Some(until), Err(remedy), _) => {
                (Phase::Degraded, format!("its certificate expired at {until}: {remedy}"))
            }
            (None, Err(_), _) if provided.iter().any(|name| name.covers(host)) => {
                (Phase::Healthy, "the edge has its own certificate for this host".to_owned())
            }
            (None, Err(remedy), _) => (Phase::Degraded, format!("no certificate: {remedy}")),
        };
        Condition::new(phase, message)
    };
    needs.hosts.iter().map(|host| (host.clone(), condition(host))).collect()
}

fn failures(Attempts { issuer, count, next_at, failure }: &Attempts) -> Option<(u32, String)> {
    let (failure, next_at) = (failure.as_ref()?, next_at.trunc_subsecs(0));
    Some((*count, format!("the order from {issuer} failed, to be retried at {next_at}: {failure}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::certificates::fixtures::{
        ACME, SHOP, bundle, cached, day, host, issued, issuers, needs, orders,
    };
    use crate::model::certificates::orders::Record;

    fn chains(needs: &Needs, cached: &Cached, today: i64) -> Vec<String> {
        served(needs, cached, day(today)).iter().map(|bundle| bundle.chain.clone()).collect()
    }

    #[test]
    fn an_uploaded_certificate_wins_until_it_expires() {
        let uploads =
            [bundle("*.acme.test", 20), bundle("*.acme.test", 30), bundle("acme.test", 9)];
        let (needs, cached) = (needs([SHOP], uploads), cached(issued(0, 90)));
        assert_eq!(chains(&needs, &cached, 1), ["*.acme.test until 30"]);
        assert_eq!(chains(&needs, &cached, 31), ["shop.acme.test until 90"]);
        assert_eq!(chains(&needs, &Cached::new(), 31), ["*.acme.test until 30"]);
    }

    #[test]
    fn a_host_under_a_wildcard_route_gets_its_own_uploaded_certificate() {
        let needs = needs(["*.acme.test"], [bundle(SHOP, 30)]);
        assert_eq!(chains(&needs, &Cached::new(), 1), ["shop.acme.test until 30"]);
    }

    #[test]
    fn a_cached_certificate_gives_way_only_to_a_newer_one_or_to_a_complete_ledger() {
        let with_issued = |issued| orders(Record { issued: Some(issued), attempts: None });
        let (mut have, mut needs) = (cached(issued(5, 95)), needs([SHOP], []));
        for (orders, expected) in [
            (CertificateOrders::new(), 5),
            (with_issued(issued(0, 90)), 5),
            (with_issued(issued(9, 20)), 9),
        ] {
            refresh_cache(&mut have, &orders, &needs);
            assert_eq!(have[&host(SHOP)].at, day(expected));
        }
        needs.hosts.clear();
        for (complete, kept) in [(false, 1), (true, 0)] {
            needs.complete = complete;
            refresh_cache(&mut have, &CertificateOrders::new(), &needs);
            assert_eq!(have.len(), kept);
        }
    }

    #[test]
    fn a_host_says_how_its_certificate_stands() {
        let (none, valid, expired) = (Cached::new(), cached(issued(0, 90)), cached(issued(0, 2)));
        for (config, name, cached, count, phase, words) in [
            (ACME, SHOP, &none, 0, Phase::Progressing, "waiting for a certificate"),
            (ACME, SHOP, &none, 1, Phase::Degraded, "no such host"),
            (ACME, SHOP, &valid, 0, Phase::Healthy, "valid until"),
            (ACME, SHOP, &valid, 2, Phase::Healthy, "no such host"),
            (ACME, SHOP, &valid, 3, Phase::Degraded, "no such host"),
            (ACME, "*.acme.test", &none, 0, Phase::Degraded, "cannot prove a wildcard"),
            ("", SHOP, &none, 0, Phase::Degraded, "no certificate"),
            ("", "a.own.test", &none, 0, Phase::Healthy, "its own certificate"),
            ("", SHOP, &expired, 0, Phase::Degraded, "expired at"),
        ] {
            let failure = (count > 0).then(|| "no such host".to_owned());
            let attempts = Some(Attempts { issuer: "CA".into(), count, next_at: day(6), failure });
            let orders = orders(Record { issued: None, attempts });
            let provided = [host("*.own.test")];
            let all = conditions(
                &issuers(config),
                &needs([name], []),
                cached,
                &orders,
                &provided,
                day(5),
            );
            let condition = &all[&host(name)];
            assert!(condition.phase == phase && condition.message.contains(words), "{condition:?}");
        }
    }
}
