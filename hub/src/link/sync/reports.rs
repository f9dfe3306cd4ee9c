//! Takes an agent's reports into the fleet.

use std::convert::Infallible;
use std::mem;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, ensure};
use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::status::Subject;
use nomadpaas_shared::wire::{Digest, Reader, Report, SILENCE};
use tokio::io::AsyncRead;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::MAX_OBJECTS;
use crate::link::throttle::Throttle;
use crate::model::AgentId;
use crate::rules::recovery::merge;
use crate::state::Hub;
use crate::state::fleet::Session;

/// Intents that an agent reports on and the hub does not know: it had them from its cluster, after
/// it sent its digest.
#[derive(Default)]
pub struct UnknownIntents {
    unknown: Mutex<Digest>,
    noted: Notify,
}

impl UnknownIntents {
    fn note(&self, key: ObjectKey, version: Version) -> anyhow::Result<()> {
        let mut unknown = self.unknown.lock().unwrap_or_else(PoisonError::into_inner);
        ensure!(unknown.len() < MAX_OBJECTS, "the agent reports on too many unknown objects");
        unknown.insert(key, version);
        self.noted.notify_one();
        Ok(())
    }

    pub async fn take(&self) -> Digest {
        self.noted.notified().await;
        mem::take(&mut self.unknown.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

pub async fn take(
    hub: &Hub,
    agent: &AgentId,
    session: &Session<'_>,
    unknown: &UnknownIntents,
    reports: &mut Reader<impl AsyncRead + Unpin>,
) -> anyhow::Result<Infallible> {
    let mut throttle = Throttle::new();
    loop {
        let (report, bytes): (Report, _) =
            timeout(SILENCE, reports.receive_sized()).await.context("the agent fell silent")??;
        if !report.statuses.is_empty() {
            let world = hub.state.world();
            for (subject, status) in &report.statuses {
                if let (Subject::Object(key), Some(status)) = (subject, status)
                    && merge::is_news(&world, &agent.cluster, key, status.version)
                {
                    unknown.note(key.clone(), status.version)?;
                }
            }
        }
        session.report(report)?;
        throttle.spend(bytes).await;
    }
}
