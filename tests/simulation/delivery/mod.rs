//! A script of rollouts, relabellings, drains and lost clusters.
//!
//! The shop selects its clusters and goes to them one at a time. The blog runs on one cluster, which
//! the hub chooses.

mod oracle;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use nomadpaas_hub::simulation::{ApiCall, Hub};
use nomadpaas_shared::api::AppView;
use nomadpaas_shared::api::rollout::RolloutState;
use nomadpaas_shared::model::status::Phase;
use oracle::{Memory, Oracle};
use serde_json::json;

use crate::history::{History, Serial};
use crate::image;
use crate::scene::{Layout, Mishap, NodeFault, Scene, app_id, converge, document, label, pause};

const SHOP: &str = "shop";
const BLOG: &str = "blog";
const CLUSTERS: Layout = &[("aws", &["aws-1"]), ("azure", &["azure-1"]), ("gcp", &["gcp-1"])];
const STEPS: usize = 10;
const SOAK: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy)]
enum Change {
    DeployShop {
        broken_on: Option<&'static str>,
        /// A short outage is enough to make it miss its deadline.
        is_impatient: bool,
    },
    DeployBlog {
        has_failover: bool,
    },
    Pause,
    Resume,
    Abort,
    Label(&'static str, bool),
    Drain(&'static str),
    Uncordon(&'static str),
}

#[derive(Debug)]
enum Step {
    Change(Change),
    Mishap(Mishap),
}

struct Play {
    scene: Scene,
    oracle: Arc<Oracle>,
    serial: Serial,
}

pub async fn play(history: &History, dice: &mut Rng) -> Result<()> {
    let oracle = Arc::new(Oracle::new(history));
    let scene = Scene::new(history, oracle.clone(), CLUSTERS, dice).await?;
    let mut play = Play { scene, oracle, serial: 0 };
    play.scene.order(&ApiCall::CreateTenant("acme")).await?;
    let opening = [Change::DeployBlog { has_failover: dice.bool() }, GOOD_SHOP].map(Step::Change);
    let steps: Vec<_> = (0..STEPS).map(|_| step(dice)).collect();
    for step in opening.into_iter().chain(steps).chain([Step::Mishap(Mishap::Revive)]) {
        play.take(step).await?;
        pause(dice, &[100, 1_000, 4_000, 4_000, 12_000]).await;
    }
    let converged = converge(async || play.check().await).await;
    play.scene.end().await;
    converged
}

const GOOD_SHOP: Change = Change::DeployShop { broken_on: None, is_impatient: false };

fn step(dice: &mut Rng) -> Step {
    let (cluster, nodes) = CLUSTERS[dice.usize(..CLUSTERS.len())];
    let change = match dice.u8(..100) {
        0..26 => Change::DeployShop {
            broken_on: dice.bool().then_some(cluster),
            is_impatient: dice.u8(..5) == 0,
        },
        26..31 => Change::DeployBlog { has_failover: dice.bool() },
        31..34 => Change::Pause,
        34..39 => Change::Resume,
        39..42 => Change::Abort,
        42..50 => Change::Label(cluster, dice.bool()),
        50..57 => Change::Drain(cluster),
        57..60 => Change::Uncordon(cluster),
        60..70 => {
            let outage = NodeFault::CutOff(Duration::from_secs(dice.u64(10..50)));
            return Step::Mishap(Mishap::Node(nodes[0], outage));
        }
        70..84 => return Step::Mishap(Mishap::of_hub(dice)),
        _ => return Step::Mishap(Mishap::of_node(nodes[0], dice)),
    };
    Step::Change(change)
}

impl Play {
    async fn take(&mut self, step: Step) -> Result<()> {
        self.serial += 1;
        self.scene.history.note(format_args!("#{} {step:?}", self.serial));
        match step {
            Step::Change(change) => {
                self.note_what_the_hub_knows(&*self.scene.any_hub().await?);
                if self.scene.order(&change.order(self.serial)).await? {
                    self.oracle.lock().acknowledged.insert(self.serial, change);
                }
            }
            Step::Mishap(mishap) => {
                match mishap {
                    Mishap::RestoreHub => self.oracle.lock().restored = Some(self.serial),
                    Mishap::Node(..) => self.oracle.lock().had_outage = true,
                    _ => {}
                }
                self.scene.suffer(mishap).await?;
            }
        }
        Ok(())
    }

    /// After a restore, that is less than what it has acknowledged.
    fn note_what_the_hub_knows(&self, hub: &Hub) {
        let mut record = self.oracle.lock();
        for (cluster, _) in CLUSTERS.iter().filter(|(name, _)| hub.labels(name).is_none()) {
            record.strangers.insert(cluster, self.serial);
        }
        if let Some((restored, image)) = record.restored.zip(hub.newest_image(&app_id(SHOP))) {
            record.memories.insert(self.serial, Memory { restored, newest: image::serial(&image) });
        }
    }

    /// Does as an operator would about a rollout that waits for one.
    async fn check(&mut self) -> Result<()> {
        let hub = self.scene.connected_hub().await?;
        for cluster in &self.scene.clusters {
            drop(hub.call(&ApiCall::ConfirmRemovals(cluster.name)).await);
        }
        if hub.is_stranded(&app_id(SHOP)) {
            // A restore can bring together label changes that were each allowed on their own.
            ensure!(self.oracle.lock().restored.is_some(), "{SHOP} has lost its last cluster");
            self.make_room(&hub).await?;
        }
        for name in [SHOP, BLOG] {
            let app = hub.app(&app_id(name));
            let rollout = app.as_ref().and_then(|(view, _)| view.rollout.as_ref());
            match rollout.map(|it| (it.state, &it.message)) {
                None | Some((RolloutState::Complete | RolloutState::RolledBack, _)) => {}
                Some((state, message)) => {
                    match state {
                        RolloutState::Paused => self.take(Step::Change(Change::Resume)).await?,
                        RolloutState::Stopped => self.take(Step::Change(GOOD_SHOP)).await?,
                        _ => {}
                    }
                    self.make_room(&hub).await?;
                    bail!("the rollout is {state:?}: {message}");
                }
            }
            let serial = app.as_ref().map(|(_, image)| image::serial(image));
            self.oracle.lock().check_ending(name, serial)?;
            let Some(((view, _), serial)) = app.zip(serial) else { continue };
            let phases: BTreeMap<_, _> =
                view.clusters.iter().map(|it| (it.name.as_str(), it.phase)).collect();
            ensure!(name == SHOP || phases.len() == 1, "{name} is on {phases:?}");
            for cluster in &self.scene.clusters {
                let (place, phase) = (cluster.name, phases.get(cluster.name));
                let runs = cluster.nomad.jobs().remove(&format!("{name}--main"));
                let is_selected =
                    hub.labels(place).context("a cluster is missing")?.contains_key("pick");
                if runs.is_some() && !is_selected && self.is_held_up(&view, serial, place) {
                    continue;
                }
                if name == SHOP && !hub.is_cordoned(place) {
                    ensure!(phase.is_some() == is_selected, "{name} is on {phases:?}");
                }
                let is_right = match phase {
                    Some(_) if self.oracle.lock().is_broken(serial, place) => true,
                    Some(phase) => *phase == Phase::Healthy && runs == Some(Some(serial)),
                    None => runs.is_none() || hub.has_reported_orphan(&app_id(name), place).await?,
                };
                ensure!(
                    is_right,
                    "{place} runs {runs:?} of {name}; the hub has #{serial} {phase:?}"
                );
            }
        }
        Ok(())
    }

    /// Whether `place` keeps an old copy for a cluster on which the app really cannot start.
    fn is_held_up(&self, view: &AppView, serial: Serial, place: &str) -> bool {
        let statuses = || view.clusters.iter();
        let mut broken =
            statuses().filter(|it| self.oracle.lock().is_broken(serial, it.name.as_str()));
        broken.any(|broken| {
            let reason = format!("(it is {} on the cluster {}:", broken.phase, broken.name);
            statuses().any(|it| it.name.as_str() == place && it.message.contains(&reason))
        })
    }

    /// A deploy is refused while its selector finds no cluster.
    async fn make_room(&mut self, hub: &Hub) -> Result<()> {
        let is_open = |name| {
            hub.labels(name).is_some_and(|it| it.contains_key("pick")) && !hub.is_cordoned(name)
        };
        if !CLUSTERS.iter().any(|(name, _)| is_open(name)) {
            self.take(Step::Change(Change::Label("aws", true))).await?;
            self.take(Step::Change(Change::Uncordon("aws"))).await?;
        }
        Ok(())
    }
}

impl Change {
    fn deploys(self) -> Option<&'static str> {
        match self {
            Self::DeployShop { .. } => Some(SHOP),
            Self::DeployBlog { .. } => Some(BLOG),
            _ => None,
        }
    }

    /// The cluster whose place among the shop's it may change.
    fn cluster(self) -> Option<&'static str> {
        match self {
            Self::Label(name, _) | Self::Drain(name) | Self::Uncordon(name) => Some(name),
            _ => None,
        }
    }

    fn may_take_shop_off(self, cluster: &str) -> bool {
        matches!(self, Self::Label(name, false) | Self::Drain(name) if name == cluster)
    }

    fn order(self, serial: Serial) -> ApiCall<'static> {
        let policy =
            |kind: &str, properties| json!({"name": kind, "type": kind, "properties": properties});
        match self {
            Self::DeployShop { broken_on, is_impatient } => {
                let (soak, deadline) = (SOAK.as_secs(), if is_impatient { "8s" } else { "1h" });
                let policies = [
                    policy("topology", json!({"clusterLabelSelector": {"pick": "me"}})),
                    policy(
                        "rollout",
                        json!({"batch": 1, "soak": format!("{soak}s"), "deadline": deadline}),
                    ),
                ];
                document(SHOP, &["main"], &image::slow(serial, broken_on), &policies)
            }
            Self::DeployBlog { has_failover } => {
                let failover = has_failover.then(|| policy("failover", json!({"after": "15s"})));
                document(BLOG, &["main"], &image::slow(serial, None), failover.as_slice())
            }
            Self::Pause => ApiCall::Pause(app_id(SHOP)),
            Self::Resume => ApiCall::Resume(app_id(SHOP)),
            Self::Abort => ApiCall::Abort(app_id(SHOP)),
            Self::Label(cluster, is_selected) => label(cluster, is_selected, false),
            Self::Drain(cluster) => ApiCall::Drain(cluster),
            Self::Uncordon(cluster) => ApiCall::Uncordon(cluster),
        }
    }
}
