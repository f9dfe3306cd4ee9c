//! Who is calling, and what they may do.

pub mod oidc;
pub mod policy;

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use chrono::Utc;
use nomadpaas_shared::model::Hash;
use oidc::{CodeFlow, Provider};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::model::settings::OidcSettings;
use crate::model::{Caller, Refusal, Result, World};
use crate::state::State;

/// After a restore, API keys are suspended until the agents have reported revocations. A request
/// waits this long, in case that is about to end.
const SUSPENSION_WAIT: Duration = Duration::from_secs(2);

pub struct Authenticator {
    bootstrap: Hash,
    provider: Option<Provider>,
}

impl Authenticator {
    pub fn new(admin_key: &SecretString, oidc: Option<OidcSettings>) -> anyhow::Result<Self> {
        let provider = oidc.map(Provider::new).transpose()?;
        Ok(Self { bootstrap: Hash::of_bytes(admin_key.expose_secret()), provider })
    }

    /// Takes over the signing keys that `old` has cached, in case the provider is down just now.
    pub fn inherit(&self, old: &Self) {
        if let Some((new, old)) = self.provider.as_ref().zip(old.provider.as_ref()) {
            new.jwks.inherit(&old.jwks);
        }
    }

    /// The caller that `secret`, an API key or a JWT, stands for.
    pub async fn identify(&self, state: &State, secret: &str) -> Result<Caller> {
        // Hashes are compared, so the time that a comparison takes says nothing about a key.
        let hash = Hash::of_bytes(secret);
        if hash == self.bootstrap {
            return Ok(Caller::bootstrap());
        }
        let refuse = |detail| Err(Refusal::Unauthenticated.because(detail));
        let world = state.world();
        if let Some(key) = world.api_keys.get(&hash) {
            let caller = key.caller();
            if key.is_suspended(&world) {
                let mut worlds = state.watch();
                let ended = async { worlds.wait_for(|it| !key.is_suspended(it)).await.is_ok() };
                let _ = timeout(SUSPENSION_WAIT, ended).await;
            }
            return caller.check_current(&state.world(), Utc::now()).map(|()| caller);
        }
        match (&self.provider, secret.matches('.').count()) {
            (Some(provider), 2) => provider.identify(state, secret).await,
            (None, 2) => refuse("this hub has no OIDC provider; use an API key"),
            _ => refuse(
                "the API key is not valid, or has been revoked; check that it is complete and \
                 belongs to this hub",
            ),
        }
    }

    /// `None` unless browsers can sign in at a provider.
    pub fn code_flow(&self) -> Option<CodeFlow<'_>> {
        self.provider.as_ref()?.code_flow()
    }

    /// Keeps the provider's signing keys current.
    pub async fn run(&self) -> Infallible {
        match &self.provider {
            Some(provider) => provider.jwks.follow(oidc::PAUSE).await,
            None => pending().await,
        }
    }
}

impl Caller {
    /// Resolves once the caller's key or token stops being valid. Streams use it to end.
    pub async fn revoked_or_expired(self, mut worlds: watch::Receiver<World>) {
        /// An expiry goes by the wall clock, which can jump while a timer runs.
        const RECHECK: Duration = Duration::from_mins(1);

        while self.check_current(&worlds.borrow_and_update(), Utc::now()).is_ok() {
            let left = self.expires_at.map(|it| (it - Utc::now()).to_std().unwrap_or_default());
            let wait = left.unwrap_or(RECHECK).min(RECHECK);
            if let Ok(Err(_stopped)) = timeout(wait, worlds.changed()).await {
                return;
            }
        }
    }
}
