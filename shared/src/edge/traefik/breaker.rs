//! A circuit breaker that a handful of requests cannot open.
//!
//! The expressions of Traefik 3.7 see the share of failures in the last 10 s, and not the number of
//! requests. One failure on a quiet route is a share of 100%. But few requests can only give a
//! simple fraction, such as 1/1 or 2/7, so the expression rules all of those out.
//!
//! That also rules out a route on which every request fails. Traefik's passive health check covers
//! that case, because it counts each replica's failures in a row.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Serialize;

use super::middleware::Millis;
use crate::model::chain::CircuitBreaker;

/// The fewest requests that can open the breaker. The expression grows with the square of this.
const MIN_REQUESTS: u32 = 20;

/// The time over which Traefik's breaker counts, and for which it stays open.
const WINDOW: Duration = Duration::from_secs(10);

/// A network error is answered with 502 or 504, so this share includes those.
const SERVER_ERRORS: &str = "ResponseCodeRatio(500,600,0,600)";

pub(super) fn expression(breaker: CircuitBreaker) -> String {
    let CircuitBreaker { network_error_percent: network, server_error_percent: server } = breaker;
    let is_failing = format!("(NetworkErrorRatio()>{network}||{SERVER_ERRORS}>{server})");
    let lowest = u32::from(u8::from(network.min(server)));
    let fractions = (1..MIN_REQUESTS).flat_map(|all| (1..=all).map(move |failed| (failed, all)));
    // Rust prints the shortest text that reads back as the same number, so Go's comparison is exact.
    let ruled_out: BTreeSet<_> = fractions
        .filter(|(failed, all)| failed * 100 > lowest * all)
        .map(|(failed, all)| format!("&&{SERVER_ERRORS}!={:?}", f64::from(failed) / f64::from(all)))
        .collect();
    [is_failing].into_iter().chain(ruled_out).collect()
}

/// Traefik's passive health check, which takes a replica out for a while after repeated failures.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PassiveCheck {
    failure_window: Millis,
    max_failed_attempts: u32,
}

impl PassiveCheck {
    /// `None` if the breaker ignores 5xx answers, since the passive check always counts them.
    pub fn of(breaker: CircuitBreaker) -> Option<Self> {
        let check = Self { failure_window: Millis(WINDOW), max_failed_attempts: MIN_REQUESTS };
        (!breaker.server_error_percent.is_all()).then_some(check)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_share_of_a_few_requests_opens_the_breaker_and_a_share_of_many_does() {
        let expression = expression(CircuitBreaker::on());
        let ruled_out: Vec<f64> =
            expression.split("&&").filter_map(|it| it.split_once("!=")?.1.parse().ok()).collect();
        let opens = |failed: u32, all: u32| {
            let share = f64::from(failed) / f64::from(all);
            share > 0.25 && !ruled_out.contains(&share)
        };
        for all in 1..MIN_REQUESTS {
            assert!((0..=all).all(|failed| !opens(failed, all)), "of {all}");
        }
        assert!(opens(7, 20) && opens(19, 20) && opens(51, 101));
    }
}
