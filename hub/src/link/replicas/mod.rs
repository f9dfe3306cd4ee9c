//! Several hubs on one store. Start with [`Membership::run`].
//!
//! They agree through the store alone: on the state, on who is running, and on who holds the
//! [`lease`]. Over [`peer`] connections they share what the store does not have: the [`status`] of
//! their agents, and a route for requests to those agents.

pub mod lease;
mod peer;
pub mod status;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;

use anyhow::anyhow;
use nomadpaas_shared::model::Hash;
pub use peer::{StreamKind, serve};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use crate::rules::readiness::{PARTITIONED_AFTER, REPLICA_WAIT};
use crate::state::{Hub, Replica};

/// How many beats of each other replica this one may miss in the store before it stops: 20 s.
const MAX_MISSED_BEATS: u64 = 10;

/// This hub's entry in the roster of replicas, and what it hears from the others.
pub struct Membership {
    /// `None` on a store that only one hub can use, which needs no lease.
    me: Option<Replica>,
    /// The count of beats that each other replica last said it had seen.
    pulses: watch::Sender<BTreeMap<Uuid, u64>>,
}

impl Membership {
    /// `address` is where other replicas reach this one, if there can be any.
    pub async fn take(
        hub: &Hub,
        address: Option<String>,
        admin_key: &SecretString,
    ) -> anyhow::Result<Self> {
        let me = address.map(|address| Replica {
            id: Uuid::new_v4(),
            address,
            advertise: hub.advertise.clone(),
            admin_key: Hash::of_bytes(admin_key.expose_secret()),
        });
        if let Some(me) = &me {
            lease::join(&hub.state, me).await?;
        }
        Ok(Self { me, pulses: watch::Sender::default() })
    }

    /// Waits up to [`REPLICA_WAIT`] for [`Self::run`] to hear of the other replicas' agents.
    pub async fn warm_up(&self, hub: &Hub) {
        let Some(me) = &self.me else { return };
        let others: Vec<_> = hub.state.roster().borrow().members().map(|it| it.id).collect();
        let mut pulses = self.pulses.subscribe();
        let heard =
            pulses.wait_for(|it| others.iter().all(|id| *id == me.id || it.contains_key(id)));
        let _ = timeout(REPLICA_WAIT, heard).await;
    }

    /// Keeps up with the other replicas, and runs `controllers` whenever this one holds the lease.
    /// Returns only when the hub must stop.
    pub async fn run<F: Future<Output = Infallible>>(
        &self,
        hub: &Arc<Hub>,
        controllers: impl Fn() -> F,
    ) -> anyhow::Error {
        let Some(me) = &self.me else { match controllers().await {} };
        let controllers = || async {
            self.warm_up(hub).await;
            controllers().await
        };
        tokio::select! {
            fatal = hub.state.follow() => fatal.into(),
            fatal = self.lost_store(hub) => fatal,
            never = lease::hold(&hub.state, me, controllers) => match never {},
            never = self.follow_others(hub, me) => match never {},
        }
    }

    pub async fn leave(&self, hub: &Hub) {
        if let Some(me) = &self.me
            && let Err(error) = lease::leave(&hub.state, me).await
        {
            tracing::warn!(
                "cannot give up this replica's place, so it will expire by itself: {error}"
            );
        }
    }

    async fn follow_others(&self, hub: &Arc<Hub>, me: &Replica) -> Infallible {
        let mut roster = hub.state.roster();
        let (mut tasks, mut followed) = (JoinSet::new(), BTreeMap::<Uuid, AbortHandle>::new());
        loop {
            let members: Vec<_> = roster.borrow_and_update().members().cloned().collect();
            let ids: BTreeSet<_> = members.iter().map(|replica| replica.id).collect();
            followed.extract_if(.., |id, _| !ids.contains(id)).for_each(|(_, task)| task.abort());
            self.pulses.send_modify(|pulses| pulses.retain(|id, _| ids.contains(id)));
            while tasks.try_join_next().is_some() {}
            for other in members.into_iter().filter(|replica| replica.id != me.id) {
                followed.entry(other.id).or_insert_with(|| {
                    tasks.spawn(follow(Arc::clone(hub), me.clone(), other, self.pulses.clone()))
                });
            }
            let _ = roster.changed().await;
        }
    }

    /// Returns when the others can use the store and this replica cannot. It must then stop, or its
    /// agents would get no changes.
    async fn lost_store(&self, hub: &Hub) -> anyhow::Error {
        loop {
            sleep(lease::BEAT).await;
            let theirs = self.pulses.borrow().values().max().copied().unwrap_or(0);
            let roster = hub.state.roster().borrow().clone();
            let others = roster.replicas.len().saturating_sub(1) as u64;
            if theirs > roster.beats + MAX_MISSED_BEATS * others
                && let Err(error) = hub.state.catch_up().await
            {
                return anyhow!(error).context(
                    "other replicas can use the store and this one cannot; stopping, so that its \
                     agents move to them",
                );
            }
        }
    }
}

async fn follow(
    hub: Arc<Hub>,
    me: Replica,
    Replica { id, address, admin_key, .. }: Replica,
    pulses: watch::Sender<BTreeMap<Uuid, u64>>,
) -> Infallible {
    if admin_key != me.admin_key {
        tracing::warn!("the replica at {address} has another admin.key; give all the same file");
    }
    let (heard, mut last_heard) = watch::channel(());
    let listening = async {
        if address == me.address {
            tracing::error!("two replicas claim {address}; give each its own --replica-address");
            return pending().await;
        }
        let mut logged = String::new();
        loop {
            let on_pulse = |beats| {
                logged.clear();
                heard.send_replace(());
                pulses.send_modify(|pulses| pulses.extend([(id, beats)]));
            };
            let Err(error) = peer::follow(&hub, &address, on_pulse).await;
            let message = format!("{error:#}");
            if message != logged {
                tracing::warn!(
                    "cannot get the status of the agents of the replica at {address}: {message}"
                );
                logged = message;
            }
            sleep(lease::BEAT / 4).await;
        }
    };
    let detect_partition = async {
        loop {
            if timeout(PARTITIONED_AFTER, last_heard.changed()).await.is_err() {
                let _partition = hub.fleet.partition();
                let _ = last_heard.changed().await;
            }
        }
    };
    tokio::select! {
        never = listening => never,
        never = detect_partition => never,
    }
}
