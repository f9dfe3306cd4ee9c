//! Replaces the instances whose Consul tokens were lost in a restore or a wipe.
//!
//! Nomad logs an allocation in once, when it starts. With that token gone, its node can never put
//! it in the catalog again. The instances are replaced as in `nomadpaas restart`, and the edge
//! routes to the old ones meanwhile.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use chrono::{DateTime, TimeDelta};
use nomadpaas_shared::model::app::Component;
use nomadpaas_shared::model::intent::{AppIntent, ObjectKey};
use nomadpaas_shared::names::{AppId, ComponentName};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Observed, ObservedJob};
use crate::clients::consul::Login;
use crate::clients::nomad::Allocation;
use crate::model::event_kind::EventKind;
use crate::store::cluster::local;
use crate::writer::{Context, Result};

/// Nomad gives a Consul agent that has restarted its services again within 30 s.
const UNLISTED_FOR: Duration = Duration::from_secs(40);
/// Consul refuses a login if its clock is further behind Nomad's than this.
const CLOCK_SKEW: TimeDelta = TimeDelta::minutes(5);

/// Finds the instances that have lost their tokens. It lasts for one term, or until Consul is
/// restored.
#[derive(Default)]
pub struct LostTokens(Mutex<Memory>);

#[derive(Default)]
struct Memory {
    /// The apps whose tokens have been looked for.
    checked: BTreeSet<AppId>,
    /// The components that were replaced, and have yet to be in the catalog in full. Another
    /// replacement would not help them.
    replaced: BTreeSet<(AppId, ComponentName)>,
    /// Since when each allocation that is missing from the catalog has been so.
    unlisted: BTreeMap<AppId, BTreeMap<String, Instant>>,
}

impl LostTokens {
    /// Restarts the components whose instances have lost their tokens, and returns whether there
    /// were any.
    pub async fn replace_instances(
        &self,
        cx: &Context<'_>,
        app: &AppIntent,
        seen: &Observed,
    ) -> Result<bool> {
        let (id, env) = (&app.id, app.id.env_id());
        if !cx.tenant_cache.has_logins(&env) {
            return Ok(false);
        }
        let settled: Vec<_> = (app.components.iter().filter(|it| !it.kind.is_batch()))
            .filter_map(|it| Some((it, seen.get(id.job(&it.name).as_str())?)))
            .flat_map(|(component, seen)| settled(seen).map(move |it| (component, seen, it)))
            .collect();
        let overdue = self.overdue(id, &settled);
        let mut lost = BTreeMap::<&ComponentName, &Component>::new();
        for (component, _, allocation) in settled.iter().filter(|it| overdue.contains(&it.2.id)) {
            if self.0.lock().replaced.contains(&(id.clone(), component.name.clone())) {
                continue;
            }
            // With its node's Consul down, a new instance would fare no better.
            let node = cx.nomad.consul_name(&allocation.node_id).await?;
            if cx.consul.is_alive(node.as_ref().unwrap_or(&allocation.node_name)).await? {
                lost.insert(&component.name, component);
            }
        }
        if !settled.is_empty() && !self.0.lock().checked.contains(id) {
            let logins = cx.consul.logins(env.namespace().as_str()).await?;
            let without = settled.iter().filter(|(_, _, it)| !may_have_token(it, &logins));
            lost.extend(without.map(|(component, ..)| (&component.name, *component)));
        }
        if !lost.is_empty() {
            local::update(cx.store, Some(id), |decisions| {
                for component in lost.values() {
                    decisions.adjustments.restart(component);
                }
            })
            .await?;
            let names = lost.keys().map(|it| it.as_str()).collect::<Vec<_>>().join(", ");
            let message =
                format!("replacing the instances of {names}, whose tokens Consul has lost");
            let about = ObjectKey::App(id.clone());
            cx.store.journal.record(EventKind::AppDrift, Some(&about), &message).await;
            let mut memory = self.0.lock();
            memory.unlisted.remove(id);
            memory.replaced.extend(lost.keys().map(|name| (id.clone(), (*name).clone())));
        }
        self.0.lock().checked.insert(id.clone());
        Ok(!lost.is_empty())
    }

    /// The allocations that have been missing from the catalog for [`UNLISTED_FOR`].
    fn overdue(
        &self,
        app: &AppId,
        settled: &[(&Component, &ObservedJob, &Allocation)],
    ) -> Vec<String> {
        let unlisted = settled.iter().filter(|(_, seen, allocation)| {
            let is_its = |id: &str| id.contains(&allocation.id);
            seen.instances.as_ref().is_some_and(|all| !all.iter().any(|it| is_its(&it.service.id)))
        });
        let mut memory = self.0.lock();
        let before = memory.unlisted.remove(app).unwrap_or_default();
        let since = |id: &String| before.get(id).copied().unwrap_or_else(Instant::now);
        let now: BTreeMap<_, _> = unlisted.map(|it| (it.2.id.clone(), since(&it.2.id))).collect();
        let overdue = now.iter().filter(|(_, since)| since.elapsed() >= UNLISTED_FOR);
        let overdue = overdue.map(|(id, _)| id.clone()).collect();
        let is_listed = |name: &ComponentName| {
            let mut own = settled.iter().filter(|it| it.0.name == *name).peekable();
            own.peek().is_some() && own.all(|it| !now.contains_key(&it.2.id))
        };
        memory.replaced.retain(|(id, name)| id != app || !is_listed(name));
        if !now.is_empty() {
            memory.unlisted.insert(app.clone(), now);
        }
        overdue
    }
}

/// The allocations that run the job's newest version, unless that is still being deployed.
fn settled(seen: &ObservedJob) -> impl Iterator<Item = &Allocation> {
    let is_deployed = seen.deployment.as_ref().is_none_or(|it| it.status == "successful");
    let job = seen.job.as_ref().filter(|job| is_deployed && !job.stub.stop);
    seen.allocations.iter().filter(move |it| {
        job.is_some_and(|job| job.version == it.job_version)
            && it.is_wanted()
            && it.client_status == "running"
            && it.task_states.values().all(|task| task.state != "pending")
    })
}

/// Whether any token may be the allocation's. A token names its task and not its allocation, so
/// this can only show that none was created late enough.
fn may_have_token(allocation: &Allocation, logins: &[Login]) -> bool {
    const TASK: &str = "nomad_task_";
    let earliest = DateTime::from_timestamp_nanos(allocation.create_time) - CLOCK_SKEW;
    let names_it = |text: &str| {
        let is_unknown = !text.contains(TASK) && !text.contains("nomad_service_");
        is_unknown
            || allocation.task_states.keys().any(|it| text.contains(&format!("{TASK}{it}\"")))
    };
    logins.iter().any(|it| it.create_time >= earliest && names_it(&it.description))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_from_before_the_allocation_or_of_another_task_is_not_its_own() {
        let hour = |n: i64| DateTime::from_timestamp(n * 3600, 0).unwrap();
        let allocation = Allocation {
            create_time: hour(2).timestamp_nanos_opt().unwrap(),
            task_states: [("web".to_owned(), crate::clients::nomad::TaskState::default())].into(),
            ..Allocation::default()
        };
        let login = |task: &str, at| Login {
            description: format!(
                r#"token created via login: {{"requested_by":"nomad_task_{task}"}}"#
            ),
            create_time: hour(at),
        };
        assert!(may_have_token(&allocation, &[login("web", 2)]));
        assert!(!may_have_token(&allocation, &[login("web", 1), login("web-2", 2)]));
    }
}
