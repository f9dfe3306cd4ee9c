//! Refuses a clone: a second machine that runs with a copy of an agent's data directory.

use std::time::Duration;

use tokio::time::sleep;

use crate::link::LinkError;
use crate::model::{AgentId, EventKind, Refusal};
use crate::state::Hub;
use crate::state::fleet::{Instance, Refused, Session};

/// How long a refused clone stays listed. One that still runs dials again within 10 s.
const SHOWN_FOR: Duration = Duration::from_secs(15);

/// Starts the agent's session. For a clone it calls `refuse`, keeps the clone listed among its
/// cluster's agents for [`SHOWN_FOR`], and then fails.
pub async fn start_session<'a>(
    hub: &'a Hub,
    agent: &AgentId,
    version: &str,
    instance: Option<Instance>,
    refuse: impl FnOnce(&LinkError),
) -> Result<Session<'a>, LinkError> {
    let Refused { reason, is_news, shown: _shown } =
        match hub.fleet.arrive(agent, version, instance) {
            Ok(session) => return Ok(session),
            Err(refused) => refused,
        };
    let error = Refusal::Conflict.because(&reason).into();
    refuse(&error);
    if is_news {
        let message = format!("{}: {reason}", agent.node);
        hub.state.update(|it| it.event(EventKind::AgentClone, &agent.cluster, &message)).await?;
    }
    sleep(SHOWN_FOR).await;
    Err(error)
}
