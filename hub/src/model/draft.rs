//! A change to the world that is not yet stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use nomadpaas_shared::api::Event;
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::Generation;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::names::{AppId, ClusterName, TenantName};
use tracing::Level;

use super::events::{self, StoredEvent};
use super::world::{Record, World};
use super::{Actor, Entry, EventKind, Result, Write};

/// A change in progress. It reads as the [`World`] with the change so far applied.
#[derive(derive_more::Deref)]
pub struct Draft {
    #[deref]
    world: World,
    highest: Generation,
    pub writes: BTreeMap<String, Option<Vec<u8>>>,
    events: Vec<Event>,
    actor: Actor,
    pub now: DateTime<Utc>,
    /// How far `now` is ahead of the trusted time.
    pub clock_lead: TimeDelta,
    /// Errors and warnings for the hub's own log, which a rule does not write to itself.
    pub log: Vec<(Level, String)>,
}

/// What an event is about.
#[derive(Clone, Copy, derive_more::From)]
pub enum About<'a> {
    Hub,
    Cluster(&'a ClusterName),
    Tenant(&'a TenantName),
    App(&'a AppId),
}

impl<'a> From<&'a ObjectKey> for About<'a> {
    fn from(key: &'a ObjectKey) -> Self {
        match key {
            ObjectKey::Tenant(name) => Self::Tenant(name),
            ObjectKey::Certificate(id) => Self::Tenant(&id.tenant),
            ObjectKey::Secret(id) => Self::Tenant(&id.env.tenant),
            ObjectKey::App(id) => Self::App(id),
        }
    }
}

impl Draft {
    pub fn new(world: World, highest: Generation, actor: Actor, now: DateTime<Utc>) -> Self {
        let (writes, events, clock_lead, log) = Default::default();
        Self { world, highest, writes, events, actor, now, clock_lead, log }
    }

    /// The time that deletion by age goes by. It does not follow a forward jump of the clock.
    pub fn trusted_now(&self) -> DateTime<Utc> {
        self.now - self.clock_lead
    }

    /// Runs `decide` between the `before` and the `after` of each of the actor's hooks.
    pub fn decide<T>(&mut self, decide: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let hooks = self.actor.hooks.clone();
        hooks.iter().try_for_each(|hook| hook.before(self))?;
        let outcome = decide(self)?;
        for hook in &hooks {
            hook.after(self);
        }
        Ok(outcome)
    }

    /// A copy to try something on, and then throw away.
    pub fn trial(&self) -> Self {
        Self::new(self.world.clone(), self.highest, Actor::hub(), self.now)
    }

    /// A generation above every one that this hub has issued or seen.
    pub fn generation(&mut self) -> Generation {
        self.highest = self.highest.next(self.now);
        self.highest
    }

    /// Who makes the change.
    pub fn author(&self) -> &str {
        &self.actor.name
    }

    /// The API request that makes the change.
    pub fn request_id(&self) -> Option<String> {
        self.actor.origin.as_ref().map(|origin| origin.request_id.clone())
    }

    /// Takes note of a generation that the hub issued before it was restored.
    pub fn saw(&mut self, generation: Generation) {
        self.highest = self.highest.max(generation);
    }

    /// Stores `record`, unless it is already just so.
    pub fn put<R: Record>(&mut self, record: R) -> Arc<R> {
        let table = R::table(&mut self.world);
        if let Some(same) = table.get(record.key()).filter(|old| ***old == record) {
            return Arc::clone(same);
        }
        self.writes.insert(format!("{}{}", R::PREFIX, record.key()), Some(record.encode()));
        let record = Arc::new(record);
        table.insert(record.key().clone(), Arc::clone(&record));
        record
    }

    pub fn remove<R: Record>(&mut self, record: &R) {
        self.writes.insert(format!("{}{}", R::PREFIX, record.key()), None);
        R::table(&mut self.world).remove(record.key());
    }

    /// Records an event that an agent reported, with its cluster and its original time.
    pub fn relay(
        &mut self,
        (cluster, time): (&ClusterName, DateTime<Utc>),
        kind: EventKind,
        about: About<'_>,
        message: String,
    ) {
        self.event(kind, about, message);
        if let Some(event) = self.events.last_mut() {
            (event.cluster, event.time) = (Some(cluster.clone()), time);
        }
    }

    pub fn event<'a>(
        &mut self,
        kind: EventKind,
        about: impl Into<About<'a>>,
        message: impl Into<String>,
    ) {
        let (cluster, tenant, app) = match about.into() {
            About::Hub => (None, None, None),
            About::Cluster(name) => (Some(name), None, None),
            About::Tenant(name) => (None, Some(name), None),
            About::App(id) => (None, Some(&id.tenant), Some(id)),
        };
        let event = Event {
            tenant: tenant.cloned(),
            env: app.map(|id| id.env.clone()),
            app: app.map(|id| id.name.clone()),
            cluster: cluster.cloned(),
            ..self.actor.event(kind, message.into(), self.now)
        };
        self.record(event);
    }

    /// Gives `event` its id, and logs it.
    pub fn record(&mut self, event: Event) {
        let id = self.generation().0;
        self.events.push(Event { id, ..event });
    }

    pub fn is_empty(&self) -> bool {
        self.writes.is_empty() && self.events.is_empty()
    }

    /// The world after the change, its highest generation, and the writes that store it.
    pub fn finish(mut self) -> (World, Generation, Vec<Write>) {
        for mut event in self.events.drain(..) {
            // Only now does a tenant that the change creates have an id.
            let tenant = event.tenant.as_ref().and_then(|name| self.world.tenants.get(name));
            // `hub.*` events may name other tenants, so only operators may see them.
            let tenant = tenant.filter(|_| !event.r#type.starts_with("hub."));
            event.tenant_id = event.tenant_id.or(tenant.map(|record| record.tenant.id));
            let (keys, value) = (events::keys(&event), StoredEvent(event).encode());
            self.writes.extend(keys.map(|key| (key, Some(value.clone()))));
        }
        // Every commit raises the highest generation, which the next commit is conditional on.
        let generation = self.generation();
        let writes = self.writes.into_iter().map(|(key, value)| match value {
            Some(value) => Write::Put(Entry { key, value }),
            None => Write::Delete(key),
        });
        (self.world, generation, writes.collect())
    }
}
