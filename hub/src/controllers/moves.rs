//! Starts and ends moves of apps between clusters, by the rules in [`crate::rules::moves`].

use std::time::Duration;

use nomadpaas_daemon::snapshot::Snapshot;
use nomadpaas_shared::model::app::Strategy;
use tokio::time::sleep;

use super::Controller;
use crate::model::{Actor, Keys, Result, World};
use crate::rules::moves::mover::Mover;
use crate::rules::readiness::Readiness;
use crate::state::State;
use crate::state::fleet::Fleet;
use crate::state::fleet::moves::LiveReports;

/// Short compared with the time that an app takes to start.
const TICK: Duration = Duration::from_secs(1);

pub struct Moves<'a> {
    pub state: &'a State,
    pub fleet: &'a Fleet,
    pub keys: &'a Keys,
    pub strategy: &'a Snapshot<Strategy>,
    pub mover: Mover,
}

impl Controller for Moves<'_> {
    const NAME: &'static str = "moves";

    async fn wait(&mut self) {
        sleep(TICK).await;
    }

    async fn reconcile(&mut self, readiness: Readiness) -> Result<()> {
        let (world, strategy) = (self.state.world(), *self.strategy.load());
        let reports = LiveReports::on(self.fleet, &world, strategy);
        let Some(round) = self.mover.round(&world, &reports, readiness) else { return Ok(()) };
        let decided = self.state.change(Actor::hub(), |draft| {
            let before = World::clone(draft);
            let reports = LiveReports::on(self.fleet, &before, strategy);
            Ok(self.mover.decide(&round, draft, self.keys, &reports))
        });
        let visits = decided.await?;
        self.mover.remember(visits);
        Ok(())
    }
}
