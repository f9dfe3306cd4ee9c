//! The wait after a restore or a rebuild, until the agents have said what was revoked.
//!
//! A backup has the API keys and the clusters of its day. While the roll call lasts, those keys are
//! suspended, no cluster is sent anything, and neither Git sources nor rollouts move.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::model::{About, Actor};
use crate::state::{Hub, State};

/// How long to wait for the other clusters once one is heard. An agent may take 15 s to notice that
/// its hub has gone, and 10 s more to dial again.
const PATIENCE: Duration = Duration::from_secs(30);

const TICK: Duration = Duration::from_millis(250);

/// Returns once no roll call is under way.
pub async fn ended(state: &State) {
    let _ = state.watch().wait_for(|world| world.roll_call().is_none()).await;
}

/// Ends each roll call when its time has come.
pub async fn run(hub: &Hub) -> Infallible {
    loop {
        let _ = hub.state.watch().wait_for(|world| world.roll_call().is_some()).await;
        let absent = await_clusters(hub).await;
        let end = hub.state.change(Actor::hub(), |draft| {
            let Some(roll_call) = draft.roll_call().cloned() else { return Ok(()) };
            draft.remove(&roll_call);
            let message = format!("ended the wait for the agents, with {absent} clusters absent");
            draft.event("hub.rollCall", About::Hub, message);
            Ok(())
        });
        if let Err(error) = Box::pin(end).await {
            tracing::error!("cannot end the wait for the agents: {error}");
        }
    }
}

/// Returns how many clusters have not answered. With no agent at all, it waits for ever.
async fn await_clusters(hub: &Hub) -> usize {
    let mut first_heard = None;
    loop {
        sleep(TICK).await;
        let (world, online) = (hub.state.world(), hub.outlook().online);
        let enrolled = || world.clusters.values().filter(|cluster| cluster.enrolled);
        let has_agent = || {
            hub.fleet.view(&world, |view| enrolled().any(|it| !view.cluster(it).agents.is_empty()))
        };
        first_heard = first_heard.or_else(|| has_agent().then(Instant::now));

        let absent = enrolled().filter(|cluster| !online.contains_key(&cluster.name)).count();
        // Hearing from every known cluster is not enough: each of them may have been deleted since
        // the backup, which only a later cluster can say.
        let has_waited = first_heard.is_some_and(|since| since.elapsed() >= PATIENCE);
        if has_waited || enrolled().next().is_none() {
            return absent;
        }
    }
}
