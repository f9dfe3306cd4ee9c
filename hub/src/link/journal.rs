//! Pulls the events of an agent's journal into the event log, at a pace that the hub sets.

use std::convert::Infallible;
use std::num::NonZeroU32;

use anyhow::Context;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use nomadpaas_shared::tls::Pin;
use nomadpaas_shared::wire::HEARTBEAT;
use nomadpaas_shared::wire::journal::{Entry, MAX_BATCH};
use tokio::time::sleep;

use super::Stream;
use crate::model::{Actor, AgentId};
use crate::rules::journal;
use crate::state::Hub;

/// Limits how fast an agent adds to the log, across reconnections. The agent keeps the rest.
pub struct EventLimiter(DefaultKeyedRateLimiter<Pin>);

impl EventLimiter {
    const PER_SECOND: NonZeroU32 = NonZeroU32::new(2).expect("it is not zero");

    /// The burst: as many events as an agent's journal holds.
    const BURST: NonZeroU32 = NonZeroU32::new(1000).expect("it is not zero");

    pub fn new() -> Self {
        Self(RateLimiter::keyed(Quota::per_second(Self::PER_SECOND).allow_burst(Self::BURST)))
    }

    pub async fn spend(&self, agent: &AgentId, events: usize) -> anyhow::Result<()> {
        let events = u32::try_from(events).ok().filter(|events| *events <= MAX_BATCH);
        let events = events.and_then(NonZeroU32::new);
        let events = events.with_context(|| format!("a batch has 1 to {MAX_BATCH} events"))?;
        self.0.until_key_n_ready(&agent.key, events).await?;
        Ok(())
    }
}

pub async fn pull(
    hub: &Hub,
    limiter: &EventLimiter,
    agent: &AgentId,
    (asks, answers): &mut Stream,
) -> anyhow::Result<Infallible> {
    loop {
        let marks = journal::marks(&hub.state.world(), agent);
        asks.send(&marks).await?;
        let entries: Vec<Entry> = answers.receive().await?;
        limiter.spend(agent, entries.len()).await?;
        let taken = hub.state.update_as(Actor::named(agent.actor()), |draft| {
            journal::take(draft, agent, &marks, &entries);
        });
        // The agent still has them, and the rest of the link can do without the store.
        if let Err(error) = taken.await {
            tracing::error!("cannot record the agent's events yet: {error}");
            sleep(HEARTBEAT).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn an_agent_that_floods_the_log_waits_and_holds_up_no_other() {
        let agent = |key: &[u8]| AgentId {
            cluster: "aws".parse().unwrap(),
            cluster_id: uuid::Uuid::nil(),
            node: "n1".parse().unwrap(),
            key: Pin::of_public_key(key),
        };
        let limiter = EventLimiter::new();
        let batch = |key: &[u8]| limiter.spend(&agent(key), MAX_BATCH as usize).now_or_never();

        let taken = (0..100).take_while(|_| batch(b"loud").is_some()).count();

        assert_eq!(taken * MAX_BATCH as usize, EventLimiter::BURST.get() as usize);
        assert!(matches!(batch(b"quiet"), Some(Ok(()))));
    }
}
