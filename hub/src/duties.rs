//! The work that the hub does unasked.

use std::convert::Infallible;

use nomadpaas_daemon::snapshot::Snapshot;
use nomadpaas_daemon::watchdog::watch;

use crate::backup::roll_call;
use crate::rollout::fallbacks;
use crate::webhooks::{self, Webhook};
use crate::{Hub, fleet, gitops, moves, rollout};

pub async fn run(hub: &Hub, webhooks: &Snapshot<Vec<Webhook>>) -> Infallible {
    tokio::select! {
        biased;
        never = watch("monitor", fleet::monitor(hub)) => never,
        never = watch("rollouts", rollout::duty::run(hub)) => never,
        never = watch("moves", Box::pin(moves::run(hub))) => never,
        never = Box::pin(roll_call::run(hub)) => never,
        never = watch("quotas", Box::pin(fallbacks::run(hub))) => never,
        never = Box::pin(gitops::duty::run(hub)) => never,
        never = webhooks.drive(|current| async move { webhooks::run(&hub.state, &current).await }) => never,
    }
}
