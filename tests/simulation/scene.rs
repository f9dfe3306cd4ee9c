//! A hub and its clusters, and the mishaps that any script may visit on them.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use nomadpaas_agent::simulation::Operation;
use nomadpaas_hub::simulation::{self as hub, ApiCall, Disk};
use nomadpaas_shared::names::AppId;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::{Instant, sleep};

use crate::consul::Consul;
use crate::history::{History, Witness};
use crate::hub::Hub;
use crate::network::Wire;
use crate::node::{Cluster, Node};
use crate::nomad::Nomad;

/// A pause, a change of writer, a redial and a rollout fit in this several times over.
const CONVERGENCE: Duration = Duration::from_mins(4);

/// Each cluster's name and nodes.
pub type Layout = &'static [(&'static str, &'static [&'static str])];

pub struct Scene {
    pub history: History,
    pub clusters: Vec<Rc<Cluster>>,
    hub: Rc<Hub>,
    nodes: Vec<Rc<Node>>,
    clones: Vec<Rc<Node>>,
    backup: Disk,
    _disks: TempDir,
}

#[derive(Debug, Clone, Copy)]
pub enum Mishap {
    Backup,
    /// One replica.
    KillHub,
    /// One replica, for long enough that the other may take its lease.
    PauseHub(Duration),
    /// From the last backup, or with none from the hub's key alone.
    RestoreHub,
    /// Starts whatever is down.
    Revive,
    Node(&'static str, NodeFault),
}

#[derive(Debug, Clone, Copy)]
pub enum NodeFault {
    Kill,
    Restart,
    SaveLedger,
    RestartOnOldLedger,
    Pause(Duration),
    CutOff(Duration),
    LoseMessages(Duration),
    SessionsEnd,
    JobIsPurgedByHand,
    /// A copy of its disk is started beside it.
    Clone,
}

impl Mishap {
    pub fn of_hub(dice: &mut Rng) -> Self {
        match dice.u8(..22) {
            0..6 => Self::Backup,
            6..9 => Self::KillHub,
            9..11 => Self::PauseHub(Duration::from_millis(dice.u64(..20_000))),
            11..17 => Self::RestoreHub,
            _ => Self::Revive,
        }
    }

    /// Any but a purge, which not every script's rules allow for.
    pub fn of_node(node: &'static str, dice: &mut Rng) -> Self {
        let period = Duration::from_millis(dice.u64(..8_000));
        let fault = match dice.u8(..28) {
            0..3 => NodeFault::Kill,
            3..7 => NodeFault::Restart,
            7..10 => NodeFault::SaveLedger,
            10..14 => NodeFault::RestartOnOldLedger,
            14..17 => NodeFault::Pause(period * 4),
            17..22 => NodeFault::CutOff(period),
            22..26 => NodeFault::LoseMessages(period),
            _ => NodeFault::SessionsEnd,
        };
        Self::Node(node, fault)
    }
}

impl Scene {
    /// Every cluster starts with the label that selectors look for.
    pub async fn new(
        history: &History,
        witness: Arc<dyn Witness>,
        layout: Layout,
        dice: &mut Rng,
    ) -> Result<Self> {
        let disks = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new())?;
        let replicas = if dice.u8(..3) == 0 { 2 } else { 1 };
        history.note(format_args!("hubs: {replicas}"));
        let (hub, mut clusters, mut nodes) =
            (Rc::new(Hub::new(replicas, dice.fork())), Vec::new(), Vec::new());
        hub.start_all().await?;
        for (name, members) in layout {
            hub.any().await?.call(&ApiCall::CreateCluster(name)).await?;
            hub.any().await?.call(&label(name, true, false)).await?;
            let (consul, nomad) = (Consul::default(), Nomad::new(name, history, &witness));
            let cluster = Rc::new(Cluster { name, consul, nomad });
            for member in *members {
                let wire = Wire::new(dice.fork());
                nodes.push(Node::join(member, (&hub, &cluster), wire, disks.path()).await?);
            }
            clusters.push(cluster);
        }
        nodes.iter().for_each(Node::start);
        // An agent that has joined has also connected.
        sleep(Duration::from_secs(2)).await;
        let (history, backup) = (history.clone(), Disk::default());
        Ok(Self { history, clusters, hub, nodes, clones: Vec::new(), backup, _disks: disks })
    }

    /// Returns whether the hub acknowledged a change.
    pub async fn order(&self, order: &ApiCall<'_>) -> Result<bool> {
        let outcome = self.hub.any().await?.call(order).await;
        match &outcome {
            Ok(true) => {}
            Ok(false) => self.history.note("    that changed nothing"),
            Err(refusal) => self.history.note(format_args!("    refused: {refusal}")),
        }
        Ok(outcome.unwrap_or(false))
    }

