//! What the hub keeps in memory of one revision of the store, and how it gets to a later one.

use chrono::{DateTime, Utc};
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::Generation;
use nomadpaas_shared::tls::Pin;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Roster;
use super::store::{Revision, Store, Transaction};
use crate::model::{StoreError, World, Write};

/// A load starts over if the store's log moves on by more than it keeps.
const LOADS: usize = 5;

/// The store's own metadata, which every commit writes.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Head {
    /// The highest generation issued or seen.
    pub(super) generation: Generation,
    /// The CA that this store belongs with.
    pub authority: Pin,
    /// Made at the store's first commit, and kept by a restore. It tells a store that started over
    /// from the one that it replaced. A store that release 0.1.0 made has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub store_id: Option<Uuid>,
    /// The [clock's](super::clock) trusted time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) trusted_time: Option<DateTime<Utc>>,
}

impl Stored for Head {}

impl Head {
    pub const KEY: &str = "head";

    /// `None` for a store that was never written to.
    pub async fn read(store: &dyn Store) -> Result<Option<Self>, StoreError> {
        // In this order, so that a first commit between the two reads does not look like damage.
        let is_empty = store.scan("", "", 1).await?.is_empty();
        match store.get(Self::KEY).await? {
            Some(entry) => entry.decode().map(Some),
            None if is_empty => Ok(None),
            None => Err(StoreError::Damaged("it has entries but no head".into())),
        }
    }
}

/// Reads a store's contents without changing it. `None` if it is empty.
pub async fn read(store: &dyn Store) -> Result<Option<(Head, World)>, StoreError> {
    let Snapshot { head, world, .. } = Snapshot::load(store).await?;
    Ok(head.map(|head| (head, world)))
}

#[derive(Clone)]
pub struct Snapshot {
    pub revision: Revision,
    pub head: Option<Head>,
    pub world: World,
    pub roster: Roster,
}

impl Snapshot {
    /// Others may commit between its reads. Replaying those commits makes the parts agree.
    pub async fn load(store: &dyn Store) -> Result<Self, StoreError> {
        for _ in 0..LOADS {
            let mut loaded = Self {
                revision: store.revision().await?,
                head: Head::read(store).await?,
                world: load_world(store).await?,
                roster: Roster::read(store).await?,
            };
            if loaded.replay(store, store.revision().await?).await?.is_some() {
                return Ok(loaded);
            }
        }
        Err(StoreError::Contended)
    }

    /// Reads everything again, to reach `goal` when the log cannot. A store that was wiped
    /// meanwhile has no such log either, so one with another ID or fewer commits is refused.
    pub async fn reload(&self, store: &dyn Store, goal: Revision) -> Result<Self, StoreError> {
        let loaded = Self::load(store).await?;
        let store_id = |snapshot: &Self| snapshot.head.map(|head| head.store_id);
        let is_same_store = self.head.is_none() || store_id(self) == store_id(&loaded);
        let is_later = is_same_store && loaded.revision.number >= goal.number;
        if is_later { Ok(loaded) } else { Err(StoreError::Rewound) }
    }

    /// Moves on to `goal` or past it, and returns the commits on the way. `None` if the store's log
    /// no longer has them all.
    pub async fn replay(
        &mut self,
        store: &dyn Store,
        goal: Revision,
    ) -> Result<Option<Vec<Transaction>>, StoreError> {
        let mut replayed = Vec::new();
        while self.revision.number < goal.number {
            let page = store.log(self.revision.number).await?;
            if page.first().is_none_or(|first| first.from.number != self.revision.number) {
                return Ok(None);
            }
            page.iter().try_for_each(|commit| self.apply(commit))?;
            replayed.extend(page);
        }
        let has_passed = self.revision == goal || replayed.iter().any(|commit| commit.to == goal);
        if has_passed { Ok(Some(replayed)) } else { Err(StoreError::Rewound) }
    }

    fn apply(&mut self, Transaction { from, to, writes }: &Transaction) -> Result<(), StoreError> {
        if *from != self.revision {
            return Err(StoreError::Rewound);
        }
        for write in writes {
            match (write.key(), write) {
                (Head::KEY, Write::Put(entry)) => self.head = Some(entry.decode()?),
                (Roster::KEY, Write::Put(entry)) => self.roster = entry.decode()?,
                (Roster::KEY, Write::Delete(_)) => self.roster = Roster::default(),
                _ => {}
            }
        }
        self.revision = *to;
        self.world.apply(writes)
    }

    pub fn check(&self, authority: Pin) -> Result<(), StoreError> {
        let is_ours = self.head.is_none_or(|head| head.authority == authority);
        if is_ours { Ok(()) } else { Err(StoreError::Foreign) }
    }

    pub fn generation(&self) -> Generation {
        self.head.map(|head| head.generation).unwrap_or_default()
    }
}

async fn load_world(store: &dyn Store) -> Result<World, StoreError> {
    /// Apps are the largest records, and a page of the largest possible is 100 MiB.
    const PAGE: u32 = 200;

    let mut world = World::default();
    for prefix in World::PREFIXES {
        let mut page = store.scan(prefix, "", PAGE).await?;
        while let Some(after) = page.last().map(|entry| entry.key.clone()) {
            world.apply(&page.into_iter().map(Write::Put).collect::<Vec<_>>())?;
            page = store.scan(prefix, &after, PAGE).await?;
        }
    }
    Ok(world.with_moves_upgraded())
}
