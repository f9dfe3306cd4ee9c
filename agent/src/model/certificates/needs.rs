//! Which hosts need a certificate, and which certificates were uploaded, according to the intents.

use std::collections::BTreeSet;
use std::sync::Arc;

use nomadpaas_shared::certificate::Bundle;
use nomadpaas_shared::edge::{Chain, Route};
use nomadpaas_shared::encryption::EncryptionKey;
use nomadpaas_shared::model::intent::AppIntent;
use nomadpaas_shared::names::HostPattern;

use crate::model::intents::Intents;

#[derive(Debug)]
pub struct Needs {
    /// The hosts that take their certificate from the agent.
    pub hosts: BTreeSet<HostPattern>,
    pub uploads: Vec<Bundle>,
    /// Whether the ledger is complete, so that a host which is not listed is known to be gone.
    pub complete: bool,
}

impl Needs {
    pub fn new(intents: &Intents, key: &EncryptionKey) -> Self {
        // Ignore an upload outside its tenant's current domain. The hub does not update it in a
        // cluster that the tenant has left, and the old domain may be another tenant's by now.
        let uploads = intents.certificates().filter_map(|(encrypted, tenant)| {
            let is_own = |name: &HostPattern| name.base().is_within(&tenant.domain);
            encrypted.decrypt(key).filter(|bundle| bundle.summary.names().all(is_own))
        });
        // Include the hosts of reverted revisions. Another app may still serve a host that the
        // failed revision was to take over.
        let apps = intents.running_apps().chain(intents.reverted().map(|it| it.0));
        Self {
            hosts: apps.flat_map(hosts_of).collect(),
            uploads: uploads.collect(),
            complete: intents.complete,
        }
    }

    pub fn is_gone(&self, host: &HostPattern) -> bool {
        self.complete && !self.hosts.contains(host)
    }

    /// Of the uploads that cover `host`, the one that lasts longest.
    pub fn upload_for(&self, host: &HostPattern) -> Option<&Bundle> {
        let covering = self.uploads.iter().filter(|upload| upload.summary.covers(host));
        covering.max_by_key(|upload| upload.summary.not_after)
    }
}

pub fn hosts_of(app: &AppIntent) -> BTreeSet<HostPattern> {
    let chain = &Arc::new(Chain::new(&app.id.env_id(), None));
    let routes = app.components.iter().flat_map(|component| {
        (0..component.ingresses.len()).filter_map(move |index| {
            Route::of_ingress((&app.id, component, index), chain, Arc::default())
        })
    });
    let is_ours =
        |route: &Route| route.options.tls.as_ref().is_some_and(|tls| tls.cert_resolver.is_none());
    routes.filter(is_ours).map(|route| route.host).collect()
}

#[cfg(test)]
mod tests {
    use nomadpaas_shared::model::encrypted::EncryptedCertificate;
    use nomadpaas_shared::model::intent::Body;

    use super::*;
    use crate::model::certificates::fixtures::{bundle, data_key, host};
    use crate::model::fixtures::{app, intents, removal, sign, tenant};

    #[test]
    fn only_a_host_with_tls_needs_a_certificate() {
        let shop = app(
            2,
            "{name: web, type: webservice, properties: {image: 'a:1', ports: [{port: 80}]}, traits: [
               {type: ingress, properties: {host: plain.acme.test}},
               {type: ingress, properties: {host: shop.acme.test, tls: true}}]}",
        );
        let needs = Needs::new(&intents([tenant(1, None), shop]), &data_key());
        assert_eq!(needs.hosts, [host("shop.acme.test")].into());
    }

    #[test]
    fn an_uploaded_certificate_counts_only_for_its_own_tenant_and_domain() {
        let uploads = |owner, name| {
            let id = "acme/www".parse().unwrap();
            let encrypted = EncryptedCertificate::new(id, &bundle(name, 90), &data_key());
            let intents = intents([owner, sign(5, None, Body::Certificate(encrypted))]);
            Needs::new(&intents, &data_key()).uploads.len()
        };
        assert_eq!(uploads(tenant(9, Some(2)), "*.acme.test"), 1);
        assert_eq!(uploads(tenant(9, Some(2)), "*.former.test"), 0);
        assert_eq!(uploads(tenant(9, Some(8)), "*.acme.test"), 0);
        assert_eq!(uploads(removal(9, "tenant/acme"), "*.acme.test"), 0);
    }
}
