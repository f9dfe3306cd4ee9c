//! Signs each tenant and each distinct share of an app once, however many clusters get it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::signed::Envelope;
use nomadpaas_shared::names::{AppId, ClusterName, TenantName};

use crate::model::{App, Keys, World};
use crate::rules::intents::Wanted;
use crate::rules::placement::{Outline, outline};

#[derive(Default)]
pub struct Signer {
    apps: Mutex<HashMap<AppId, Shares>>,
    tenants: Mutex<HashMap<TenantName, (Tenancy, Envelope)>>,
}

/// All that tells two intents of a tenant apart: its version, and its namesake's deletion.
type Tenancy = (Version, Option<Version>);

/// One revision's envelopes, by the components in them.
struct Shares {
    revision: Weak<App>,
    envelopes: HashMap<Outline, Envelope>,
}

impl Signer {
    pub fn sign(
        &self,
        keys: &Keys,
        world: &World,
        (key, wanted): (&ObjectKey, Wanted<'_>),
        cluster: &ClusterName,
    ) -> Envelope {
        let sign = || keys.intents.sign(&wanted.intent(keys, world, key, cluster));
        match wanted {
            Wanted::App(app) => {
                self.share(app, outline(&world.placement(app).share(cluster)), sign)
            }
            Wanted::Tenant(record) => {
                let tenancy = (record.version, world.tombstones.get(key).and_then(|it| it.deleted));
                let mut cache = self.tenants.lock().unwrap_or_else(PoisonError::into_inner);
                if let Some((_, envelope)) = cache.get(key.tenant()).filter(|it| it.0 == tenancy) {
                    return envelope.clone();
                }
                let envelope = sign();
                cache.insert(key.tenant().clone(), (tenancy, envelope.clone()));
                envelope
            }
            _ => sign(),
        }
    }

    fn share(&self, app: &Arc<App>, share: Outline, sign: impl FnOnce() -> Envelope) -> Envelope {
        let revision = Arc::downgrade(app);
        let mut cache = self.apps.lock().unwrap_or_else(PoisonError::into_inner);
        if cache.get(&app.id).is_none_or(|shares| !shares.revision.ptr_eq(&revision)) {
            cache.retain(|id, shares| *id != app.id && shares.revision.strong_count() > 0);
        }
        let blank = || Shares { revision, envelopes: HashMap::new() };
        let shares = cache.entry(app.id.clone()).or_insert_with(blank);
        shares.envelopes.entry(share).or_insert_with(sign).clone()
    }
}
