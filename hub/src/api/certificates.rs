//! Uploaded certificates. No route gives a key back.

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use nomadpaas_shared::api::Page;
use nomadpaas_shared::certificate::api::{CertificateView, NewCertificate};
use nomadpaas_shared::names::CertificateId;
use serde::Deserialize;
use utoipa::IntoParams;

use super::HubState;
use super::extract::{self, Path, Query, RawBody};
use super::filter::ByName;
use super::page::{Listing, Paging};
use crate::model::{Actor, Certificate, Draft, Result, World};
use crate::rules::certificates::{self, Uploaded};
use crate::rules::guards::Guard;

router! { list_certificates; put_certificate, get_certificate, delete_certificate }

fn show(certificate: &Certificate) -> CertificateView {
    let CertificateId { tenant, name } = certificate.sealed.id.clone();
    let summary = certificate.summary.clone();
    CertificateView { name, tenant, summary, updated_at: certificate.updated_at }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct EditQuery {
    /// Go ahead although an app's host is left with no uploaded certificate.
    #[serde(default)]
    force: bool,
}

/// Upload or replace a certificate
#[utoipa::path(
    put, path = "/tenants/{tenant}/certificates/{name}", params(EditQuery), request_body = NewCertificate,
    responses((status = CREATED, body = CertificateView), (status = OK, body = CertificateView)),
)]
async fn put_certificate(
    State(hub): HubState,
    Extension(actor): Extension<Actor>,
    Path((tenant, name)): Path<(String, String)>,
    Query(EditQuery { force }): Query<EditQuery>,
    RawBody(body): RawBody,
) -> Result<(StatusCode, Json<CertificateView>)> {
    let new: NewCertificate = extract::json(&body)?;
    let put = |draft: &mut Draft| {
        let before = World::clone(draft);
        let uploaded = certificates::put(draft, &hub.keys, (&tenant, &name), &new)?;
        let guard = Guard { keys: &hub.keys, before: &before, after: draft, force: force.into() };
        guard.certificate(&uploaded.certificate.sealed.id).map(|()| uploaded)
    };
    let Uploaded { certificate, is_new } = hub.state.change(actor, put).await?;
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
    let certificates = certificates.map(|it| (it.sealed.id.name.as_str(), &**it));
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
#[utoipa::path(delete, path = "/tenants/{tenant}/certificates/{name}", params(EditQuery), responses((status = NO_CONTENT, description = "Each cluster drops it when it next hears from the hub")))]
async fn delete_certificate(
    State(hub): HubState,
    Extension(actor): Extension<Actor>,
    Path((tenant, name)): Path<(String, String)>,
    Query(EditQuery { force }): Query<EditQuery>,
) -> Result<StatusCode> {
    let delete = |draft: &mut Draft| {
        let (before, old) = (World::clone(draft), draft.certificate(&tenant, &name)?);
        certificates::delete(draft, &tenant, &name)?;
        Guard { keys: &hub.keys, before: &before, after: draft, force: force.into() }
            .certificate(&old.sealed.id)
    };
    hub.state.change(actor, delete).await?;
    Ok(StatusCode::NO_CONTENT)
}
