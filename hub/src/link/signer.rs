//! Caches signed intents. A tenant is signed once, and an app once for each distinct set of its
//! components, however many clusters get them.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::signed::Envelope;
use nomadpaas_shared::names::{AppId, ClusterName, TenantName};
use parking_lot::Mutex;

use crate::model::{App, Keys, World};
use crate::rules::intents::Wanted;
use crate::rules::placement::{Outline, outline};

#[derive(Default)]
pub struct Signer {
    apps: Mutex<HashMap<AppId, AppEnvelopes>>,
    tenants: Mutex<HashMap<TenantName, (TenantVersions, Envelope)>>,
}

/// What tells two intents of a tenant apart: its version, and when its name was last deleted.
type TenantVersions = (Version, Option<Version>);

/// One revision's envelopes, by the components in them.
struct AppEnvelopes {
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
                self.sign_app(app, outline(&world.placement(app).parts_on(cluster)), sign)
            }
            Wanted::Tenant(record) => {
                let versions =
                    (record.version, world.tombstones.get(key).and_then(|it| it.deleted));
                let mut cache = self.tenants.lock();
                if let Some((_, envelope)) = cache.get(key.tenant()).filter(|it| it.0 == versions) {
                    return envelope.clone();
                }
                let envelope = sign();
                cache.insert(key.tenant().clone(), (versions, envelope.clone()));
                envelope
            }
            _ => sign(),
        }
    }

    /// Drops the envelopes of tenants that are gone, and of revisions that are no longer current.
    pub fn prune(&self, world: &World) {
        let mut tenants = self.tenants.lock();
        tenants.retain(|name, _| world.tenants.contains_key(name));
        drop(tenants);
        self.apps.lock().retain(|id, cached| {
            world.apps.get(id).is_some_and(|app| cached.revision.as_ptr() == Arc::as_ptr(app))
        });
    }

    fn sign_app(
        &self,
        app: &Arc<App>,
        share: Outline,
        sign: impl FnOnce() -> Envelope,
    ) -> Envelope {
        let revision = Arc::downgrade(app);
        let mut cache = self.apps.lock();
        if cache.get(&app.id).is_some_and(|cached| !cached.revision.ptr_eq(&revision)) {
            cache.remove(&app.id);
        }
        let blank = || AppEnvelopes { revision, envelopes: HashMap::new() };
        let cached = cache.entry(app.id.clone()).or_insert_with(blank);
        cached.envelopes.entry(share).or_insert_with(sign).clone()
    }
}

#[cfg(test)]
mod tests {
    use nomadpaas_shared::wire::Digest;

    use super::*;
    use crate::rules::fixtures::{cluster, confirm_all, deploy, draft};
    use crate::rules::{intents, tenants};

    #[test]
    fn envelopes_are_kept_only_while_their_object_exists() {
        let (mut draft, signer, aws) = (draft(), Signer::default(), cluster("aws"));
        deploy(&mut draft, "a:1", "aws");
        for (key, wanted) in intents::missing(&draft, &aws, &Digest::new()) {
            signer.sign(&Keys::for_tests(), &draft, (&key, wanted), &aws);
        }
        let cached = |world: &World| {
            signer.prune(world);
            (signer.tenants.lock().len(), signer.apps.lock().len())
        };
        assert_eq!(cached(&draft), (1, 1));

        tenants::delete(&mut draft, "acme", true).unwrap();
        confirm_all(&mut draft, "aws");
        confirm_all(&mut draft, "gcp");
        assert_eq!(cached(&draft), (0, 0));
    }
}
