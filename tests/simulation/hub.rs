//! The hub's replicas, as processes that can be killed, paused and given an old disk.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::{Rc, Weak};
use std::task::Poll;
use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, Utc};
use fastrand::Rng;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use nomadpaas_hub::simulation::{self as hub, Disk};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tracing::Instrument;

use crate::network::Wire;
use crate::process::{Pause, Process};

pub struct Hub {
    disk: RefCell<Disk>,
    replicas: Vec<RefCell<Option<Running>>>,
    dice: RefCell<Rng>,
    /// Between the replicas.
    wire: Wire,
}

struct Running {
    door: Door,
    pause: Pause,
    _process: Process,
}

/// The way into one replica.
#[derive(Clone)]
pub struct Door {
    pub hub: Rc<hub::Hub>,
    arrivals: mpsc::UnboundedSender<LocalBoxFuture<'static, ()>>,
}

impl Door {
    /// Has the replica's process run `conversation`.
    pub fn admit(&self, conversation: impl Future<Output = ()> + 'static) {
        drop(self.arrivals.send(conversation.boxed_local()));
    }
}

thread_local! {
    /// The last reading of the time of day, and when it was taken.
    static CLOCK: Cell<Option<(DateTime<Utc>, Instant)>> = const { Cell::new(None) };
}

/// The time of day on virtual time. As on a real machine, no two readings are the same.
fn time_of_day() -> DateTime<Utc> {
    let (last, read) = CLOCK.get().unwrap_or_else(|| (Utc::now(), Instant::now()));
    let now = last + read.elapsed() + Duration::from_micros(100);
    CLOCK.set(Some((now, Instant::now())));
    now
}

impl Hub {
    pub fn new(replicas: usize, mut dice: Rng) -> Self {
        CLOCK.set(None);
        let replicas = (0..replicas).map(|_| RefCell::default()).collect();
        Self { disk: RefCell::default(), replicas, wire: Wire::new(dice.fork()), dice: dice.into() }
    }

    pub fn disk(&self) -> Disk {
        self.disk.borrow().clone()
    }

    /// One of the replicas that would answer.
    pub fn door(&self) -> Option<Door> {
        let awake = self.replicas.iter().filter_map(|slot| {
            slot.borrow().as_ref().filter(|it| !it.pause.is_on()).map(|it| it.door.clone())
        });
        self.dice.borrow_mut().choice(awake.collect::<Vec<_>>())
    }

    /// If none would answer, this starts or waits for one.
    pub async fn any(self: &Rc<Self>) -> Result<Rc<hub::Hub>> {
        loop {
            if let Some(door) = self.door() {
                return Ok(door.hub);
            }
            match self.replicas.iter().position(|slot| slot.borrow().is_none()) {
                Some(seat) => self.start(seat).await?,
                None => sleep(Duration::from_millis(500)).await,
            }
        }
    }

    pub fn kill_one(&self) {
        self.pick().take();
    }

    pub fn kill_all(&self) {
        for slot in &self.replicas {
            slot.take();
        }
    }

    pub fn pause_one(&self, period: Duration) {
        if let Some(running) = &*self.pick().borrow() {
            running.pause.begin(period);
        }
    }

    pub async fn restore(self: &Rc<Self>, disk: Disk) -> Result<()> {
        self.kill_all();
        self.disk.replace(disk);
        self.start_all().await
    }

    pub async fn start_all(self: &Rc<Self>) -> Result<()> {
        for (seat, slot) in self.replicas.iter().enumerate() {
            if slot.borrow().is_none() {
                self.start(seat).await?;
            }
        }
        Ok(())
    }

    fn pick(&self) -> &RefCell<Option<Running>> {
        self.dice.borrow_mut().choice(&self.replicas).unwrap()
    }

    async fn start(self: &Rc<Self>, seat: usize) -> Result<()> {
        let address = (self.replicas.len() > 1).then(|| format!("replica-{seat}"));
        let hub = Rc::new(hub::Hub::start(&self.disk(), address, time_of_day).await?);
        let (arrivals, mut arrived) = mpsc::unbounded_channel();
        let door = Door { hub: Rc::clone(&hub), arrivals };
        for other in (0..self.replicas.len()).filter(|other| *other != seat) {
            door.admit(follow(Rc::clone(&hub), Rc::downgrade(self), other));
        }
        door.admit(async move { panic!("the hub stopped: {:#}", hub.run().await) });
        let mut parts = Vec::new();
        // Polled in a fixed order, since tokio wakes the readers of a watch in a random one.
        let work = poll_fn(move |cx| {
            while let Poll::Ready(Some(part)) = arrived.poll_recv(cx) {
                parts.push(part);
            }
            parts.retain_mut(|part| part.poll_unpin(cx).is_pending());
            Poll::Pending
        });
        let pause = Pause::default();
        let process = Process::spawn(&pause, work.instrument(tracing::info_span!("hub", seat)));
        self.replicas[seat].replace(Some(Running { door, pause, _process: process }));
        Ok(())
    }
}

/// Shows `listener` the agents of the replica in the seat `other`, whenever there is one.
async fn follow(listener: Rc<hub::Hub>, all: Weak<Hub>, other: usize) {
    while let Some(all) = all.upgrade() {
        let door = all.replicas[other].borrow().as_ref().map(|running| running.door.clone());
        let wire = all.wire.clone();
        drop(all);
        if let Some(door) = door {
            let mut pumps = JoinSet::new();
            let ((start, end), teller) = (wire.stream(&mut pumps), Rc::clone(&door.hub));
            door.admit(async move { drop(teller.send_status(start).await) });
            drop(listener.receive_status(end).await);
        }
        sleep(Duration::from_millis(500)).await;
    }
}
