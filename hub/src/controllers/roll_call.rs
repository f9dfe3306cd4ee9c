//! Ends a [roll call](crate::rules::recovery::roll_call), in which a restored hub waits for its
//! agents to say what was revoked, once they have had time to answer.

use std::time::Duration;

use nomadpaas_shared::model::app::Strategy;
use tokio::time::{Instant, sleep};

use super::Controller;
use crate::model::Result;
use crate::rules::readiness::Readiness;
use crate::rules::recovery::roll_call;
use crate::state::State;
use crate::state::fleet::{Fleet, View};

/// How long to wait for the other clusters once one is heard. An agent may take 15 s to notice that
/// its hub has gone, and 10 s more to dial again.
const WAIT: Duration = Duration::from_secs(30);

const TICK: Duration = Duration::from_millis(250);

pub struct RollCall<'a> {
    pub state: &'a State,
    pub fleet: &'a Fleet,
    /// When an agent was first connected during this roll call.
    pub first_heard: Option<Instant>,
}

impl Controller for RollCall<'_> {
    const NAME: &'static str = "roll call";

    async fn wait(&mut self) {
        let _ = self.state.watch().wait_for(|world| world.roll_call().is_some()).await;
        sleep(TICK).await;
    }

    /// If clusters are enrolled and no agent ever connects, the roll call never ends.
    async fn reconcile(&mut self, _: Readiness) -> Result<()> {
        let world = self.state.world();
        let enrolled = || world.clusters.values().filter(|cluster| cluster.enrolled);
        let has_agent = |view: View<'_>| enrolled().any(|it| !view.cluster(it).agents.is_empty());
        if self.first_heard.is_none() && self.fleet.view(&world, has_agent) {
            self.first_heard = Some(Instant::now());
        }
        // Hearing from every known cluster is not enough: each of them may have been deleted since
        // the backup, which only a later cluster can say.
        let has_waited = self.first_heard.is_some_and(|since| since.elapsed() >= WAIT);
        if !has_waited && enrolled().next().is_some() {
            return Ok(());
        }
        self.first_heard = None;
        let absent = self.fleet.fleet_status(&world, Strategy::default()).absent(&world);
        self.state.update(|draft| roll_call::end(draft, absent)).await
    }
}
