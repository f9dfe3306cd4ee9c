//! The hub's own certificates. Each is renewed by the first handshake that finds it due.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::Utc;
use nomadpaas_shared::tls::Epoch;
use parking_lot::Mutex;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use crate::model::{Authority, Validity};
use crate::state::State;

/// A client may ask for any CA epoch, so the cache needs a limit. A fleet uses two or three.
const MAX_CACHED: usize = 16;

#[derive(derive_more::Debug)]
#[debug("Certificates(..)")]
pub struct Certificates {
    authority: Authority,
    state: State,
    cached: Mutex<BTreeMap<Epoch, (Validity, Arc<CertifiedKey>)>>,
}

impl Certificates {
    pub fn new(authority: Authority, state: State) -> Self {
        Self { authority, state, cached: Mutex::default() }
    }
}

impl ResolvesServerCert for Certificates {
    /// Issues a certificate under the CA epoch that the client names. That may be a retired one,
    /// since an agent that was away trusts no other, or an unknown one, since the hub may have been
    /// restored.
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let epoch = Epoch::of_hub_name(hello.server_name()?)?;
        let (now, lifetime) = (Utc::now(), self.state.world().trust().lifetime);
        let mut cached = self.cached.lock();
        if let Some((validity, chain)) = cached.get(&epoch)
            && !validity.due_in(now, lifetime).is_zero()
        {
            return Some(Arc::clone(chain));
        }
        let validity = Validity::starting(now, lifetime);
        let issued = self.authority.issue_to_hub(epoch, validity).inspect_err(|error| {
            tracing::error!("cannot issue the hub's certificate at {now}: {error:#}");
        });
        let chain = Arc::new(issued.ok()?);
        if cached.len() >= MAX_CACHED {
            cached.clear();
        }
        cached.insert(epoch, (validity, Arc::clone(&chain)));
        Some(chain)
    }
}
