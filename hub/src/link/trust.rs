//! Keeps a connected agent's certificate and keys current.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use chrono::Utc;
use nomadpaas_shared::model::Blob;
use nomadpaas_shared::tls::Epoch;
use nomadpaas_shared::wire::trust::{Installed, Rotated, TrustCommand};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout};

use super::Stream;
use super::dispatch::Subscription;
use super::journal::EventLimiter;
use crate::link::LinkError;
use crate::model::{Actor, AgentCert, Draft, EventKind, RequestedKey, Trust, Validity};
use crate::rules::recovery::carrier::Payload;
use crate::rules::recovery::recovery_data::RecoveryData;
use crate::rules::{enrolment, members, rekey};
use crate::state::Hub;
use crate::state::fleet::Session;

/// How soon a jump of either clock is noticed, or a renewal that failed is tried again.
const TICK: Duration = Duration::from_mins(1);

/// The agent syncs one file to disk.
const REPLY_TIMEOUT: Duration = Duration::from_mins(1);

pub struct CredentialSync<'a> {
    pub hub: &'a Hub,
    pub subscription: &'a Subscription<'a>,
    pub stream: &'a mut Stream,
    /// The agent's recovery data is a newer release's, and may have revocations that this hub
    /// lacks.
    pub has_newer_data: bool,
    /// The rotated keys that it was sent on this connection. `None` if its release cannot take any.
    pub sent: Option<Rotated>,
}

