//! Limits handshakes when a whole fleet dials at once, so that connected agents are still served.
//!
//! An agent that is turned away dials again after a random pause.

use std::num::NonZeroU32;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use nomadpaas_shared::tls::Pin;
use nomadpaas_shared::wire::DIAL_TIMEOUT;
use quinn::{Connection, Incoming};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use crate::model::AgentId;

/// The queue's length: what two cores get through in [`QUEUE_TIMEOUT`]. QUIC refuses the rest.
pub const MAX_WAITING: usize = 2048;

/// Handshakes in progress: enough to keep the cores busy while each waits for a long round trip.
const HANDSHAKES: usize = 256;

/// How long a handshake waits for its turn.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(2);

/// A handshake that takes longer gives up its permit and goes on, so that slow ones block nobody.
const PERMIT_TIME: Duration = Duration::from_secs(1);

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

const _: () = assert!(
    QUEUE_TIMEOUT.saturating_add(HANDSHAKE_TIMEOUT).as_millis() < DIAL_TIMEOUT.as_millis(),
    "a busy hub would spend all its time on agents that have just given up"
);

/// The limit on open connections with no certificate, which anyone can make.
const ENROLMENTS: usize = 1024;

/// The burst of connections allowed to one agent, which then gets one a second. An agent's own
/// back-off is slower than that.
const CONNECTION_BURST: NonZeroU32 = NonZeroU32::new(20).expect("it is not zero");

pub struct Admission {
    turns: Semaphore,
    enrolments: Semaphore,
    connections: DefaultKeyedRateLimiter<Pin>,
}

impl Admission {
    pub fn new() -> Self {
        let quota = Quota::per_second(NonZeroU32::MIN).allow_burst(CONNECTION_BURST);
        Self {
            turns: Semaphore::new(HANDSHAKES),
            enrolments: Semaphore::new(ENROLMENTS),
            connections: RateLimiter::keyed(quota),
        }
    }

    pub async fn handshake(&self, incoming: Incoming) -> anyhow::Result<Connection> {
        // When busy, queue only senders that have proved their address, and no spoofed ones.
        if self.turns.available_permits() == 0 && !incoming.remote_address_validated() {
            incoming.retry()?;
            bail!("the hub is busy, and has asked for proof of the address");
        }
        // Dropping `incoming` refuses it.
        Ok(self.with_permit(async { incoming.await }).await??)
    }

    async fn with_permit<T>(&self, handshake: impl Future<Output = T>) -> anyhow::Result<T> {
        let turn =
            timeout(QUEUE_TIMEOUT, self.turns.acquire()).await.context("the hub is busy")??;
        let mut handshake = pin!(timeout(HANDSHAKE_TIMEOUT, handshake));
        let prompt = timeout(PERMIT_TIME, &mut handshake).await;
        drop(turn);
        let outcome = if let Ok(outcome) = prompt { outcome } else { handshake.await };
        outcome.context("it took too long")
    }

    pub fn enrolment(&self) -> anyhow::Result<SemaphorePermit<'_>> {
        self.enrolments.try_acquire().ok().context("too many agents are joining at once")
    }

    pub fn connection(&self, agent: &AgentId) -> anyhow::Result<()> {
        ensure!(self.connections.check_key(&agent.key).is_ok(), "this agent connects too often");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use futures_util::future::join_all;
    use tokio::time::Instant;

    use super::*;

    /// When, and whether, a prompt handshake gets in behind `stalled` that never finish.
    async fn behind(stalled: usize) -> (Duration, bool) {
        let (admission, start) = (Admission::new(), Instant::now());
        let stalled = (0..stalled).map(|_| admission.with_permit(pending::<()>()));
        let prompt = async {
            tokio::time::sleep(Duration::from_millis(100)).await;
            let is_in = admission.with_permit(async {}).await.is_ok();
            (start.elapsed(), is_in)
        };
        tokio::join!(join_all(stalled), prompt).1
    }

    #[tokio::test(start_paused = true)]
    async fn stalled_handshakes_lose_their_turns_and_a_long_queue_is_turned_away() {
        assert_eq!(behind(HANDSHAKES).await, (PERMIT_TIME, true));
        let (waited, is_in) = behind(HANDSHAKES * 2 - 1).await;
        assert!(is_in && waited == PERMIT_TIME, "{waited:?}");

        let admission = Admission::new();
        let _all = admission.turns.acquire_many(HANDSHAKES.try_into().unwrap()).await;
        assert_eq!(
            admission.with_permit(async {}).await.unwrap_err().to_string(),
            "the hub is busy"
        );
    }

    #[test]
    fn an_agent_that_keeps_connecting_is_turned_away_alone() {
        let agent = |key: &[u8]| AgentId {
            cluster: "aws".parse().unwrap(),
            cluster_id: uuid::Uuid::nil(),
            node: "n1".parse().unwrap(),
            key: Pin::of_public_key(key),
        };
        let admission = Admission::new();
        assert!((0..1000).any(|_| admission.connection(&agent(b"loud")).is_err()));
        assert!(admission.connection(&agent(b"quiet")).is_ok());
    }
}
