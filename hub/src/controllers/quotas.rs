//! Frees the quota that an app reserves for rolling back to a larger revision, cluster by cluster,
//! as its newest revision becomes healthy.

use std::time::Duration;

use tokio::time::sleep;

use super::Controller;
use crate::model::Result;
use crate::rules::quotas;
use crate::rules::readiness::Readiness;
use crate::state::State;
use crate::state::fleet::Fleet;

const TICK: Duration = Duration::from_secs(2);

pub struct Quotas<'a> {
    pub state: &'a State,
    pub fleet: &'a Fleet,
}

impl Controller for Quotas<'_> {
    const NAME: &'static str = "quotas";

    async fn wait(&mut self) {
        sleep(TICK).await;
    }

    async fn reconcile(&mut self, _: Readiness) -> Result<()> {
        let world = self.state.world();
        let spare = self.fleet.spare_fallbacks(&world);
        if spare.is_empty() {
            return Ok(());
        }
        self.state.update(|draft| quotas::release_fallbacks(draft, &spare)).await
    }
}
