//! Revoking an agent that leaves its cluster, unless another machine still runs as that agent.

use std::time::Duration;

use nomadpaas_shared::wire::{IDLE_TIMEOUT, LeaveReply};
use quinn::Connection;
use tokio::time::{Instant, sleep, timeout};

use super::Stream;
use crate::link::LinkError;
use crate::model::{Actor, AgentCert, AgentId};
use crate::rules::members;
use crate::state::Hub;

const POLL: Duration = Duration::from_millis(100);

/// How long the last packets of an agent that has just stopped may take to arrive.
const IN_FLIGHT: Duration = Duration::from_secs(2);

pub async fn serve(
    hub: &Hub,
    connection: &Connection,
    cert: &AgentCert,
    (answers, _): &mut Stream,
) -> Result<(), LinkError> {
    let farewell = if is_in_use(hub, &cert.agent).await {
        LeaveReply::InUse
    } else {
        let departed = hub.state.change(Actor::named(cert.agent.actor()), |draft| {
            members::check_issuer(draft, hub.keys.authority.base(), cert)?;
            members::depart(draft, cert)
        });
        departed.await?;
        LeaveReply::Revoked
    };
    answers.send(&farewell).await?;
    // Closing first could discard the answer.
    let _ = timeout(IDLE_TIMEOUT, connection.closed()).await;
    Ok(())
}

/// Whether another process still runs as this agent. A killed agent's connection lingers, so only a
/// new heartbeat counts.
async fn is_in_use(hub: &Hub, agent: &AgentId) -> bool {
    let stopped = Instant::now() + IN_FLIGHT;
    while let Some(heard) = hub.fleet.last_heard_as(agent) {
        if heard > stopped {
            return true;
        }
        sleep(POLL).await;
    }
    false
}