impl CredentialSync<'_> {
    /// Replaces a certificate that has expired, is not valid yet or is from a retired CA.
    pub async fn replace_outdated(&mut self, limiter: &EventLimiter) -> Result<(), LinkError> {
        let (cert, trust) = (self.subscription.cert.load_full(), self.hub.state.world().trust());
        let Some(lapse) = why_outdated(&cert, &trust, self.hub.keys.authority.base()) else {
            return Ok(());
        };
        self.renew(&trust).await?;

        let agent = &cert.agent;
        let message = format!("the node {} came back with a certificate {lapse}", agent.node);
        limiter.spend(agent, 1).await?;
        let log = |draft: &mut Draft| draft.event(EventKind::AgentReturn, &agent.cluster, &message);
        Ok(self.hub.state.update(log).await?)
    }

    /// Sends the keys that have changed, and waits until the agent uses them.
    pub async fn send_keys(&mut self) -> Result<(), LinkError> {
        let Some(sent) = &self.sent else { return Ok(()) };
        let (world, cert) = (self.hub.state.world(), self.subscription.cert.load_full());
        // Check again: the change that revokes an agent also makes the key that it must not get.
        members::check(&world, &cert)?;
        let due = rekey::for_agent(&world, &self.hub.keys, &cert);
        drop(world);
        if due != *sent {
            self.ask::<()>(&TrustCommand::Keys(due.clone())).await?;
            self.sent = Some(due);
        }
        Ok(())
    }

    /// Renews the certificate, and sends recovery data, keys and the time, until the connection
    /// fails. `kept` is the recovery data that the agent had when it connected.
    pub async fn run(
        mut self,
        session: &Session<'_>,
        kept: Option<RecoveryData>,
    ) -> Result<Infallible, LinkError> {
        // The world's own copy, which every link shares.
        let trust = self.hub.state.world().trust();
        let mut told = kept.is_some_and(|kept| kept == RecoveryData::of(&trust)).then_some(trust);
        let mut next_update = Instant::now();
        loop {
            let trust = self.hub.state.world().trust();
            let is_current = !self.due_in(&trust).is_zero() || Box::pin(self.renew(&trust)).await?;
            let mut pause = if is_current { self.due_in(&trust) } else { trust.lifetime / 3 };
            session.set_validity(self.subscription.cert.load().validity);

            let is_kept = told
                .as_ref()
                .is_some_and(|it| *it == trust || RecoveryData::of(it) == RecoveryData::of(&trust));
            if self.has_newer_data || is_kept {
                told = Some(trust);
            } else if Instant::now() < next_update
                && told.as_ref().is_some_and(|it| may_wait(it, &trust))
            {
                pause = pause.min(next_update - Instant::now());
            } else {
                let encrypted =
                    RecoveryData::of(&trust).encrypt(&self.hub.keys, RecoveryData::OWNER);
                next_update = Instant::now() + pause_after(&encrypted);
                self.stream.0.send(&TrustCommand::RecoveryData(encrypted)).await?;
                told = Some(trust);
            }
            Box::pin(self.send_keys()).await?;
            self.stream.0.send(&TrustCommand::Time(Utc::now())).await?;

            let _ = timeout(pause.min(TICK), self.subscription.change_of_trust()).await;
        }
    }

    fn due_in(&self, trust: &Trust) -> Duration {
        let cert = self.subscription.cert.load();
        if cert.epoch < trust.epoch {
            return Duration::ZERO;
        }
        cert.validity.due_in(Utc::now(), trust.lifetime)
    }

    /// False if the agent could not store a new key, and may go on with its old one for now.
    async fn renew(&mut self, trust: &Trust) -> Result<bool, LinkError> {
        let (hub, old) = (self.hub, self.subscription.cert.load_full());
        let rekey = old.epoch < trust.epoch;
        let request: Blob = self.ask(&TrustCommand::Request { rekey }).await?;
        let key = RequestedKey::parse(&request.0).context("the signing request is not valid")?;
        if rekey == (key.pin() == old.key) {
            return Err(anyhow!("the signing request is for the wrong key").into());
        }

        let new = Arc::new(AgentCert {
            agent: old.agent.clone(),
            key: key.pin(),
            epoch: old.epoch.max(trust.epoch),
            validity: Validity::starting(Utc::now(), trust.lifetime),
        });
        let issued = hub.keys.authority.issue_to_agent(&new, &key)?;
        if let Err(why) = self.ask::<Installed>(&TrustCommand::Install(issued)).await? {
            if why_outdated(&old, trust, hub.keys.authority.base()).is_some() {
                return Err(anyhow!("the agent cannot store a new key: {why}").into());
            }
            tracing::warn!(why, "the agent cannot store a new key yet");
            return Ok(false);
        }
        // Before the old key is revoked, or `Subscription::guard` would close this connection.
        self.subscription.cert.store(Arc::clone(&new));
        if rekey {
            hub.state.change(Actor::hub(), |draft| members::admit(draft, &new)).await?;
        }
        tracing::debug!(rekey, "renewed the agent's certificate until {}", new.validity.end);
        Ok(true)
    }

    async fn ask<T: DeserializeOwned>(&mut self, command: &TrustCommand) -> anyhow::Result<T> {
        let (orders, replies) = &mut *self.stream;
        let exchange = async {
            orders.send(command).await?;
            replies.receive().await
        };
        Ok(timeout(REPLY_TIMEOUT, exchange).await.context("the agent did not answer in time")??)
    }
}

/// Whether the two differ only in tenants' revoked API keys, an update that may be delayed.
fn may_wait(told: &Trust, now: &Trust) -> bool {
    RecoveryData::of(told).without_tenants_keys() == RecoveryData::of(now).without_tenants_keys()
}

/// Each revocation changes the recovery data, which goes whole to every agent. So it is sent at
/// about 1 kB a second once it is large, or a tenant that revokes keys in a loop could flood the
/// fleet.
fn pause_after(recovery_data: &Blob) -> Duration {
    const UNPACED_BYTES: usize = 4096;
    Duration::from_millis(recovery_data.0.len().saturating_sub(UNPACED_BYTES) as u64)
}

/// What is wrong with a certificate that is out of date.
fn why_outdated(cert: &AgentCert, trust: &Trust, base: Epoch) -> Option<String> {
    let (AgentCert { epoch, validity, .. }, now) = (cert, Utc::now());
    if *epoch < trust.oldest.max(base) {
        Some(format!("of the retired CA {epoch}"))
    } else if validity.includes(now) {
        None
    } else if now < validity.start {
        let start = enrolment::seconds(validity.start);
        Some(format!("dated {start}: the hub's clock is or was wrong"))
    } else {
        Some(format!("that expired at {}", enrolment::seconds(validity.end)))
    }
}
