//! Who makes a change, and the hooks that run in its transaction.

use std::net::IpAddr;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use nomadpaas_shared::api::Event;

use super::{Draft, EventKind, Result, World};

#[derive(Clone, derive_more::Debug)]
#[debug("Actor({name:?})")]
pub struct Actor {
    pub name: String,
    pub origin: Option<Origin>,
    pub hooks: Vec<Arc<dyn ChangeHook>>,
}

/// Where an API request came from.
#[derive(Debug, Clone)]
pub struct Origin {
    pub address: IpAddr,
    pub request_id: String,
}

/// A check or a write that shares the transaction of whatever change an actor makes, such as
/// checking the caller's role again. Like the change, it may run more than once.
pub trait ChangeHook: Send + Sync {
    /// May refuse the change.
    fn before(&self, _world: &World) -> Result<()> {
        Ok(())
    }

    fn after(&self, _draft: &mut Draft) {}
}

impl Actor {
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), origin: None, hooks: Vec::new() }
    }

    /// For what the hub does by itself.
    pub fn hub() -> Self {
        Self::named("hub")
    }

    /// An event by this actor. The caller fills in its id and what it is about.
    pub fn event(&self, kind: EventKind, message: String, time: DateTime<Utc>) -> Event {
        Event {
            time,
            r#type: kind.into(),
            actor: self.name.clone(),
            message,
            address: self.origin.as_ref().map(|origin| origin.address),
            request_id: self.origin.as_ref().map(|origin| origin.request_id.clone()),
            ..Event::default()
        }
    }
}
