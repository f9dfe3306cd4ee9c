//! Keeps this replica on the roster, and runs the controllers while it holds the lease.
//!
//! No clocks are compared. Each replica writes a rising count as its heartbeat ("beat"), and is
//! removed by another that has seen that count stand still for [`EXPIRY`].

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use nomadpaas_daemon::watchdog;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use crate::model::StoreError;
use crate::state::{Replica, Roster, State};

pub const BEAT: Duration = Duration::from_secs(2);

/// Four beats may be late.
const EXPIRY: Duration = Duration::from_secs(10);

/// Adds `me` to the roster. It replaces an earlier process at the same address at once.
pub async fn join(state: &State, me: &Replica) -> Result<(), StoreError> {
    let joining = state.update_roster(|roster| {
        remove_replicas(roster, |replica, _| replica.address == me.address);
        beat(roster, me);
    });
    joining.await
}

/// Removes `me` from the roster, so that another replica can take the lease at its next beat.
pub async fn leave(state: &State, me: &Replica) -> Result<(), StoreError> {
    state.update_roster(|roster| remove_replicas(roster, |replica, _| replica.id == me.id)).await
}

/// Starts `controllers` each time that `me` gets the lease, and drops them once it may have lost it.
pub async fn hold<F: Future<Output = Infallible>>(
    state: &State,
    me: &Replica,
    controllers: impl Fn() -> F,
) -> Infallible {
    let (holding, mut is_holding) = watch::channel(false);
    let working = async {
        loop {
            let _ = is_holding.wait_for(|it| *it).await;
            tracing::info!("this replica holds the lease");
            tokio::select! {
                biased;
                _ = is_holding.wait_for(|it| !it) => {}
                never = State::fenced(me.id, controllers()) => match never {},
            }
            tracing::warn!("this replica has lost the lease, or cannot renew it");
        }
    };
    tokio::select! {
        biased;
        never = watchdog::watch("lease", send_beats(state, me, &holding)) => never,
        never = working => never,
    }
}

async fn send_beats(state: &State, me: &Replica, holding: &watch::Sender<bool>) -> Infallible {
    // Each replica's last beat, and since when it has been the last.
    let mut seen = BTreeMap::<Uuid, (u64, Instant)>::new();
    loop {
        let has_expired = |replica: &Replica, last: u64| {
            seen.get(&replica.id)
                .is_some_and(|(it, since)| *it == last && since.elapsed() >= EXPIRY)
        };
        let beaten = state.update_roster(|roster| {
            remove_replicas(roster, has_expired);
            beat(roster, me);
            roster.clone()
        });
        // While the store is down nobody can beat, so an error restarts every expiry timer.
        let roster = beaten.await.unwrap_or_default();
        holding.send_replace(roster.holder == Some(me.id));
        let sightings = roster.replicas.iter().map(|(id, (_, last))| {
            let before = seen.get(id).filter(|(it, _)| it == last);
            (*id, before.copied().unwrap_or((*last, Instant::now())))
        });
        seen = sightings.collect();
        watchdog::waiting(sleep(BEAT)).await;
    }
}

fn beat(roster: &mut Roster, me: &Replica) {
    roster.beats += 1;
    roster.replicas.insert(me.id, (me.clone(), roster.beats));
    roster.holder.get_or_insert(me.id);
}

fn remove_replicas(roster: &mut Roster, is_gone: impl Fn(&Replica, u64) -> bool) {
    roster.replicas.retain(|_, (replica, last)| !is_gone(replica, *last));
    roster.holder = roster.holder.filter(|id| roster.replicas.contains_key(id));
}

#[cfg(test)]
mod tests {
    use std::future::pending;
    use std::pin::{Pin, pin};

    use nomadpaas_shared::model::Hash;
    use nomadpaas_shared::tls;
    use tokio::sync::Notify;
    use tokio::time::timeout;

    use super::*;
    use crate::model::{About, Error, EventKind};
    use crate::state::store::Memory;

    async fn replica(store: &Memory, id: u128, address: &str) -> (State, Replica) {
        let state = State::load(Box::new(store.clone()), tls::Pin::of_public_key(b"ca"));
        let (id, address, admin_key) = (Uuid::from_u128(id), address.into(), Hash::of_bytes(""));
        let (state, me) =
            (state.await.unwrap(), Replica { id, address, advertise: vec![], admin_key });
        join(&state, &me).await.unwrap();
        (state, me)
    }

    /// Whether the controllers that `started` stands for start while `running` runs for `period`.
    async fn starts(running: Pin<&mut impl Future>, started: &Notify, period: Duration) -> bool {
        tokio::select! {
            _ = running => unreachable!(),
            start = timeout(period, started.notified()) => start.is_ok(),
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_holder_keeps_the_lease_until_it_stalls_and_then_its_writes_are_refused() {
        let (store, started) = (Memory::default(), &Notify::new());
        let ((first, a), (second, b)) =
            (replica(&store, 1, "a").await, replica(&store, 2, "b").await);
        let write = || {
            let event = first.update(|draft| draft.event(EventKind::HubMerge, About::Hub, ""));
            State::fenced(a.id, event)
        };
        let standby = || {
            hold(&second, &b, || async {
                started.notify_one();
                pending().await
            })
        };

        let both = pin!(async { tokio::join!(hold(&first, &a, pending), standby()) });
        assert!(!starts(both, started, EXPIRY * 5).await);
        write().await.unwrap();

        let mut standby = pin!(standby());
        assert!(!starts(standby.as_mut(), started, EXPIRY / 2).await);
        assert!(starts(standby, started, EXPIRY).await);
        assert_eq!(first.roster().borrow().holder, Some(a.id), "it has not heard yet");
        assert!(matches!(write().await, Err(Error::Store(StoreError::Deposed))));
    }

    #[tokio::test(start_paused = true)]
    async fn neither_a_restart_nor_a_clean_stop_waits_for_the_lease_to_expire() {
        let store = Memory::default();
        replica(&store, 1, "a").await;
        let (restarted, a) = replica(&store, 2, "a").await;
        assert_eq!(restarted.roster().borrow().holder, Some(a.id));

        leave(&restarted, &a).await.unwrap();
        let (other, b) = replica(&store, 3, "b").await;
        assert_eq!(other.roster().borrow().holder, Some(b.id));
        assert_eq!(other.roster().borrow().members().collect::<Vec<_>>(), [&b]);
    }
}
