//! No change takes away the only uploaded certificate of a host that an app serves over TLS.

use nomadpaas_shared::model::app::Ingress;
use nomadpaas_shared::names::{CertificateId, HostPattern};
use nomadpaas_shared::oam::Location;

use super::{Guard, Hazard, components};
use crate::model::Certificate;

/// The hosts that lose their certificate. The hub does not know which clusters have an ACME issuer,
/// and even those would show visitors a wrong certificate until their order was done.
pub(super) fn uncovered(guard: Guard<'_>, id: &CertificateId) -> Vec<Hazard> {
    let Some(old) = guard.before.certificates.get(id) else { return Vec::new() };
    let covers = |Certificate { summary, .. }: &Certificate, host: &HostPattern| {
        summary.covers(host) && summary.not_after > guard.after.now
    };
    let is_lost = |host: &&HostPattern| {
        covers(old, host) && !guard.after.certificates_of(&id.tenant).any(|it| covers(it, host))
    };
    let apps = guard.after.live_apps_of(&id.tenant);
    let hazards = apps.flat_map(|app| {
        let ingresses = components(guard.after, app).flat_map(|component| &component.ingresses);
        ingresses.filter_map(needs_certificate).filter(is_lost).map(move |host| Hazard {
            location: Location::default(),
            harm: format!("the app {} serves {host} with the certificate {}", app.id, id.name),
            remedy: "upload another certificate for that host first".to_owned(),
        })
    });
    hazards.collect()
}

/// Its host, if the agents give it a certificate.
fn needs_certificate(Ingress { host, options, .. }: &Ingress) -> Option<&HostPattern> {
    host.as_ref().filter(|_| options.tls.as_ref().is_some_and(|tls| tls.cert_resolver.is_none()))
}