    pub async fn suffer(&mut self, mishap: Mishap) -> Result<()> {
        match mishap {
            Mishap::Backup => self.backup = self.hub.disk().copy().await?,
            Mishap::KillHub => self.hub.kill_one(),
            Mishap::PauseHub(period) => self.hub.pause_one(period),
            Mishap::RestoreHub => self.hub.restore(self.backup.copy().await?).await?,
            Mishap::Revive => {
                self.hub.start_all().await?;
                self.start_nodes();
            }
            Mishap::Node(name, fault) => {
                let clone = suffer(self.node(name), fault, self.clones.len()).await?;
                self.clones.extend(clone);
            }
        }
        Ok(())
    }

    pub fn start_nodes(&self) {
        self.nodes.iter().for_each(Node::start);
    }

    pub async fn end_clones(&self) {
        for clone in &self.clones {
            clone.kill().await;
        }
    }

    /// The agent's answer, unless it refused or was down.
    pub async fn operation(&self, node: &str, operation: Operation) -> Option<String> {
        self.node(node).operation(operation).await.ok()
    }

    fn node(&self, name: &str) -> &Rc<Node> {
        self.nodes.iter().find(|it| it.name == name).unwrap()
    }

    pub async fn any_hub(&self) -> Result<Rc<hub::Hub>> {
        self.hub.any().await
    }

    /// Any replica, if it hears every agent.
    pub async fn connected_hub(&self) -> Result<Rc<hub::Hub>> {
        let hub = self.hub.any().await?;
        ensure!(self.nodes.len() == hub.agents(), "some agent is not connected");
        Ok(hub)
    }

    pub async fn end(&self) {
        for node in &self.nodes {
            node.kill().await;
        }
        self.hub.kill_all();
    }
}

/// Returns the clone, if that is the fault. `clones` is how many there are already.
async fn suffer(node: &Rc<Node>, fault: NodeFault, clones: usize) -> Result<Option<Rc<Node>>> {
    match fault {
        NodeFault::Clone => return Ok(Some(node.copy(clones).inspect(Node::start)?)),
        NodeFault::Kill => node.kill().await,
        NodeFault::Restart | NodeFault::RestartOnOldLedger => {
            node.kill().await;
            if matches!(fault, NodeFault::RestartOnOldLedger) {
                node.revert_ledger()?;
            }
            node.start();
        }
        NodeFault::SaveLedger => node.save_ledger()?,
        NodeFault::Pause(period) => node.pause(period),
        NodeFault::CutOff(period) => node.cut_off(period),
        NodeFault::LoseMessages(period) => node.wire.lose_messages_for(period),
        NodeFault::SessionsEnd => node.cluster.consul.end_sessions(),
        NodeFault::JobIsPurgedByHand => node.cluster.nomad.tamper(),
    }
    Ok(None)
}

/// For up to one of `scales`, in milliseconds: from the middle of a step's consequences to well
/// after them.
pub async fn pause(dice: &mut Rng, scales: &[u64]) {
    let most = scales[dice.usize(..scales.len())];
    sleep(Duration::from_millis(dice.u64(..most))).await;
}

/// Waits for `check` to pass twice in a row, so that nothing which was on its way can undo it.
pub async fn converge(mut check: impl AsyncFnMut() -> Result<()>) -> Result<()> {
    let (deadline, mut was_converged) = (Instant::now() + CONVERGENCE, false);
    loop {
        sleep(Duration::from_secs(2)).await;
        match check().await {
            Ok(()) if was_converged => return Ok(()),
            Err(fault) if Instant::now() > deadline => return Err(fault),
            outcome => was_converged = outcome.is_ok(),
        }
    }
}

pub fn app_id(name: &str) -> AppId {
    format!("acme/default/{name}").parse().unwrap()
}

/// Gives the cluster the label that selectors look for, or takes it away.
pub fn label(cluster: &'static str, is_selected: bool, force: bool) -> ApiCall<'static> {
    ApiCall::Label { cluster, key: "pick", value: is_selected.then_some("me"), force }
}

/// The deploy of an app whose components are all workers of one image.
pub fn document(
    app: &str,
    components: &[&str],
    image: &str,
    policies: &[Value],
) -> ApiCall<'static> {
    let component = |name| json!({"name": name, "type": "worker", "properties": {"image": image}});
    let components: Vec<_> = components.iter().map(component).collect();
    let document = json!({
        "apiVersion": "core.oam.dev/v1beta1",
        "kind": "Application",
        "metadata": {"name": app},
        "spec": {"components": components, "policies": policies},
    });
    ApiCall::Deploy(app_id(app), document.to_string())
}
