//! An app's workflow and `rollout` policy, as a list of waves and waits.

use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use chrono::{DateTime, Utc};
use nomadpaas_shared::model::app::{Action, Amount, Delivery, Deploy, Step};
use nomadpaas_shared::names::{ClusterName, ComponentName};

use crate::model::rollout::{Rollout, Spread, State, StepsLeft};
use crate::model::{App, Cluster, Stage, Wait, Wave, World};
use crate::rules::placement::Placement;

/// A wave's default deadline. It is twice what Nomad gives a deployment, so that a cluster usually
/// reports its own failure first.
const DEADLINE: Duration = Duration::from_mins(10);

/// The default size of a wave, if neither the `rollout` policy nor a workflow divides the clusters.
const BATCH: Amount = Amount::Percent(25);

pub fn stages(placement: Placement<'_>) -> Vec<Stage> {
    let delivery = &placement.app.spec.delivery;
    let steps = steps(delivery);
    // The old copy in a move may be on a cluster that is lost. It gets the revision at the end.
    let takes_part = |name| placement.includes(name) && !placement.app.is_leaving(name);
    let clusters = placement.candidates().filter(|cluster| takes_part(&cluster.name));
    let turns: Vec<_> = clusters.map(|it| (&it.name, turns(placement, &steps, it))).collect();
    let asks_each_time = delivery.rollout.as_ref().is_some_and(|policy| policy.needs_approval);

    let mut stages = Vec::new();
    for (index, Step { name, action, timeout }) in steps.iter().enumerate() {
        let wait = |place| Wait { place, message: None, duration: None, timeout: *timeout };
        let deploy = match action {
            Action::Deploy(deploy) => deploy,
            Action::Suspend { duration, message } => {
                let (duration, message) = (*duration, message.clone());
                let place = format!("at the step {name}");
                stages.push(Stage::Wait(Wait { message, duration, ..wait(place) }));
                continue;
            }
        };
        if deploy.needs_approval {
            stages.push(Stage::Wait(wait(format!("before the step {name}"))));
        }
        let members: Vec<_> =
            turns.iter().filter(|(_, turns)| turns.values().any(|turn| *turn == index)).collect();
        for batch in members.chunks(batch_size(delivery, deploy.parallelism, members.len())) {
            if asks_each_time && lacks_approval(&stages) {
                let next = stages.iter().filter_map(Stage::wave).count() + 1;
                stages.push(Stage::Wait(wait(format!("before wave {next}"))));
            }
            let partly = batch.iter().filter(|(_, turns)| turns.values().any(|turn| *turn > index));
            let partly = partly.map(|(cluster, turns)| {
                let so_far = turns.iter().filter(|(_, turn)| **turn <= index);
                ((*cluster).clone(), so_far.map(|(name, _)| (*name).clone()).collect())
            });
            stages.push(Stage::Wave(Wave {
                step: name.clone(),
                clusters: batch.iter().map(|(cluster, _)| (*cluster).clone()).collect(),
                partly: partly.collect(),
                steps_left: StepsLeft((steps.len() - index) as u64),
                deadline: timeout.unwrap_or_else(|| deadline(delivery)),
            }));
        }
    }
    stages
}

/// The stages for `clusters`, which came to match after `planned` was made. Each cluster gets the
/// whole revision in one wave, with the limits and approvals of the steps that would have brought
/// it.
pub fn late(placement: Placement<'_>, planned: &[Stage], clusters: &[&Cluster]) -> Vec<Stage> {
    let delivery = &placement.app.spec.delivery;
    let steps = steps(delivery);
    // By the last of their steps: the clusters, and whether any of their steps needs an approval.
    let mut groups: BTreeMap<usize, (Vec<&ClusterName>, bool)> = BTreeMap::new();
    for cluster in clusters {
        let turns = turns(placement.once_settled(), &steps, cluster);
        let last = turns.values().copied().max().unwrap_or(0);
        let (members, asks) = groups.entry(last).or_default();
        members.push(&cluster.name);
        *asks |= turns.values().any(|turn| needs_approval(&steps, *turn));
    }
    let asks_each_time = delivery.rollout.as_ref().is_some_and(|policy| policy.needs_approval);

    let (mut stages, mut waves) = (Vec::new(), planned.iter().filter_map(Stage::wave).count());
    for (index, (members, mut step_asks)) in groups {
        let Step { action, timeout, .. } = &steps[index];
        let parallelism = match action {
            Action::Deploy(deploy) => deploy.parallelism,
            Action::Suspend { .. } => None,
        };
        for batch in members.chunks(batch_size(delivery, parallelism, members.len())) {
            waves += 1;
            if mem::take(&mut step_asks) || (asks_each_time && waves > 1) {
                let place = format!("before wave {waves}");
                let wait = Wait { place, message: None, duration: None, timeout: *timeout };
                stages.push(Stage::Wait(wait));
            }
            stages.push(Stage::Wave(Wave {
                step: "joined meanwhile".to_owned(),
                clusters: batch.iter().copied().cloned().collect(),
                partly: BTreeMap::new(),
                steps_left: StepsLeft(0),
                deadline: timeout.unwrap_or_else(|| deadline(delivery)),
            }));
        }
    }
    stages
}

