//! A ledger in memory, on a cluster where everything is healthy at once.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::UNIX_EPOCH;

use anyhow::Result;
use nomadpaas_agent::FakeCluster;
use nomadpaas_shared::model::intent::{Body, ObjectKey};
use nomadpaas_shared::model::signed::{Envelope, VerifyingKey};
use nomadpaas_shared::model::status::{Condition, Phase, Status};
use nomadpaas_shared::wire::Digest;
use serde_json::{Value, json};

/// What all the agents share.
#[derive(Default)]
pub struct Tally {
    /// Each distinct intent is checked once. In a real fleet, every node has a CPU of its own.
    verified: RefCell<HashMap<String, (ObjectKey, Status)>>,
    /// How often an agent was told that it holds everything, which is once for each connection.
    syncs: Cell<u64>,
    /// Intents that an agent held already.
    repeats: Cell<u64>,
    /// When each new intent for an app was acknowledged, in seconds since 1970.
    receipts: RefCell<Vec<f64>>,
}

impl Tally {
    /// Of what has happened since the last one.
    pub fn report(&self) -> Value {
        let Self { syncs, repeats, receipts, .. } = self;
        json!({"syncs": syncs.take(), "repeats": repeats.take(), "receipts": receipts.take()})
    }

    fn verify(&self, hub: &VerifyingKey, envelope: Envelope) -> Result<(ObjectKey, Status)> {
        if let Some(known) = self.verified.borrow().get(envelope.as_json()) {
            return Ok(known.clone());
        }
        let intent = hub.verify(envelope)?;
        let revision = if let Body::App(app) = &intent.body { Some(app.revision) } else { None };
        let healthy = Condition::new(Phase::Healthy, "web: 1 of 1 instances are healthy");
        let known = (intent.key(), Status { revision, ..Status::new(intent.version, healthy) });
        self.verified.borrow_mut().insert(intent.envelope().as_json().to_owned(), known.clone());
        Ok(known)
    }
}

pub struct Memory {
    held: RefCell<Digest>,
    tally: Rc<Tally>,
}

impl Memory {
    pub fn new(tally: Rc<Tally>) -> Self {
        Self { held: RefCell::default(), tally }
    }
}

impl FakeCluster for Memory {
    fn digest(&self) -> Digest {
        self.held.borrow().clone()
    }

    fn take(&self, hub: &VerifyingKey, intent: Envelope) -> Result<(ObjectKey, Status)> {
        let (key, status) = self.tally.verify(hub, intent)?;
        if self.held.borrow_mut().insert(key.clone(), status.version) >= Some(status.version) {
            self.tally.repeats.update(|count| count + 1);
        } else if matches!(key, ObjectKey::App(_)) {
            self.tally.receipts.borrow_mut().push(UNIX_EPOCH.elapsed()?.as_secs_f64());
        }
        Ok((key, status))
    }

    fn note_in_sync(&self) {
        self.tally.syncs.update(|count| count + 1);
    }
}
