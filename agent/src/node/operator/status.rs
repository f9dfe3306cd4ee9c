//! `nomadpaas-agent status`: what one node knows, whatever else is down.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use nomadpaas_shared::model::intent::{Body, ObjectKey};
use nomadpaas_shared::model::status::{Status, Subject};
use tokio::time::timeout;

use crate::model::intents::{DesiredState, Intents};
use crate::model::local::Replacement;
use crate::store::Store;
use crate::store::cluster::Lock;
use crate::store::identity::{Enrolment, Identity};
use crate::store::ledger::Ledger;
use crate::store::status::HOLD;

/// How long to wait for Consul to name the writer. The rest of the report does not need Consul.
const TIMEOUT: Duration = Duration::from_secs(2);

pub async fn of_agent(store: &Store) -> String {
    let writer = match timeout(TIMEOUT, Lock::new(store).holder()).await {
        Ok(Ok(Some(node))) => node.to_string(),
        Ok(Ok(None)) => "none; deploys and repairs wait for one".to_owned(),
        Ok(Err(error)) => format!("unknown: {error}"),
        Err(_) => "unknown: Consul does not answer".to_owned(),
    };
    let (reporter, intents) = (store.reporter.watch(), store.intents());
    let latest = reporter.borrow();
    let hub = match &latest.link {
        Some(Ok(address)) => format!("connected at {address}"),
        Some(Err(reason)) => format!("not connected: {reason}"),
        None => "not connected yet".to_owned(),
    };
    let mut facts = vec![("agent", "running".to_owned()), ("hub", hub), ("writer", writer)];
    // Controllers often report the same problem, so deduplicate. A hold is printed separately.
    let problems = latest.health.problems.iter().filter(|(part, _)| *part != HOLD);
    let problems: BTreeSet<_> = problems.map(|(_, problem)| problem).collect();
    facts.extend(problems.into_iter().map(|problem| ("problem", problem.clone())));
    report(&store.identity.enrolment, facts, &intents, &latest.statuses)
}

pub fn of_disk(dir: &Path) -> anyhow::Result<String> {
    let identity = Identity::read(dir)?.with_context(|| {
        format!(
            "no agent has joined a hub with the data directory {}; run `nomadpaas-agent join`, or \
             name the right directory with --data-dir",
            dir.display()
        )
    })?;
    let intents = &Ledger::read(&dir.join("ledger"), &identity.intent_key())?;
    let facts = vec![("agent", "stopped; showing what it last saved on disk".to_owned())];
    Ok(report(&identity.enrolment, facts, intents, &BTreeMap::new()))
}

/// The text that `status` prints: the `facts` about the agent, each with its label, then each app.
fn report(
    Enrolment { node, cluster, .. }: &Enrolment,
    mut facts: Vec<(&str, String)>,
    intents: &Intents,
    statuses: &BTreeMap<Subject, Status>,
) -> String {
    facts.insert(0, ("node", format!("{node}, of the cluster {cluster}")));
    facts.extend(
        intents.overlay.cluster_hold().map(|it| ("hold", format!("the cluster is held {it}"))),
    );
    if !intents.complete {
        facts.push(("ledger", "incomplete, so apps may be missing here".to_owned()));
    }
    let mut output: Vec<_> = facts.iter().map(|(label, fact)| format!("{label:9}{fact}")).collect();
    for key in intents.keys() {
        let ObjectKey::App(id) = &key else { continue };
        let (_, DesiredState::Run(app, _)) = intents.desired_state(id) else { continue };
        let mut lines = vec![match intents.replacement(id) {
            None => ("runs", format!("revision {}", app.revision)),
            Some(Replacement::Override(it)) => ("runs", format!("an override {}", it.note)),
            Some(Replacement::Revert(it)) => {
                ("runs", format!("revision {}, after a failure: {}", app.revision, it.reason))
            }
        }];
        let hold = intents.overlay.get(Some(id)).and_then(|decisions| decisions.hold.as_ref());
        lines.extend(hold.map(|hold| ("held", hold.to_string())));
        lines.extend(intents.waiting.get(&key).map(|intent| match &intent.body {
            Body::App(next) => ("waiting", format!("revision {}", next.revision)),
            _ => ("waiting", "its removal".to_owned()),
        }));
        for (label, subject) in
            [("jobs", Subject::Object(key.clone())), ("routes", Subject::Routes(id.clone()))]
        {
            let condition = statuses.get(&subject).map(|status| &status.condition);
            lines.extend(condition.map(|it| (label, format!("{}: {}", it.phase, it.message))));
        }
        output.push(format!("\n{id}"));
        output.extend(lines.iter().map(|(label, text)| format!("  {label:9}{text}")));
    }
    output.join("\n")
}
