//! Completes a dry run by asking each cluster what it would change.

use nomadpaas_shared::api::plan::Plan;
use nomadpaas_shared::wire::{AppRequest, PlanReply, Request};

use crate::link::ask::{self, AT_ONCE};
use crate::model::{App, Result, World};
use crate::rules::plan::Preview;
use crate::state::Hub;

/// The plan for deploying `app`. `after` is the hub's state with that deploy applied.
pub async fn live(hub: &Hub, after: &World, app: &App) -> Result<Plan> {
    let before = hub.state.world();
    let preview = Preview { before: &before, after, app };
    let tenant = after.tenant(app.id.tenant.as_str())?.tenant.id;
    let (mut clusters, mut requests) = (preview.clusters(), Vec::new());
    for plan in &mut clusters {
        if app.spec.claim().is_some_and(|claim| claim.module().is_some()) {
            let message = "OpenTofu makes its own plan when the cluster runs it; a bound app \
                           restarts if an output that it reads changes";
            message.clone_into(&mut plan.message);
        } else if !ask::is_connected(hub, &plan.cluster) {
            ask::NOT_CONNECTED.clone_into(&mut plan.message);
        } else if requests.len() == AT_ONCE {
            plan.message = format!("a plan asks only the first {AT_ONCE} clusters that are online");
        } else {
            let request = AppRequest::Plan(preview.candidate(&hub.keys, &plan.cluster));
            let request = Request::App { app: app.id.clone(), tenant, request };
            requests.push((plan.cluster.clone(), request));
        }
    }

    for (cluster, answer) in ask::each(hub, requests).await {
        let Some(plan) = clusters.iter_mut().find(|it| it.cluster == cluster) else { continue };
        match answer {
            Ok(PlanReply { message, jobs, readers, access }) => {
                (plan.checked, plan.message, plan.jobs) = (true, message, jobs);
                plan.readers = readers;
                plan.access.splice(..0, access);
            }
            Err(error) => plan.message = ask::reason(&cluster, &error),
        }
    }
    Ok(Plan { clusters, quota: preview.quota() })
}
