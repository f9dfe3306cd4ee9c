//! The work that the hub does unasked.

use std::convert::Infallible;

use nomadpaas_daemon::snapshot::Snapshot;
use nomadpaas_daemon::watchdog::watch;

use super::{gitops, monitor, rollouts};
use crate::controllers::webhooks::{self, Webhook};
use crate::controllers::{moves, quotas, roll_call};
use crate::state::Hub;

pub async fn run(hub: &Hub, webhooks: &Snapshot<Vec<Webhook>>) -> Infallible {
    tokio::select! {
        biased;
        never = watch("monitor", monitor::monitor(hub)) => never,
        never = watch("rollouts", rollouts::run(hub)) => never,
        never = watch("moves", Box::pin(moves::run(hub))) => never,
        never = Box::pin(roll_call::run(hub)) => never,
        never = watch("quotas", Box::pin(quotas::run(hub))) => never,
        never = Box::pin(gitops::run(hub)) => never,
        never = webhooks.drive(|current| async move { webhooks::run(&hub.state, &current).await }) => never,
    }
}