/// Whether someone must approve the step at `index`: it has `auto: false`, or a `suspend` with no
/// duration stands between it and the step that deploys before it.
fn needs_approval(steps: &[Step], index: usize) -> bool {
    let before = steps[..index].iter().rev().map(|step| &step.action);
    let mut suspends = before.take_while(|action| matches!(action, Action::Suspend { .. }));
    matches!(&steps[index].action, Action::Deploy(deploy) if deploy.needs_approval)
        || suspends.any(|action| matches!(action, Action::Suspend { duration: None, .. }))
}

/// The written steps, and then the one that is implied if none of them deploys.
fn steps(delivery: &Delivery) -> Vec<Step> {
    let mut steps = delivery.steps.clone();
    if !steps.iter().any(|step| matches!(step.action, Action::Deploy(_))) {
        let action = Action::Deploy(Deploy::default());
        steps.push(Step { name: "deploy".to_owned(), action, timeout: None });
    }
    steps
}

/// The step at which each component comes to `cluster`: the first that deploys it there, and none
/// before what it depends on. It comes in its final form, so that no cluster is changed twice.
fn turns<'a>(
    placement: Placement<'a>,
    steps: &'a [Step],
    cluster: &Cluster,
) -> BTreeMap<&'a ComponentName, usize> {
    let (spec, parts) = (&placement.app.spec, placement.parts_on(&cluster.name));
    let deploys = steps.iter().enumerate().filter_map(|(index, step)| match &step.action {
        Action::Deploy(deploy) => Some((index, deploy)),
        Action::Suspend { .. } => None,
    });
    let mut turns = BTreeMap::new();
    for name in parts.iter().map(|part| &part.component.name) {
        let has_it = |step| spec.deployed_by(step).any(|component| component.name == *name);
        let mut its_own = deploys.clone().filter(|(_, step)| has_it(step));
        // Its `targetClusters` may name a cluster that no step covers.
        let turn = (its_own.clone().find(|(_, step)| placement.reason(step, cluster).is_some()))
            .or_else(|| its_own.next_back())
            .or_else(|| deploys.clone().next_back());
        turns.insert(name, turn.map_or(0, |(index, _)| index));
    }
    // Dependencies have no cycle, so this many passes reach the end of the longest chain.
    for _ in 1..parts.len() {
        for component in parts.iter().map(|part| part.component) {
            let awaited = component.depends_on.iter().chain([&component.name]);
            let turn = awaited.filter_map(|name| turns.get(name).copied()).max();
            turns.insert(&component.name, turn.unwrap_or(0));
        }
    }
    turns
}

/// Whether a wave has been planned since the last wait for an approval.
fn lacks_approval(stages: &[Stage]) -> bool {
    let is_timed = |stage: &&Stage| matches!(stage, Stage::Wait(Wait { duration: Some(_), .. }));
    stages.iter().rfind(|stage| !is_timed(stage)).is_some_and(|stage| stage.wave().is_some())
}

fn batch_size(delivery: &Delivery, parallelism: Option<u32>, clusters: usize) -> usize {
    let clusters = u32::try_from(clusters).unwrap_or(u32::MAX);
    let is_undivided = parallelism.is_none() && delivery.deploys().count() == 1;
    let batch = delivery.rollout.as_ref().and_then(|it| it.batch.or(is_undivided.then_some(BATCH)));
    let limits = batch.map(|batch| batch.rounded_up(clusters)).into_iter().chain(parallelism);
    limits.min().unwrap_or(clusters).max(1) as usize
}

fn deadline(delivery: &Delivery) -> Duration {
    delivery.rollout.as_ref().and_then(|policy| policy.deadline).unwrap_or(DEADLINE)
}

impl Rollout {
    /// The rollout of `app` over `previous`, before its first stage.
    pub fn new(world: &World, app: &App, previous: Option<&App>, now: DateTime<Utc>) -> Self {
        let baseline = previous.and_then(|previous| world.baseline_after(previous));
        let policy = app.spec.delivery.rollout.clone().unwrap_or_default();
        Self {
            revision: app.revision,
            state: State::Running,
            baseline,
            spread: previous.map(|it| Spread::of(world.placement(it))).unwrap_or_default(),
            inline_secrets: previous.into_iter().flat_map(App::inline_secrets).cloned().collect(),
            stages: stages(world.placement(app).once_settled()),
            at: 0,
            since: now,
            soaking_since: None,
            soaked: Duration::ZERO,
            needs_check: false,
            soak: policy.soak.unwrap_or_default(),
            failures: BTreeMap::new(),
            max_failures: policy.max_failures,
            started_at: now,
        }
    }
}
