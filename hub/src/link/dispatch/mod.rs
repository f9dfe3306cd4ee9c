//! Tells each link (one agent's connection) what has changed for its cluster, so that a change
//! wakes only the links concerned. Start with [`Dispatcher::subscribe`].
//!
//! It only says which objects to check. [`crate::rules::intents`] decides what an agent lacks.

mod change;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::mem;
use std::sync::Arc;

use arc_swap::ArcSwap;
use change::Change;
use nomadpaas_daemon::watchdog;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::names::ClusterName;
use nomadpaas_shared::tls::Pin;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use crate::model::{AgentCert, Result, World};
use crate::rules::members;
use crate::state::State;

/// Past this many changes, a link that is not keeping up looks at everything instead.
const MAX_QUEUED: usize = 256;

/// Objects that changed together. The links share one list.
type Keys = Arc<[ObjectKey]>;

/// The objects that a link has to check.
#[derive(Debug, PartialEq)]
pub enum Changes {
    Of(Vec<Keys>),
    Everything,
}

impl Changes {
    fn add(&mut self, more: Self) {
        match (&mut *self, more) {
            (Self::Of(own), Self::Of(more)) if own.len() < MAX_QUEUED => own.extend(more),
            _ => *self = Self::Everything,
        }
    }
}

impl Default for Changes {
    fn default() -> Self {
        Self::Of(Vec::new())
    }
}

#[derive(Default)]
pub struct Dispatcher(Mutex<Subscribers>);

#[derive(Default)]
struct Subscribers {
    /// Every inbox has been told of all changes up to this world.
    world: World,
    inboxes: BTreeMap<(ClusterName, u64), Inbox>,
    issued: u64,
}

struct Inbox {
    agent: Pin,
    news: Changes,
    signals: Arc<Signals>,
}

#[derive(Default)]
struct Signals {
    news: Notify,
    access: Notify,
    trust: Notify,
}

impl Dispatcher {
    pub async fn run(&self, state: &State) -> Infallible {
        let mut changes = state.watch();
        loop {
            drop(self.caught_up(state));
            watchdog::waiting(changes.changed()).await.expect("the state holds the sender");
        }
    }

    pub fn subscribe<'a>(&'a self, state: &'a State, cert: &AgentCert) -> Subscription<'a> {
        let (agent, signals) = (cert.agent.key, Arc::<Signals>::default());
        let inbox = Inbox { agent, news: Changes::Everything, signals: Arc::clone(&signals) };
        let mut shared = self.caught_up(state);
        shared.issued += 1;
        let id = (cert.agent.cluster.clone(), shared.issued);
        shared.inboxes.insert(id.clone(), inbox);
        let cert = ArcSwap::from_pointee(cert.clone());
        Subscription { dispatcher: self, state, id, signals, cert }
    }

    fn caught_up(&self, state: &State) -> MutexGuard<'_, Subscribers> {
        let mut shared = self.0.lock();
        shared.advance(state.world());
        shared
    }
}

impl Subscribers {
    fn advance(&mut self, world: World) {
        if self.world.is_same_snapshot(&world) {
            return;
        }
        if !self.inboxes.is_empty() {
            let change = Change::between(&self.world, &world);
            let deliver = |((cluster, _), inbox): (&(ClusterName, u64), &mut Inbox)| {
                inbox.deliver(&change, cluster);
            };
            match change.only_for() {
                None => self.inboxes.iter_mut().for_each(deliver),
                Some(clusters) => {
                    for name in clusters {
                        let ids = (name.clone(), 0)..=(name.clone(), u64::MAX);
                        self.inboxes.range_mut(ids).for_each(deliver);
                    }
                }
            }
        }
        // This comes last, so what a panic cut short is dispatched again.
        self.world = world;
    }
}

impl Inbox {
    fn deliver(&mut self, change: &Change<'_>, cluster: &ClusterName) {
        if change.touches_keys(cluster) {
            self.signals.trust.notify_one();
        }
        if change.touches_access(cluster, self.agent) {
            self.signals.access.notify_one();
        }
        let news = change.news_for(cluster);
        if news != Changes::default() {
            self.news.add(news);
            self.signals.news.notify_one();
        }
    }
}

/// One link's handle to its inbox. Dropping it removes the inbox.
pub struct Subscription<'a> {
    dispatcher: &'a Dispatcher,
    state: &'a State,
    id: (ClusterName, u64),
    signals: Arc<Signals>,
    /// The agent's latest certificate. A connection may outlive the one that it was made with.
    pub cert: ArcSwap<AgentCert>,
}

impl Subscription<'_> {
    /// The current world, and what changed since the last call. Fails for a revoked agent.
    pub fn take(&self) -> Result<(World, Changes)> {
        let mut shared = self.dispatcher.caught_up(self.state);
        let inbox = shared.inboxes.get_mut(&self.id);
        let news = mem::take(&mut inbox.expect("it stays until the drop").news);
        let world = shared.world.clone();
        drop(shared);
        members::check(&world, &self.cert.load())?;
        Ok((world, news))
    }

    pub async fn news(&self) {
        self.signals.news.notified().await;
    }

    pub async fn change_of_trust(&self) {
        self.signals.trust.notified().await;
    }

    /// Returns as soon as the agent is revoked or another key has taken its place.
    pub async fn guard(&self) -> Result<Infallible> {
        loop {
            members::check(&self.state.world(), &self.cert.load())?;
            self.signals.access.notified().await;
        }
    }
}

impl Drop for Subscription<'_> {
    fn drop(&mut self) {
        self.dispatcher.0.lock().inboxes.remove(&self.id);
    }
}
