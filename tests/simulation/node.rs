//! An agent, as a process that can be killed, paused, cut off and given an old disk.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;
use std::{fs, io};

use anyhow::Result;
use nomadpaas_agent::simulation as agent;
use nomadpaas_hub::simulation::AgentIdentity;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tracing::Instrument;

use crate::consul::Consul;
use crate::hub::Hub;
use crate::network::Wire;
use crate::nomad::Nomad;
use crate::process::{Pause, Process};

pub struct Cluster {
    pub name: &'static str,
    pub consul: Consul,
    pub nomad: Nomad,
}

pub struct Node {
    pub name: &'static str,
    pub cluster: Rc<Cluster>,
    pub wire: Wire,
    hub: Rc<Hub>,
    ticket: AgentIdentity,
    dir: PathBuf,
    process: RefCell<Option<Process>>,
    line: RefCell<JoinSet<io::Result<()>>>,
    cut_until: Cell<Instant>,
    pause: Pause,
    operations: RefCell<Option<ChoreSender>>,
}

type ChoreSender = mpsc::UnboundedSender<(agent::Operation, oneshot::Sender<Result<String>>)>;

impl Node {
    pub async fn join(
        name: &'static str,
        (hub, cluster): (&Rc<Hub>, &Rc<Cluster>),
        wire: Wire,
        root: &Path,
    ) -> Result<Rc<Self>> {
        let (dir, names) = (root.join(name), (cluster.name.parse()?, name.parse()?));
        let (ticket, credentials) = hub.any().await?.enrol(&names.0, &names.1).await?;
        agent::install(&dir, names, credentials)?;
        Ok(Self::new(name, (hub, cluster), wire, ticket, dir))
    }

    /// Another machine, made from an image of this one.
    pub fn copy(&self, number: usize) -> io::Result<Rc<Self>> {
        let dir = self.dir.with_extension(number.to_string());
        replace_tree(&dir, &self.dir)?;
        Ok(Self::new(
            "clone",
            (&self.hub, &self.cluster),
            self.wire.clone(),
            self.ticket.clone(),
            dir,
        ))
    }

    fn new(
        name: &'static str,
        (hub, cluster): (&Rc<Hub>, &Rc<Cluster>),
        wire: Wire,
        ticket: AgentIdentity,
        dir: PathBuf,
    ) -> Rc<Self> {
        Rc::new(Self {
            name,
            cluster: Rc::clone(cluster),
            wire,
            hub: Rc::clone(hub),
            ticket,
            dir,
            process: RefCell::default(),
            line: RefCell::default(),
            cut_until: Instant::now().into(),
            pause: Pause::default(),
            operations: RefCell::default(),
        })
    }

    pub async fn operation(&self, operation: agent::Operation) -> Result<String> {
        let (answer, answered) = oneshot::channel();
        if let Some(operations) = &*self.operations.borrow() {
            drop(operations.send((operation, answer)));
        }
        timeout(Duration::from_mins(1), answered).await??
    }

    pub fn start(self: &Rc<Self>) {
        if self.process.borrow().is_some() {
            return;
        }
        let (node, (sender, operations)) = (Rc::clone(self), mpsc::unbounded_channel());
        self.operations.replace(Some(sender));
        let process = async move {
            let Cluster { consul, nomad, .. } = &*node.cluster;
            let servers = (node.wire.to(nomad.clone()), node.wire.to(consul.clone()));
            let Err(error) =
                Box::pin(agent::run(&node.dir, servers, async || node.dial().await, operations))
                    .await;
            panic!("{} cannot start: {error:#}", node.name);
        };
        let span = tracing::info_span!("agent", self.name);
        self.process.replace(Some(Process::spawn(&self.pause, process.instrument(span))));
    }

    pub async fn kill(&self) {
        self.process.take();
        self.pause.begin(Duration::ZERO);
        // The task is dropped when it is next scheduled.
        sleep(Duration::from_millis(1)).await;
    }

    pub fn pause(&self, period: Duration) {
        self.pause.begin(period);
    }

    /// From the hub only. What was on its way is lost.
    pub fn cut_off(&self, period: Duration) {
        self.cut_until.set(Instant::now() + period);
        self.line.take();
    }

    pub fn ledger(&self) -> PathBuf {
        self.dir.join("ledger")
    }

    /// Puts aside a copy of the ledger, in place of an earlier one.
    pub fn save_ledger(&self) -> io::Result<()> {
        replace_tree(&self.dir.join("saved"), &self.ledger())
    }

    /// With none put aside, the ledger is lost.
    pub fn revert_ledger(&self) -> io::Result<()> {
        replace_tree(&self.ledger(), &self.dir.join("saved"))
    }

    async fn dial(&self) -> Option<agent::Streams> {
        sleep(self.wire.delay()).await;
        let door = self.hub.door().filter(|_| self.cut_until.get() <= Instant::now())?;
        let mut pumps = JoinSet::new();
        let [commands, replies, reports] = [(); 3].map(|()| self.wire.stream(&mut pumps));
        self.line.replace(pumps);
        let (hub, ticket) = (Rc::clone(&door.hub), self.ticket.clone());
        let conversation = async move {
            let Err(error) = hub.serve(&ticket, commands.0, replies.1, reports.1).await;
            tracing::info!("disconnected: {error:#}");
        };
        door.admit(conversation);
        Some(agent::Streams { commands: commands.1, replies: replies.0, reports: reports.0 })
    }
}

fn replace_tree(target: &Path, source: &Path) -> io::Result<()> {
    if target.exists() {
        fs::remove_dir_all(target)?;
    }
    if source.is_file() {
        fs::copy(source, target)?;
    } else if source.is_dir() {
        fs::create_dir(target)?;
        for entry in fs::read_dir(source)? {
            let name = entry?.file_name();
            replace_tree(&target.join(&name), &source.join(&name))?;
        }
    }
    Ok(())
}
