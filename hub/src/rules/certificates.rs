//! Certificates that tenants upload.

use std::sync::Arc;

use nomadpaas_shared::certificate::api::NewCertificate;
use nomadpaas_shared::certificate::{Bundle, Summary, Unusable};
use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::encrypted::EncryptedCertificate;
use nomadpaas_shared::model::intent::{Cause, ObjectKey};
use nomadpaas_shared::model::tenant::Tenant;
use nomadpaas_shared::names::{CertificateId, CertificateName, HostPattern, Hostname};

use super::{tenants, tombstones};
use crate::model::{About, Certificate, Draft, EventKind, Keys, Refusal, Result, World};

/// Every agent of the tenant's clusters keeps each certificate in memory. This many come to 5 MiB.
const MAX_PER_TENANT: usize = 1000;

pub struct Uploaded {
    pub certificate: Arc<Certificate>,
    pub is_new: bool,
}

pub fn put(
    draft: &mut Draft,
    keys: &Keys,
    (tenant, name): (&str, &str),
    NewCertificate { certificate, key }: &NewCertificate,
) -> Result<Uploaded> {
    let tenant = &tenants::live(draft, tenant)?.tenant;
    let name = name.parse::<CertificateName>();
    let name = name.map_err(|error| Refusal::Invalid.because(error.to_string()))?;
    let id = CertificateId { tenant: tenant.name.clone(), name };
    let key = key.as_ref().unwrap_or(certificate);
    let bundle = Bundle::read(certificate.expose(), key.expose(), draft.now).map_err(|error| {
        let field = match error {
            Unusable::Certificate(_) => "/certificate",
            Unusable::Key(_) => "/key",
        };
        Refusal::Invalid.at(field, error.to_string())
    })?;

    let old = draft.certificates.get(&id).cloned();
    let is_new = old.is_none();
    if let Some(same) =
        old.filter(|old| old.encrypted.decrypt(&keys.at_rest).as_ref() == Some(&bundle))
    {
        return Ok(Uploaded { certificate: same, is_new });
    }
    if is_new && draft.certificates_of(&tenant.name).count() >= MAX_PER_TENANT {
        let detail = format!("a tenant has at most {MAX_PER_TENANT} certificates; delete some");
        return Err(Refusal::Forbidden.because(detail));
    }
    let (name, expiry) = (&id.name, bundle.summary.not_after);
    let message = format!("uploaded the certificate {name}, which expires at {expiry}");
    let version = draft.generation().into();
    let certificate = install(draft, keys, tenant, id, bundle, version)?;
    draft.event(EventKind::CertificatePut, &tenant.name, message);
    Ok(Uploaded { certificate, is_new })
}

pub(super) fn install(
    draft: &mut Draft,
    keys: &Keys,
    tenant: &Tenant,
    id: CertificateId,
    bundle: Bundle,
    version: Version,
) -> Result<Arc<Certificate>> {
    let domain = &tenant.domain;
    if let Some(name) = foreign_name(&bundle.summary, domain) {
        let detail = format!("the certificate names {name}, outside the tenant's domain {domain}");
        return Err(Refusal::Forbidden.at("/certificate", detail));
    }
    let encrypted = EncryptedCertificate::new(id, &bundle, &keys.at_rest);
    Ok(draft.put(Certificate {
        encrypted,
        summary: bundle.summary,
        version,
        updated_at: draft.now,
    }))
}

pub fn delete(draft: &mut Draft, tenant: &str, name: &str) -> Result<()> {
    let certificate = draft.certificate(tenant, name)?;
    let about = About::Tenant(&certificate.encrypted.id.tenant);
    draft.event(EventKind::CertificateDelete, about, format!("deleted the certificate {name}"));
    let version = draft.generation().into();
    delete_at(draft, &certificate, version);
    Ok(())
}

/// Every cluster is told, since any may have run the tenant's apps at some time.
pub(super) fn delete_at(draft: &mut Draft, certificate: &Certificate, version: Version) {
    let key = ObjectKey::Certificate(certificate.encrypted.id.clone());
    let clusters = draft.clusters.clone();
    draft.remove(certificate);
    tombstones::remove(draft, &key, clusters.keys(), version, Cause::Deleted);
}

/// Refuses a domain that does not cover the names in the tenant's certificates.
pub(super) fn check_domain(world: &World, Tenant { name, domain, .. }: &Tenant) -> Result<()> {
    for certificate in world.certificates_of(name) {
        if let Some(name) = foreign_name(&certificate.summary, domain) {
            let id = &certificate.encrypted.id;
            let detail = format!("the certificate {id} names {name}, which is not under {domain}");
            return Err(Refusal::Conflict.at("/domain", detail));
        }
    }
    Ok(())
}

fn foreign_name<'a>(summary: &'a Summary, domain: &Hostname) -> Option<&'a HostPattern> {
    summary.names().find(|name| !name.base().is_within(domain))
}

#[cfg(test)]
mod tests;
