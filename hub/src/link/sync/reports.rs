//! Takes an agent's reports into the fleet.

use std::convert::Infallible;

use anyhow::{Context, ensure};
use nomadpaas_shared::model::status::Subject;
use nomadpaas_shared::wire::{Digest, IDLE_TIMEOUT, Reader, Report};
use tokio::io::AsyncRead;
use tokio::sync::watch;
use tokio::time::timeout;

use super::MAX_OBJECTS;
use crate::link::throttle::Throttle;
use crate::model::AgentId;
use crate::rules::recovery::merge;
use crate::state::Hub;
use crate::state::fleet::Session;

/// Passes on the agent's reports until it falls silent. Intents that it reports on and the hub does
/// not know go into `unknown`: it had them from its cluster, after it sent its digest.
pub async fn take(
    hub: &Hub,
    agent: &AgentId,
    session: &Session<'_>,
    unknown: &watch::Sender<Digest>,
    reports: &mut Reader<impl AsyncRead + Unpin>,
) -> anyhow::Result<Infallible> {
    let mut throttle = Throttle::new();
    loop {
        let (report, bytes): (Report, _) = timeout(IDLE_TIMEOUT, reports.receive_sized())
            .await
            .context("the agent fell silent")??;
        if !report.statuses.is_empty() {
            let world = hub.state.world();
            for (subject, status) in &report.statuses {
                if let (Subject::Object(key), Some(status)) = (subject, status)
                    && merge::is_news(&world, &agent.cluster, key, status.version)
                {
                    let count = unknown.borrow().len();
                    ensure!(count < MAX_OBJECTS, "the agent reports on too many unknown objects");
                    unknown.send_modify(|all| _ = all.insert(key.clone(), status.version));
                }
            }
        }
        session.report(report)?;
        throttle.spend(bytes).await;
    }
}
