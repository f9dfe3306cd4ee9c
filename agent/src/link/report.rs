//! Sends the node's status to the hub: all of it at first, and then what changes.

use std::convert::Infallible;
use std::time::Duration;

use nomadpaas_shared::wire::{HEARTBEAT, Report, Writer};
use tokio::io::AsyncWrite;
use tokio::time::{sleep, timeout};

use crate::store::status::{NodeStatus, StatusReporter};

/// Changes within this time of a report share the next one.
const DEBOUNCE: Duration = Duration::from_millis(20);

/// Finding the changes means comparing every status, so a node with many reports less often.
const DEBOUNCE_PER_STATUS: Duration = Duration::from_micros(100);
const MAX_DEBOUNCE: Duration = Duration::from_secs(1);

/// Keeps a report well inside one frame, even with the longest messages.
const MAX_STATUSES: usize = 500;

pub async fn stream(
    reporter: &StatusReporter,
    mut reports: Writer<impl AsyncWrite + Unpin>,
) -> anyhow::Result<Infallible> {
    let mut updates = reporter.watch();
    let mut known = NodeStatus::default();
    loop {
        let report = next_report(&mut known, &updates.borrow_and_update());
        reports.send(&report).await?;
        if report.statuses.len() < MAX_STATUSES {
            let statuses = u32::try_from(known.statuses.len()).unwrap_or(u32::MAX);
            sleep((DEBOUNCE_PER_STATUS * statuses).clamp(DEBOUNCE, MAX_DEBOUNCE)).await;
            let _ = timeout(HEARTBEAT, updates.changed()).await;
        }
    }
}

/// Returns what changed between `known`, which the hub has, and `now`. Updates `known` to match.
fn next_report(known: &mut NodeStatus, now: &NodeStatus) -> Report {
    let withdrawn = known.statuses.keys().filter(|subject| !now.statuses.contains_key(subject));
    let changed =
        now.statuses.iter().filter(|(subject, it)| known.statuses.get(subject) != Some(it));
    let statuses: Vec<_> = (withdrawn.map(|subject| (subject.clone(), None)))
        .chain(changed.map(|(subject, status)| (subject.clone(), Some(status.clone()))))
        .take(MAX_STATUSES)
        .collect();
    for (subject, status) in statuses.iter().cloned() {
        match status {
            Some(status) => known.statuses.insert(subject, status),
            None => known.statuses.remove(&subject),
        };
    }
    let health = (known.health != now.health).then(|| now.health.clone());
    known.health.clone_from(&now.health);
    Report { health, statuses }
}

#[cfg(test)]
mod tests {
    use nomadpaas_shared::model::Generation;
    use nomadpaas_shared::model::status::{Condition, Phase, Status, Subject};

    use super::*;

    fn with_routes(apps: std::ops::Range<usize>) -> NodeStatus {
        let status = Status::new(Generation(1).into(), Condition::new(Phase::Healthy, ""));
        let subjects = apps.map(|n| Subject::Routes(format!("acme/default/a{n}").parse().unwrap()));
        NodeStatus {
            statuses: subjects.map(|it| (it, status.clone())).collect(),
            ..NodeStatus::default()
        }
    }

    #[test]
    fn reports_are_bounded_and_end_in_a_bare_heartbeat() {
        let (mut known, now) = (with_routes(0..10), with_routes(5..MAX_STATUSES + 10));
        assert_eq!(next_report(&mut known, &now).statuses.len(), MAX_STATUSES);
        assert_eq!(next_report(&mut known, &now).statuses.len(), 5);
        assert_eq!(next_report(&mut known, &now), Report::default());
        assert_eq!(known, now);
    }
}
