//! Uploaded certificates. No route gives a key back.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use nomadpaas_shared::api::Page;
use nomadpaas_shared::certificate::api::{CertificateView, NewCertificate};
use nomadpaas_shared::names::CertificateId;
use serde::Deserialize;
use utoipa::IntoParams;

use super::call::Call;
use super::extract::{self, Path, Query, RawBody};
use super::filter::ByName;
use super::page::{Listing, Paging};
use super::{HubState, Reply};
use crate::model::{Certificate, Draft, Result, World};
use crate::rules::certificates::{self, Uploaded};

router! { list_certificates; put_certificate, get_certificate, delete_certificate }

fn show(certificate: &Certificate) -> CertificateView {
    let CertificateId { tenant, name } = certificate.encrypted.id.clone();
    let summary = certificate.summary.clone();
    CertificateView { name, tenant, summary, updated_at: certificate.updated_at }
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
struct EditQuery {
    /// Make the change even if it leaves an app's host with no uploaded certificate.
    force: bool,
}

/// Upload or replace a certificate
#[utoipa::path(
    put, path = "/tenants/{tenant}/certificates/{name}", params(EditQuery), request_body = NewCertificate,
    responses((status = CREATED, body = CertificateView), (status = OK, body = CertificateView)),
)]
async fn put_certificate(
    call: Call,
    Path((tenant, name)): Path<(String, String)>,
    Query(EditQuery { force }): Query<EditQuery>,
    RawBody(body): RawBody,
) -> Reply<CertificateView> {
    let new: NewCertificate = extract::json(&body)?;
    let put = |draft: &mut Draft| {
        let before = World::clone(draft);
        let uploaded = certificates::put(draft, &call.hub.keys, (&tenant, &name), &new)?;
        call.guard(&before, draft, force).certificate(&uploaded.certificate.encrypted.id)?;
        Ok(uploaded)
    };
    let Uploaded { certificate, is_new } = call.change(put).await?;
    Ok((if is_new { StatusCode::CREATED } else { StatusCode::OK }, Json(show(&certificate))))
}

/// List a tenant's uploaded certificates
#[utoipa::path(get, path = "/tenants/{tenant}/certificates", params(ByName, Paging), responses((status = OK, body = Page<CertificateView>)))]
async fn list_certificates(
    State(hub): HubState,
    Path(tenant): Path<String>,
    Listing(paging, filter): Listing<ByName>,
) -> Result<Json<Page<CertificateView>>> {
    let world = hub.state.world();
    let tenant = world.tenant(&tenant)?;
    let certificates = world.certificates_of(&tenant.tenant.name);
    let certificates = certificates.map(|it| (it.encrypted.id.name.as_str(), &**it));
    Ok(Json(paging.of(certificates.filter(|(name, _)| filter.name.is_in(name)), show)))
}

/// Read an uploaded certificate's hosts and dates
#[utoipa::path(get, path = "/tenants/{tenant}/certificates/{name}", responses((status = OK, body = CertificateView)))]
async fn get_certificate(
    State(hub): HubState,
    Path((tenant, name)): Path<(String, String)>,
) -> Result<Json<CertificateView>> {
    Ok(Json(show(&*hub.state.world().certificate(&tenant, &name)?)))
}

/// Delete an uploaded certificate
#[utoipa::path(delete, path = "/tenants/{tenant}/certificates/{name}", params(EditQuery), responses((status = NO_CONTENT, description = "Deleted. Each cluster removes its copy when it next hears from the hub")))]
async fn delete_certificate(
    call: Call,
    Path((tenant, name)): Path<(String, String)>,
    Query(EditQuery { force }): Query<EditQuery>,
) -> Result<StatusCode> {
    let delete = |draft: &mut Draft| {
        let (before, old) = (World::clone(draft), draft.certificate(&tenant, &name)?);
        certificates::delete(draft, &tenant, &name)?;
        call.guard(&before, draft, force).certificate(&old.encrypted.id)
    };
    call.change(delete).await?;
    Ok(StatusCode::NO_CONTENT)
}
