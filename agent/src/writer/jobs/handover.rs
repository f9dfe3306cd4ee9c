//! Keeps an old job running until the one that replaces it is healthy.
//!
//! Nomad does that for two versions of one job. This does it across jobs: for a renamed component,
//! and for a route that moves to another component or app.

use std::collections::BTreeSet;

use nomadpaas_shared::edge::traefik::{self, tagged};
use nomadpaas_shared::model::app::{Component, Kind, Source, UpdateStrategy};
use nomadpaas_shared::model::intent::Body;
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::{AppId, ComponentName};
use nomadpaas_shared::translate::JobKind;

use super::observe::{Observed, ObservedJob, observe};
use super::plan::{Decision, Step};
use super::{health, volumes};
use crate::clients::nomad::LiveJob;
use crate::model::error::ApiError;
use crate::model::intents::Intents;
use crate::writer::Context;

/// A route that one of the app's jobs serves, and that a component elsewhere is to have.
#[derive(Debug, PartialEq)]
struct Transfer<'a> {
    from: &'a str,
    to: (&'a AppId, &'a Component),
    rule: String,
}

/// One app's desired components and observed jobs.
pub struct Handover<'a> {
    pub app: &'a AppId,
    pub components: &'a [Component],
    pub seen: &'a Observed,
}

impl<'a> Handover<'a> {
    /// Takes out the steps that would end a job, or one of its routes, too early. A forced deletion
    /// waits for nothing.
    pub async fn defer(
        &self,
        cx: &Context<'_>,
        decisions: &mut [Decision],
    ) -> Result<(), ApiError> {
        let intents = cx.store.intents();
        let body = intents.app(self.app).map(|it| &it.body);
        if matches!(body, Some(Body::Removal(removal)) if removal.forced) {
            return Ok(());
        }
        self.keep_removed_components(decisions);
        for Transfer { from, to: (app, component), rule } in self.transfers(&intents) {
            let is_ended = |it: &&mut Decision| it.job == from && ends_instances(it);
            let Some(decision) = decisions.iter_mut().find(is_ended) else { continue };
            let theirs = observe(cx, app, std::slice::from_ref(component)).await?;
            let theirs = theirs.get(app.job(&component.name).as_str());
            let own_rules: Vec<_> = self.components.iter().flat_map(rules).collect();
            let has_failed = intents.is_reverted(app) && app != self.app;
            if has_failed || !can_take_over(theirs, component, &rule, &own_rules) {
                wait(decision, &format!("{} of {}", component.name, app.name));
            }
        }
        // A job that must stop first, as when it holds a volume, does so before its successor is
        // registered.
        decisions.sort_by_key(|it| !matches!(it.step, Some(Step::Stop(_))));
        Ok(())
    }

    /// The job of a component that is gone runs on while others are starting, since one of those
    /// may be the same component under a new name.
    fn keep_removed_components(&self, decisions: &mut [Decision]) {
        let (wanted, removed) = decisions.split_at_mut(self.components.len());
        let starting: Vec<_> = (self.components.iter().zip(wanted))
            .filter(|(_, it)| !matches!(it.condition.phase, Phase::Healthy | Phase::Degraded))
            .map(|(component, _)| component)
            .collect();
        for decision in removed.iter_mut().filter(|it| ends_instances(it)) {
            if let Some(old) = self.seen.get(&decision.job).and_then(serving)
                && let Some(first) = starting.first()
                && starting.iter().all(|new| self.can_overlap(old, new))
            {
                wait(decision, first.name.as_str());
            }
        }
    }

