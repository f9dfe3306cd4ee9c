//! Ends a [roll call](crate::rules::recovery::roll_call), in which a restored hub waits for its
//! agents to say what was revoked, once they have had time to answer.

use std::time::Duration;

use nomadpaas_shared::model::app::Strategy;
use tokio::time::sleep;

use super::Controller;
use crate::model::Result;
use crate::rules::readiness::{Readiness, RollCallTimer, is_restoring};
use crate::rules::recovery::roll_call;
use crate::state::State;
use crate::state::fleet::Fleet;

const TICK: Duration = Duration::from_millis(250);

pub struct RollCall<'a> {
    pub state: &'a State,
    pub fleet: &'a Fleet,
    pub timer: RollCallTimer,
}

impl Controller for RollCall<'_> {
    const NAME: &'static str = "roll call";

    async fn wait(&mut self) {
        let _ = self.state.watch().wait_for(is_restoring).await;
        sleep(TICK).await;
    }

    async fn reconcile(&mut self, readiness: Readiness) -> Result<()> {
        let world = self.state.world();
        let has_agent =
            |it: &_| self.fleet.view(&world, |view| !view.cluster(it).agents.is_empty());
        if !self.timer.is_over(&world, readiness, has_agent) {
            return Ok(());
        }
        let absent = self.fleet.fleet_status(&world, Strategy::default()).absent(&world);
        self.state.update(|draft| roll_call::end(draft, absent)).await
    }
}
