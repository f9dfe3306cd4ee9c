//! The loop that every controller runs in.

use std::convert::Infallible;

use nomadpaas_daemon::watchdog;
use tokio::time::Instant;

use crate::model::Result;
use crate::rules::readiness::Readiness;
use crate::state::State;
use crate::state::fleet::Fleet;

pub trait Controller {
    /// Names it in the log and to the watchdog.
    const NAME: &'static str;

    /// Returns when the next pass is due. It may wait for as long as it likes.
    async fn wait(&mut self);

    /// One pass. `readiness` says how far the fleet's status can be trusted. An error is logged,
    /// and the next pass tries again. The watchdog stops the hub if a pass gets stuck.
    async fn reconcile(&mut self, readiness: Readiness) -> Result<()>;
}

/// Runs controllers, from the moment that this hub starts or takes the lease.
#[derive(Clone, Copy)]
pub struct Harness<'a> {
    state: &'a State,
    fleet: &'a Fleet,
    started: Instant,
}

impl<'a> Harness<'a> {
    pub fn start(state: &'a State, fleet: &'a Fleet) -> Self {
        Self { state, fleet, started: Instant::now() }
    }

    pub async fn run<C: Controller>(self, mut controller: C) -> Infallible {
        let passes = async {
            loop {
                watchdog::waiting(controller.wait()).await;
                let readiness = self.fleet.readiness(&self.state.world(), self.started);
                if let Err(error) = controller.reconcile(readiness).await {
                    tracing::error!(
                        "the {} controller failed, and will try again: {error}",
                        C::NAME
                    );
                }
            }
        };
        watchdog::watch(C::NAME, Box::pin(passes)).await
    }
}