    fn transfers<'b>(&self, intents: &'b Intents) -> Vec<Transfer<'b>>
    where
        'a: 'b,
    {
        let mut transfers = Vec::new();
        for (id, seen) in self.seen {
            let Some(old) = serving(seen) else { continue };
            let own = self.components.iter().find(|it| self.app.job(&it.name).as_str() == id);
            let kept: BTreeSet<_> = own.into_iter().flat_map(rules).collect();
            for rule in old.tags().flat_map(tagged::rules).filter(|it| !kept.contains(*it)) {
                // A reverted app still counts as the route's destination, so the route waits for
                // its fix.
                let failed = intents.reverted().map(|it| it.0).filter(|it| it.id != *self.app);
                let apps = intents.running_apps().chain(failed);
                let to = apps
                    .filter(|app| {
                        (&app.id.tenant, &app.id.env) == (&self.app.tenant, &self.app.env)
                    })
                    .flat_map(|app| app.components.iter().map(move |it| (&app.id, it)))
                    .find(|(_, component)| rules(component).any(|it| it == rule));
                // Waiting would never end for a component that cannot start until this one changes.
                let can_start = |(app, new): &(&AppId, &Component)| {
                    let waits_for_own = own.is_some_and(|own| self.depends_on(new, &own.name));
                    !(shares_port(old, new)
                        || *app == self.app && (waits_for_own || !self.can_overlap(old, new)))
                };
                transfers.extend(to.filter(can_start).map(|to| Transfer {
                    from: id,
                    to,
                    rule: rule.to_owned(),
                }));
            }
        }
        transfers
    }

    /// Whether `new` may run beside `old`.
    fn can_overlap(&self, old: &LiveJob, new: &Component) -> bool {
        let live = self.seen.get(self.app.job(&new.name).as_str()).and_then(|it| it.job.as_ref());
        let is_new = live.is_none_or(|job| job.version == 0);
        let mut exclusive = new.mounts().filter(|it| it.is_exclusive());
        let shares_volume = exclusive.any(|mount| match &mount.source {
            Source::Host { name } => volumes::is_mounted_by(old, self.app, name),
            Source::Csi { id, .. } => old.volumes().any(|it| it == id.as_str()),
            _ => false,
        });
        !(is_new && new.update == UpdateStrategy::Recreate
            || shares_volume
            || shares_port(old, new))
    }

    fn depends_on(&self, component: &Component, other: &ComponentName) -> bool {
        let mut needed =
            self.components.iter().filter(|it| component.depends_on.contains(&it.name));
        needed.any(|it| it.name == *other || self.depends_on(it, other))
    }
}

/// Whether the job of `component` is ready for the requests of `rule`. `wants` has the rules that
/// the app which gives `rule` up is to have instead.
fn can_take_over(
    seen: Option<&ObservedJob>,
    component: &Component,
    rule: &str,
    wants: &[String],
) -> bool {
    let Some((seen, job)) = seen.and_then(|seen| Some((seen, seen.job.as_ref()?))) else {
        return false;
    };
    let kind = if component.kind == Kind::Daemon { JobKind::System } else { JobKind::Service };
    let served: Vec<_> = job.tags().flat_map(tagged::rules).collect();
    // Two jobs that swap routes would wait for each other. Both have instances, so both go ahead.
    let is_swap = wants
        .iter()
        .any(|it| served.contains(&it.as_str()) && rules(component).all(|own| own != *it));
    (served.contains(&rule) || is_swap) && health::of(kind, job, seen).phase == Phase::Healthy
}

/// The job, if it is long-running and has an instance. A periodic job is never kept beside its
/// successor, since both would launch.
fn serving(seen: &ObservedJob) -> Option<&LiveJob> {
    let runs = seen.allocations.iter().any(|it| it.is_wanted() && it.client_status == "running");
    seen.job.as_ref().filter(|job| runs && job.r#type != "batch" && !job.stub.stop)
}

fn shares_port(old: &LiveJob, new: &Component) -> bool {
    new.ports
        .iter()
        .filter_map(|it| it.node_port)
        .any(|port| old.static_ports().any(|it| it == port))
}

fn rules(component: &Component) -> impl Iterator<Item = String> {
    component.ingresses.iter().filter_map(|it| Some(traefik::rule(it.host.as_ref()?, &it.path)))
}

fn ends_instances(decision: &Decision) -> bool {
    matches!(decision.step, Some(Step::Stop(_) | Step::Register(_)))
}

fn wait(decision: &mut Decision, successor: &str) {
    let message = format!("keeps running as it is until {successor} is healthy");
    (decision.step, decision.condition) = (None, Condition::new(Phase::Progressing, message));
}

#[cfg(test)]
mod tests;
